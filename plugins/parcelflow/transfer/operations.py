"""What one file's operation reads and writes, and whether it is done or allowed."""

from collections.abc import Iterable, Mapping, Sequence

from parcelflow.contracts.request import REMOVE_FILE, REPLICATE, VERIFY_REPLICA, FileOperation
from parcelflow.model.elements import Element
from parcelflow.model.files import File
from parcelflow.transfer.access import CheckedStorages


def queue_of(operation: FileOperation, elements: Mapping[str, Element]) -> str:
    """Return the queue of the storage element that a copy reads, that is to be verified, or that a removal empties."""
    se = operation.source if written_by(operation) else next(iter(operation.targets), None)
    return (elements[se].queue or "") if se and se in elements else ""


def read_by(operation: FileOperation) -> str:
    return operation.derivation.reads if operation.derivation else operation.lfn


def written_by(operation: FileOperation) -> Sequence[tuple[str, Sequence[str]]]:
    """Return each LFN that the operation writes, and where. A removal writes none."""
    if operation.derivation:
        return operation.derivation.products
    return [(operation.lfn, operation.targets)] if operation.type == REPLICATE else ()


def lfns_in(operations: Iterable[FileOperation]) -> set[str]:
    return {lfn for operation in operations for lfn in (read_by(operation), *dict(written_by(operation)))}


def is_done(operation: FileOperation, files: Mapping[str, File]) -> bool:
    if operation.type == VERIFY_REPLICA:  # the catalogue does not say when a copy was last looked at
        return False
    if written := written_by(operation):
        return all(lfn in files and set(ses) <= set(files[lfn].good) for lfn, ses in written)
    file = files.get(operation.lfn)
    return not file or (operation.type != REMOVE_FILE and file.replicas.keys().isdisjoint(operation.targets))


def is_allowed(operation: FileOperation, file: File, storages: CheckedStorages) -> bool:
    """Say whether the installation and the bans still allow the operation.

    They may have changed since it was packed.
    """
    if operation.type == VERIFY_REPLICA:
        return all(map(storages.allows, operation.targets))
    if not written_by(operation):
        to_remove = file.replicas if operation.type == REMOVE_FILE else operation.targets
        return all(storages.allows(se, "remove") for se in to_remove) and all(map(storages.allows, operation.relies_on))
    origins = [operation.source] if operation.source else file.good
    corrupt = [se for se in operation.targets if se in file.replicas and file.replicas[se].is_faulty]
    return (
        (not origins or any(storages.allows(se, "read") for se in origins))
        and all(storages.allows(se, "write") for se in operation.targets)
        and (bool(operation.derivation) or all(storages.allows(se, "remove") for se in corrupt))
    )
