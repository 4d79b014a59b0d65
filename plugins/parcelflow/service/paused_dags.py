"""Which transformations' DAGs are paused. Airflow's side tells the database, so that commands know it too."""

from collections.abc import Mapping

from parcelflow.core.runtime import Runtime
from parcelflow.database import plugin_state
from parcelflow.database.plugin_state import PAUSED_DAGS
from parcelflow.database.transformations import INSTALLATION
from parcelflow.database.tx import Tx


def names(runtime: Runtime) -> set[str]:
    return runtime.db.read(_names)


def record(runtime: Runtime, is_paused: Mapping[str, bool]) -> None:
    """Store what Airflow says of these DAGs. Nothing is written if it is known already."""

    def updated(tx: Tx) -> list[str]:
        return sorted(name for name in {*_names(tx), *is_paused} if is_paused.get(name, True))

    if runtime.db.read(updated) != sorted(names(runtime)):
        runtime.db.write(lambda tx: plugin_state.remember(tx, INSTALLATION, {PAUSED_DAGS: updated(tx)}))


def _names(tx: Tx) -> set[str]:
    return set(plugin_state.recall(tx, INSTALLATION, [PAUSED_DAGS]).get(PAUSED_DAGS, ()))
