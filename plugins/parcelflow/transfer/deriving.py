"""Making new files from one. An operation found by its entry point does that, on local files."""

import tempfile
from collections.abc import Callable, Generator, Sequence
from functools import cache, partial
from importlib.metadata import EntryPoints, entry_points
from pathlib import Path

from parcelflow.database.tx import Tx
from parcelflow.model import clock
from parcelflow.model.checksums import Checksums, Hasher
from parcelflow.model.errors import ContentError
from parcelflow.model.files import File, Stat
from parcelflow.model.reason_codes import Why
from parcelflow.protocols import progress
from parcelflow.protocols.base import Storage
from parcelflow.protocols.drafts import fill
from parcelflow.protocols.primitives import BLOCK
from parcelflow.protocols.reading import Pace, unpaced
from parcelflow.replicas import store
from parcelflow.transfer import copying
from parcelflow.transfer.attempt import Attempt, PutOff, refusal
from parcelflow.transfer.copying import Copier

Operation = Callable[[Path, str, Sequence[Path]], None]
"""Reads a file and, given its arguments, writes the others, with the same bytes each time. Raises ContentError."""


@cache
def operations() -> EntryPoints:
    return entry_points(group="parcelflow.operations")


def make(attempt: Attempt, copier: Copier, announce: Callable[[], None]) -> None:
    """Make the derived files, and put an attempt for each in `attempt.products`. `announce` precedes any storing."""
    operation, derivation = attempt.operation, attempt.operation.derivation
    assert derivation
    assert operation.source
    source = copier.storages[operation.source]
    if not attempt.is_online(source):
        raise PutOff
    transform: Operation = operations()[operation.type].load()
    try:
        with tempfile.TemporaryDirectory(prefix="parcelflow-") as folder:
            paths = [Path(folder, str(number)) for number in range(len(derivation.products))]
            stat = _read(attempt, source, Path(folder), lambda path: transform(path, derivation.arguments, paths))
            permissions = copier.inheritance.of_derived(attempt.file, source, stat)
            for product, path in zip(derivation.products, paths, strict=True):
                file = File(product.lfn, path.stat().st_size, None, clock.now(), {}, permissions=permissions)
                file = file.with_checksums(_checksums(path, Hasher()))
                attempt.products.append(Attempt(file, attempt.request, operation._replace(targets=product.ses)))
            announce()
            for part, path in zip(attempt.products, paths, strict=True):
                for se in [se for se in part.operation.targets if se not in part.file.good]:
                    with part.catching():
                        _store(part, path, source.name, copier.storages[se], copier)
    except ContentError as error:
        raise refusal(source.name, Why.UNSUITABLE, problem=error.cause, message=error.detail) from None
    except OSError as error:
        raise source.error(Why.NO_TEMPORARY_SPACE, error=error.strerror, outage=True) from None


def enter(tx: Tx, products: Sequence[Attempt]) -> None:
    """Check the products against the catalogue, and enter intermediates there, to be found if the worker dies."""
    known = store.read(tx, [part.file.lfn for part in products])
    for part in products:
        old = known.get(part.file.lfn)
        if old and old.checksums and not old.differs_from(part.file.size, part.file.checksums):
            part.file = old.with_checksums(part.file.checksums)
        elif old and old.good:
            raise refusal(old.good[0], Why.DERIVED_DIFFERS, lfn=old.lfn)
    store.expect(tx, [(part.file, part.operation.targets) for part in products if not part.file.replicas])


def _read(attempt: Attempt, source: Storage, folder: Path, use: Callable[[Path], None]) -> Stat:
    name, before = attempt.file.name_at(source.name), attempt.require_intact(source)
    path = source.as_file(name, folder)
    checksums = _checksums(path, attempt.hasher())
    if source.look(name) == before:
        attempt.see(source.name, before, checksums)
        attempt.require_verified(source.name)
        use(path)
    if source.look(name) != before:
        raise source.error(Why.CHANGING)
    return before


def _store(part: Attempt, path: Path, source: str, target: Storage, copier: Copier) -> None:
    replaces = copying.needs_replacing(part, target)
    if not replaces and target.look(part.file.name_at(target.name)):
        return copying.adopt(part, target)
    draft, traffic = copier.draft(part, source, target), copier.links.traffic(source, [target.name])
    draft.permissions = part.file.permissions
    drafts, blocks = {target.name: draft}, _blocks(path, traffic.pace)
    part.errors += fill(drafts, blocks, lambda _: copier.publish(part, target, draft, replaces=replaces)).values()


def _blocks(path: Path, pace: Pace = unpaced) -> Generator[bytes]:
    with path.open("rb") as file:
        for block in iter(partial(file.read, BLOCK), b""):
            for part in pace(block):
                progress.current().advance(len(part))
                yield part


def _checksums(path: Path, hasher: Hasher) -> Checksums:
    for block in _blocks(path):
        hasher.add(block)
    return hasher.checksums
