"""Making new files from one. An operation found by its entry point does that, on local files."""

import tempfile
from collections.abc import Callable, Iterator, Sequence
from functools import cache, partial, reduce
from importlib.metadata import EntryPoints, entry_points
from pathlib import Path

from zlib_ng import zlib_ng

from parcelflow.database import catalogue
from parcelflow.database.tx import Tx
from parcelflow.model import clock
from parcelflow.model.errors import ContentError
from parcelflow.model.files import File
from parcelflow.model.reason_codes import Why
from parcelflow.protocols import progress
from parcelflow.protocols.base import Storage
from parcelflow.protocols.primitives import BLOCK
from parcelflow.transfer import copying, tape
from parcelflow.transfer.attempt import Attempt, refusal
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
    if not tape.is_online(attempt, source):
        attempt.put_off = True
        return
    transform: Operation = operations()[operation.type].load()
    try:
        with tempfile.TemporaryDirectory(prefix="parcelflow-") as folder:
            paths = [Path(folder, str(number)) for number in range(len(derivation.products))]
            _read(attempt, source, Path(folder), lambda path: transform(path, derivation.arguments, paths))
            for product, path in zip(derivation.products, paths, strict=True):
                file = File(product.lfn, path.stat().st_size, _checksum(path), clock.now(), {})
                attempt.products.append(Attempt(attempt.request, operation._replace(targets=product.ses), file))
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
    known = catalogue.read(tx, [part.file.lfn for part in products])
    for part in products:
        old = known.get(part.file.lfn)
        if old and (old.size, old.checksum) == (part.file.size, part.file.checksum):
            part.file = old
        elif old and old.good:
            raise refusal(old.good[0], Why.DERIVED_DIFFERS, lfn=old.lfn)
    catalogue.expect(tx, [(part.file, part.operation.targets) for part in products if not part.file.replicas])


def _read(attempt: Attempt, source: Storage, folder: Path, use: Callable[[Path], None]) -> None:
    file, before = attempt.file, attempt.look(source)
    path = source.as_file(file.lfn, folder)
    checksum = _checksum(path)
    if source.look(file.lfn) == before:
        attempt.see(source.name, before, checksum)
        if file.checksum not in (None, checksum):
            raise refusal(source.name, Why.OTHER_BYTES, found=checksum, expected=file.checksum)
        attempt.require_as_packed(source.name)
        use(path)
    if source.look(file.lfn) != before:
        raise source.error(Why.CHANGING)


def _store(part: Attempt, path: Path, source: str, target: Storage, copier: Copier) -> None:
    file = part.file
    assert file.checksum is not None
    if copying.needs_replacing(part, target):
        copier.make_room(part, target)
    elif target.look(file.lfn):
        return copying.adopt(part, target)
    draft, traffic = copier.draft(part, source, target), copier.links.traffic(source, [target.name])
    try:
        for block in _blocks(path):
            traffic.pace(len(block))
            progress.current().advance(len(block))
            draft.write(block)
        part.see(target.name, draft.publish(file.checksum), file.checksum, tape.place_of_new_copy(target))
    except BaseException:
        draft.discard()
        raise
    part.landed.append(target.name)
    part.bytes_written += file.size


def _blocks(path: Path) -> Iterator[bytes]:
    with path.open("rb") as file:
        yield from iter(partial(file.read, BLOCK), b"")


def _checksum(path: Path) -> int:
    return reduce(lambda value, block: zlib_ng.adler32(block, value), _blocks(path), 1)
