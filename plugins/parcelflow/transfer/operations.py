"""What one file's operation reads and writes, and whether it is done or allowed."""

from collections.abc import Iterable, Mapping, Sequence

import xxhash

from parcelflow.contracts.request import REMOVE_FILE, REPLICATE, VERIFY_REPLICA, FileOperation, file_operations
from parcelflow.model.elements import Element
from parcelflow.model.files import File
from parcelflow.model.records import Request
from parcelflow.model.tape import goes_into_bundle
from parcelflow.transfer.access import CheckedStorages
from parcelflow.transfer.queue import BundleShare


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


def with_bundles_apart(
    operation: FileOperation, file: File | None, elements: Mapping[str, Element]
) -> tuple[list[FileOperation], bool]:
    """Split a copy into one for the plain targets and one for each bundle. Say whether the first is for a bundle."""
    targets = [se for se in operation.targets if se not in file.good] if file and operation.type == REPLICATE else []
    if not (bundling := [se for se in targets if file and goes_into_bundle(file, se, elements)]):
        return [operation], False
    plain = tuple(se for se in targets if se not in bundling)
    parts = (part for part in (plain, *((se,) for se in bundling)) if part)
    return [operation._replace(targets=part) for part in parts], not plain


def bundle_key(operation: FileOperation) -> str:
    return f"{operation.targets[0]} {xxhash.xxh3_128_hexdigest(operation.group.encode())}"


def share_of(copies: Sequence[FileOperation]) -> BundleShare:
    """Return the share of the first bundle that these copies wait for."""
    alike = [one for one in copies if (one.targets, one.group) == (copies[0].targets, copies[0].group)]
    return BundleShare(bundle_key(copies[0]), len(alike), sum(operation.size for operation in alike))


def first_share(request: Request, elements: Mapping[str, Element]) -> BundleShare | None:
    """Return the share of a new request that starts with nothing but a bundle, so that it can skip the engine."""
    if not any(element.bundle for element in elements.values()):
        return None
    first: dict[str, FileOperation] = {}
    for operation in file_operations(request):
        first.setdefault(operation.lfn, operation)
    for operation in first.values():
        se, *others = operation.targets or ("",)
        if operation.type != REPLICATE or others or se not in elements:
            return None
        if not elements[se].bundles(operation.lfn, operation.size):
            return None
    return share_of([*first.values()])
