"""Writing and reading RMS bodies. For packers and backends: the core never looks inside one."""

import json
from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence
from datetime import datetime
from typing import NamedTuple

from parcelflow.contracts.backend import Effect
from parcelflow.model.checksums import Checksums, parse_checksum, show_checksum
from parcelflow.model.descriptors import Json
from parcelflow.model.files import File, ReplicaState
from parcelflow.model.lfn import is_scratch, lfn_problem
from parcelflow.model.records import Request
from parcelflow.model.trust import meets_goal

REPLICATE = "ReplicateAndRegister"
REMOVE_REPLICA = "RemoveReplica"
REMOVE_FILE = "RemoveFile"
VERIFY_REPLICA = "VerifyReplica"
BASIC_OPERATIONS = (REPLICATE, REMOVE_REPLICA, REMOVE_FILE)

_MOVE = "MoveReplica"
_ADDING = (REPLICATE, _MOVE, "PutAndRegister", "RegisterFile", "RegisterReplica")
_FREEING = (REMOVE_REPLICA, REMOVE_FILE)
"""DIRAC has further operations. They leave the catalogue's copies as they are, or we cannot know what they do."""

Operation = dict[str, Json]
OWN_NAMES: Operation = {"OwnNames": True}
"""With this in a copy, an old version gets its file's own name where that is free, since a job will look there."""


def replicate(
    files: Sequence[File], targets: Sequence[str], source: str | None = None, group: str | None = None
) -> Operation:
    """Copy `files` to each of `targets`, from `source` or from wherever the backend finds best.

    The files of two groups never share a bundle.
    """
    operation = {"Type": REPLICATE, "TargetSE": ",".join(targets), "Files": _entries(files)}
    return operation | ({"SourceSE": source} if source else {}) | ({"Group": group} if group else {})


def remove_replica(files: Sequence[File], se: str, relies_on: Sequence[str]) -> Operation:
    """Free `se`, provided that the copies at `relies_on` are good."""
    arguments = json.dumps({"relies_on": list(relies_on)})
    return {"Type": REMOVE_REPLICA, "TargetSE": se, "Arguments": arguments, "Files": _entries(files)}


def verify_replica(files: Sequence[File], ses: Sequence[str]) -> Operation:
    """Go on only if the copies at `ses` are there and are the files. Only the built-in backend has this operation."""
    return {"Type": VERIFY_REPLICA, "TargetSE": ",".join(ses), "Files": _entries(files)}


def check_migration(files: Sequence[File], ses: Sequence[str]) -> Operation:
    """Hold back the rest of the request until the copies at `ses` are on tape. Only DIRAC has this operation."""
    return {"Type": "CheckMigration", "TargetSE": ",".join(ses), "Files": _entries(files)}


def remove_file(files: Sequence[File], replicas: Sequence[str]) -> Operation:
    """Remove every copy of `files`, which are at `replicas`, and their catalogue entries."""
    arguments = json.dumps({"replicas": list(replicas)})
    return {"Type": REMOVE_FILE, "Arguments": arguments, "Files": _entries(files)}


class Product(NamedTuple):
    lfn: str
    ses: tuple[str, ...]


class Derivation(NamedTuple):
    """New files from the input, or from an intermediate that an earlier operation made of it."""

    reads: str
    products: tuple[Product, ...]
    arguments: str = ""


def make(kind: str, source: str, arguments: str, files: Sequence[File], derivations: Sequence[Derivation]) -> Operation:
    """Return an operation that makes files from those at `source`. There is one derivation for each of `files`."""
    targets = dict.fromkeys(se for derivation in derivations for product in derivation.products for se in product.ses)
    entries = [e | {"Reads": m.reads, "Makes": m.products} for e, m in zip(_entries(files), derivations, strict=True)]
    return {"Type": kind, "SourceSE": source, "TargetSE": ",".join(targets), "Arguments": arguments, "Files": entries}


def request_of(*operations: Operation) -> Request:
    return {"Operations": list(operations)} if operations else {}


def _entries(files: Sequence[File]) -> list[dict[str, Json]]:
    return [
        {"LFN": file.lfn, "Size": file.size}
        if file.checksum is None and not file.unconfirmed
        else {"LFN": file.lfn, "Size": file.size, **_checksums(file)}
        for file in files
    ]


def _checksums(file: File) -> dict[str, str]:
    """Return the adler32 as DIRAC takes it, and the digests of a list that the backend has yet to check."""
    listed, sha256, md5 = file.unconfirmed
    adler32 = listed if file.checksum is None else file.checksum
    known = {} if adler32 is None else {"Checksum": show_checksum(adler32), "ChecksumType": "ADLER32"}
    return known | ({"SHA256": sha256} if sha256 else {}) | ({"MD5": md5} if md5 else {})


class FileOperation(NamedTuple):
    """One operation, as it applies to one file."""

    type: str
    lfn: str
    size: int
    targets: tuple[str, ...]
    source: str | None
    relies_on: tuple[str, ...]
    checksum: str | None  # the adler32, in hexadecimal
    derivation: Derivation | None
    sha256: str | None = None  # these two are given only if a list has them, and the catalogue does not
    md5: str | None = None
    group: str = ""
    own_name: bool = False

    @property
    def checksums(self) -> Checksums:
        return Checksums(parse_checksum(self.checksum), self.sha256, self.md5)


def file_operations(request: Request) -> Iterator[FileOperation]:
    for operation in request["Operations"]:
        kind, text = operation["Type"], operation.get("Arguments")
        arguments = json.loads(text) if text and kind in _FREEING else {}
        targets = tuple(
            arguments["replicas"] if kind == REMOVE_FILE else filter(None, operation.get("TargetSE", "").split(","))
        )
        relies_on = tuple(arguments.get("relies_on", ()))
        source, group = operation.get("SourceSE"), operation.get("Group", "")
        for entry in operation.get("Files", ()):
            derivation = _derivation(entry, operation["Arguments"]) if "Makes" in entry else None
            yield FileOperation(
                kind, entry["LFN"], entry.get("Size", 0), targets, source, relies_on, entry.get("Checksum"), derivation,
                entry.get("SHA256"), entry.get("MD5"), group, "OwnNames" in operation,
            )  # fmt: skip


def _derivation(entry: Json, arguments: str) -> Derivation:
    return Derivation(entry["Reads"], tuple(Product(lfn, tuple(ses)) for lfn, ses in entry["Makes"]), arguments)


def request_problem(
    request: Request, ses: Collection[str], kinds: Collection[str], makers: Collection[str] = ()
) -> str | None:
    """Say why `request` is malformed, if it is. DIRAC accepts some such requests and never ends them.

    `kinds` are the types of operation that the backend knows, and `makers` those of them that make new files.
    """
    try:
        if not lfns_of(request) or not all(
            op["Files"] for op in request["Operations"] if op["Type"] in BASIC_OPERATIONS
        ):
            return "an operation has no files"
        for op in request["Operations"]:
            if op["Type"] not in kinds:
                return f"unknown operation {op['Type']!r}"
        for operation in file_operations(request):
            if (operation.type in makers) != bool(operation.derivation):
                return f"operation {operation.type!r} {'makes no files' if operation.derivation else 'has no products'}"
            if operation.type in (REPLICATE, REMOVE_REPLICA, VERIFY_REPLICA) and not operation.targets:
                return "an operation has no target"
            for se in (*operation.targets, *operation.relies_on, *([operation.source] if operation.source else [])):
                if se not in ses:
                    return f"unknown storage element {se!r}"
            if problem := lfn_problem(operation.lfn):
                return str(problem)
    except (KeyError, TypeError, ValueError, AttributeError) as error:
        return f"malformed request ({type(error).__name__}: {error})"
    return None


def lfns_of(request: Request) -> list[str]:
    return list(dict.fromkeys(entry["LFN"] for op in request["Operations"] for entry in op.get("Files", ())))


def products_of(request: Request) -> list[str]:
    return [lfn for op in request["Operations"] for entry in op["Files"] for lfn, _ in entry.get("Makes", ())]


def achieved(
    request: Request, files: Mapping[str, File], ended: datetime, *, succeeded: bool = False
) -> tuple[set[str], list[Effect]]:
    """Return the LFNs that are as `request` wanted them, and the effects that it had.

    `files` is the catalogue now, which decides unless the whole request is known to have `succeeded`.
    A packer asks only for what is missing, and nobody else touches a claimed file, so whatever is now
    as the request wanted is the request's doing.
    """
    wanted: dict[str, dict[str, bool]] = defaultdict(dict)
    last, effects, unmade = {}, list[Effect](), set()
    for operation in file_operations(request):
        places, last[operation.lfn] = wanted[operation.lfn], operation
        if operation.derivation:
            made = list(_made(operation, operation.derivation, files))
            effects += filter(None, made)
            unmade.update([] if all(made) else [operation.lfn])
            continue
        if operation.type == VERIFY_REPLICA:
            unmade.update([] if is_verified(operation, files.get(operation.lfn)) else [operation.lfn])
            continue
        if operation.type not in (*_ADDING, *_FREEING):
            unmade.update([] if succeeded else [operation.lfn])
            continue
        present = operation.type in _ADDING
        for se in operation.targets:
            if places.setdefault(se, present) != present:  # a stopover: made, then removed again
                del places[se]
        if operation.type == _MOVE and operation.source and places.setdefault(operation.source, False):
            del places[operation.source]

    done = set()
    for lfn, places in wanted.items():
        file, operation, met = files.get(lfn), last[lfn], 0
        checksum = file.checksum if file else operation.checksums.adler32
        for se, present in places.items():
            replica = file.replicas.get(se) if file else None
            if succeeded or (replica and replica.state is ReplicaState.GOOD if present else not replica):
                at = replica.registered if replica and replica.registered else ended
                effects.append(Effect(lfn, se, present, operation.size, checksum, at))
                met += 1
        if succeeded or (met == len(places) and not (file and operation.type == REMOVE_FILE)):
            done.add(lfn)
    return done - unmade, effects


def is_verified(operation: FileOperation, file: File | None) -> bool:
    """Say whether each copy that a VerifyReplica names meets a goal. The request may have freed some since."""
    if not file or file.checksums.contradicts(operation.checksums):
        return False
    file = file.as_listed(operation.checksums)
    return all(meets_goal(file, se) for se in operation.targets if se in file.replicas)


def _made(operation: FileOperation, derivation: Derivation, files: Mapping[str, File]) -> Iterator[Effect | None]:
    """Yield an effect for each lasting copy that the derivation should have made, or None where it is missing."""
    for lfn, ses in derivation.products:
        for se in () if is_scratch(lfn) else ses:
            if (file := files.get(lfn)) and se in file.good:
                at = file.replicas[se].registered or file.created
                yield Effect(lfn, se, True, file.size, file.checksum, at, operation.lfn)
            else:
                yield None
