"""Writing and reading RMS bodies. For packers and backends: the core never looks inside one."""

import json
from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence
from datetime import datetime
from typing import NamedTuple

from parcelflow.model.backend import Effect
from parcelflow.model.files import File, ReplicaState
from parcelflow.model.lfn import lfn_problem, show_checksum
from parcelflow.model.records import Json, Request

REPLICATE = "ReplicateAndRegister"
REMOVE_REPLICA = "RemoveReplica"
REMOVE_FILE = "RemoveFile"

Operation = dict[str, Json]


def replicate(files: Sequence[File], targets: Sequence[str], source: str | None = None) -> Operation:
    """Copy `files` to each of `targets`, from `source` or from wherever the backend finds best."""
    operation = {"Type": REPLICATE, "TargetSE": ",".join(targets), "Files": _entries(files)}
    return operation | {"SourceSE": source} if source else operation


def remove_replica(files: Sequence[File], se: str, relies_on: Sequence[str]) -> Operation:
    """Free `se`, provided that the copies at `relies_on` are good."""
    arguments = json.dumps({"relies_on": list(relies_on)})
    return {"Type": REMOVE_REPLICA, "TargetSE": se, "Arguments": arguments, "Files": _entries(files)}


def remove_file(files: Sequence[File], replicas: Sequence[str]) -> Operation:
    """Remove every copy of `files`, which are at `replicas`, and their catalogue entries."""
    arguments = json.dumps({"replicas": list(replicas)})
    return {"Type": REMOVE_FILE, "Arguments": arguments, "Files": _entries(files)}


def request_of(*operations: Operation) -> Request:
    return {"Operations": list(operations)} if operations else {}


def _entries(files: Sequence[File]) -> list[dict[str, Json]]:
    return [
        {"LFN": file.lfn, "Size": file.size}
        if file.checksum is None
        else {"LFN": file.lfn, "Size": file.size, "Checksum": show_checksum(file.checksum), "ChecksumType": "ADLER32"}
        for file in files
    ]


class Step(NamedTuple):
    """One operation, as it applies to one file."""

    type: str
    lfn: str
    size: int
    targets: tuple[str, ...]
    source: str | None
    relies_on: tuple[str, ...]
    checksum: str | None


def steps(request: Request) -> Iterator[Step]:
    for operation in request["Operations"]:
        arguments = json.loads(operation["Arguments"]) if operation.get("Arguments") else {}
        kind = operation["Type"]
        targets = tuple(arguments["replicas"] if kind == REMOVE_FILE else operation["TargetSE"].split(","))
        relies_on = tuple(arguments.get("relies_on", ()))
        source = operation.get("SourceSE")
        for entry in operation["Files"]:
            yield Step(kind, entry["LFN"], entry["Size"], targets, source, relies_on, entry.get("Checksum"))


def request_problem(request: Request, ses: Collection[str]) -> str | None:
    """Why no backend should be given `request`. DIRAC accepts some such requests and never ends them."""
    try:
        if not all(operation["Files"] for operation in request["Operations"]):
            return "an operation has no files"
        for step in steps(request):
            if step.type not in (REPLICATE, REMOVE_REPLICA, REMOVE_FILE):
                return f"unknown operation {step.type!r}"
            for se in (*step.targets, *step.relies_on, *([step.source] if step.source else [])):
                if se not in ses:
                    return f"unknown storage element {se!r}"
            if problem := lfn_problem(step.lfn):
                return problem
    except (KeyError, TypeError, ValueError, AttributeError) as error:
        return f"malformed request ({type(error).__name__}: {error})"
    return None if request["Operations"] else "the request has no operations"


def lfns_of(request: Request) -> list[str]:
    return list(dict.fromkeys(entry["LFN"] for op in request["Operations"] for entry in op["Files"]))


def achieved(
    request: Request, files: Mapping[str, File], ended: datetime, *, succeeded: bool = False
) -> tuple[set[str], list[Effect]]:
    """The LFNs that are as `request` wanted them, and what it changed.

    `files` is the catalogue now, which decides unless the whole request is known to have `succeeded`.
    A packer asks only for what is missing, and nobody else touches a claimed file, so whatever is now
    as the request wanted is the request's doing.
    """
    wanted: dict[str, dict[str, bool]] = defaultdict(dict)
    last = {}
    for step in steps(request):
        present, places, last[step.lfn] = step.type == REPLICATE, wanted[step.lfn], step
        for se in step.targets:
            if places.setdefault(se, present) != present:  # a stopover: made, then removed again
                del places[se]

    done, effects = set(), []
    for lfn, places in wanted.items():
        file, step, met = files.get(lfn), last[lfn], 0
        checksum = file.checksum if file else int(step.checksum, 16) if step.checksum else None
        for se, present in places.items():
            replica = file.replicas.get(se) if file else None
            if succeeded or (replica and replica.state is ReplicaState.GOOD if present else not replica):
                at = replica.registered if replica and replica.registered else ended
                effects.append(Effect(lfn, se, present, step.size, checksum, at))
                met += 1
        if succeeded or (met == len(places) and not (file and step.type == REMOVE_FILE)):
            done.add(lfn)
    return done, effects
