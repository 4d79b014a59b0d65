"""Plugins' keyed state."""

from collections.abc import Collection, Iterable, Mapping

import sqlalchemy as sa
import xxhash

from parcelflow.database.bulk import IsIn
from parcelflow.database.schema import KEY_BYTES, PluginState
from parcelflow.database.tx import Tx
from parcelflow.model.batching import batched
from parcelflow.model.clock import Id
from parcelflow.model.descriptors import Json

REASSIGNED = "parcelflow:reassigned"
"""The core's own keys begin here. This one says when work was last reassigned from each storage element."""
ANNOUNCED = "parcelflow:announced"
"""How things stood when Airflow was last told."""
ADDED_AFTER = "parcelflow:added-after"
"""The names that edits have added to `after`."""
ROUNDS = "parcelflow:rounds"
"""The copies that rounds have restored."""
COMPARISON = "parcelflow:comparison"
"""How far the full comparison of a policy with the catalogue has got."""
UNPROTECTED = "parcelflow:unprotected"
"""For the installation: the last count of the files that no policy covers, if it was slow."""
RECHECK = "parcelflow:recheck"
"""How far the feeder has got with offering retried inputs again."""
LIMITS = "parcelflow:limits"
"""The settings under which files were last judged too large."""
PAUSED_DAGS = "parcelflow:paused-dags"
"""For the installation: the transformations whose DAGs were paused when Airflow was last asked."""
TOLD = "parcelflow:told:"
"""For the installation: with a transformation or a storage element, the problems that a person has been told of."""
UNTOLD = "parcelflow:untold"
"""For the installation: since when housekeeping has left each transformation's new problems to its own run."""
MASS_CHANGE = "parcelflow:mass-change:"
"""For the installation: with a storage element, how many files changed there in one day, and the last approval."""
FOLDER_TAG = "parcelflow:folder-tag:"
"""For the installation: with a key, an id of the last change to a folder's tag with that key."""

RETAGGING = "parcelflow:retagging"
"""The feeder's `tags` before each edit. While there are any, its pass also tags the files that are inputs already."""

LANDED = "parcelflow:landed:"
"""With an Airflow run's id, the chunks of the receipt whose copies that run has announced."""

PLAN = "parcelflow:plan:"
"""For the installation: with a transformation's name, the last plan that was made for the web pages."""
JOB = "parcelflow:job:"
"""For the installation: with a storage element's name, how the last job that the web pages ordered there ended."""

_s = PluginState.c


def _fitted(key: str) -> str:
    raw = key.encode(errors="surrogatepass")
    return key if len(raw) <= KEY_BYTES and key.isprintable() else xxhash.xxh3_128_hexdigest(raw)


def recall(tx: Tx, tid: Id, keys: Iterable[str]) -> dict[str, Json]:
    wanted = {_fitted(key): key for key in keys}
    query = sa.select(_s.StateKey, _s.Value).where(_s.TransformationID == tid)
    return {
        wanted[key]: value for some in batched(wanted) for key, value in tx.execute(query.where(_s.StateKey.in_(some)))
    }


def recall_for_each(tx: Tx, tids: Collection[Id], key: str) -> dict[Id, Json]:
    query = sa.select(_s.TransformationID, _s.Value).where(IsIn(_s.TransformationID, tids), _s.StateKey == key)
    return dict(tx.execute(query).all())


def remember(tx: Tx, tid: Id, values: Mapping[str, Json]) -> None:
    for some in batched(values):
        tx.execute(PluginState.delete().where(_s.TransformationID == tid, _s.StateKey.in_(map(_fitted, some))))
        tx.insert(PluginState, [{"TransformationID": tid, "StateKey": _fitted(k), "Value": values[k]} for k in some])
