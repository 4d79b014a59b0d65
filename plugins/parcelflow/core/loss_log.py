"""Putting the copies that were found damaged into the installation's log, and into their files' history."""

from collections import defaultdict
from collections.abc import Mapping, Sequence

from parcelflow.contracts.backend import Effect, Outcome
from parcelflow.core.runtime import Runtime
from parcelflow.database import losses, transformations
from parcelflow.database.connection import Session
from parcelflow.database.transformations import INSTALLATION, SYSTEM
from parcelflow.database.tx import Tx
from parcelflow.model import clock
from parcelflow.model.files import File
from parcelflow.model.units import counted
from parcelflow.receipts.writing import FOUND, Chunk, Origin


def write_up(runtime: Runtime, session: Session) -> None:
    while page := session.read(losses.unlogged):
        files, alike = runtime.catalogue.files({loss.lfn for loss in page}), defaultdict(list)
        for loss in page:
            alike[loss.se, loss.state].append(loss.lfn)
        for (se, state), lfns in alike.items():
            session.write(_write_up, se, state.lower(), lfns, files)


def _write_up(tx: Tx, se: str, state: str, lfns: Sequence[str], files: Mapping[str, File]) -> None:
    transformations.log(
        tx, INSTALLATION, f"found {counted(len(lfns), 'copy')} {state} at {se}, starting with {lfns[0]}"
    )
    known = [files[lfn] for lfn in lfns if lfn in files]
    effects = [Effect(file.lfn, se, False, file.size, file.checksum, clock.now()) for file in known]
    chunk = Chunk(tx, INSTALLATION, SYSTEM)
    chunk.add(Origin(clock.new_id(), "", SYSTEM), f"{FOUND} {state}", [], Outcome(effects=effects, files=files))
    chunk.save()
    losses.mark_logged(tx, se, lfns)
