"""Destroying what a person has approved: the set that is due, its digest, and whether a file is still one of those.

The digest names the date of the set's newest file. So files that fall due while a person reads the plan neither go
with it nor spoil it.
"""

import json
import re
import tempfile
from collections.abc import Collection, Iterable, Iterator, Mapping
from contextlib import closing
from dataclasses import dataclass, field
from datetime import datetime, timedelta

import xxhash

from parcelflow.plugin import Candidate, Context, Feeder, File, Input, InputStatus, Remember, UsageError
from parcelflow.plugin.helpers import (
    DELIVERED_AGAIN,
    INPUT_MOVES,
    Json,
    Seen,
    batched,
    counted,
    show_size,
    split_version,
)

_VALID_FOR = timedelta(days=30)
_MOST_SHOWN = 100
_DIGEST = re.compile(r"due-([0-9a-f]{1,12})-[0-9a-f]{16}")


@dataclass
class DueSet:
    files: int = 0
    bytes: int = 0
    old_versions: int = 0
    newest: int = 0  # in seconds since 1970
    hashes: int = 0
    first: list[str] = field(default_factory=list)

    def add(self, file: File) -> None:
        self.files, self.bytes, self.newest = self.files + 1, self.bytes + file.size, max(self.newest, _second(file))
        self.hashes += xxhash.xxh3_64_intdigest(json.dumps([file.lfn, *_likeness(file)]).encode())
        self.first += [file.lfn][: _MOST_SHOWN - len(self.first)]

    @property
    def digest(self) -> str:
        return f"due-{self.newest:x}-{self.hashes % 2**64:016x}"


def remarks(context: Context, feeder: Feeder) -> Mapping[str, Json]:
    due = DueSet()
    for files in _due(context, feeder):
        due.old_versions += sum(map(len, context.catalogue.old_versions([file.lfn for file in files]).values()))
        for file in files:
            due.add(file)
    if not due.files:
        return {"due": ["no file awaits approval"]}
    versions = f", with {counted(due.old_versions, 'old version')}" * bool(due.old_versions)
    rest = [f"  and {due.files - len(due.first):,} more, which `ls` lists with the feeder's conditions"]
    return {
        "due": [
            f"due to be destroyed once approved: {counted(due.files, 'file')} ({show_size(due.bytes)}){versions}",
            *(f"  {lfn}" for lfn in due.first),
            *rest * (due.files > len(due.first)),
        ],
        "digest": due.digest,
        "approve": [f"parcelflow approve {context.transformation.name} --digest {due.digest}"],
    }


def take(context: Context, feeder: Feeder, digest: str) -> Iterator[dict[str, Remember]]:
    """Yield the approvals of the set with this digest. It is read once, so nothing can join it after the comparison."""
    match, due = _DIGEST.fullmatch(digest), DueSet()
    with tempfile.TemporaryFile("w+", encoding="utf-8") as spool:
        for files in _due(context, feeder) if match else ():
            for file in (file for file in files if match and _second(file) <= int(match[1], 16)):
                due.add(file)
                print(json.dumps([file.lfn, *_likeness(file)]), file=spool)
        if not due.files or due.digest != digest:
            again = f"look at `parcelflow plan {context.transformation.name}` again"
            raise UsageError(f"the files that await approval are not those of that digest; {again}")
        spool.seek(0)
        for rows in batched(map(json.loads, spool)):
            yield {lfn: Remember(_key(lfn), [context.now.isoformat(), *likeness]) for lfn, *likeness in rows}


def approved(context: Context, lfns: Collection[str]) -> set[str]:
    """Return those of the files that are still as a person approved them. An old version also goes with its file."""
    names = {lfn: split_version(lfn)[0] for lfn in lfns}
    stored = context.recall({*map(_key, (*names, *names.values()))})
    files = context.catalogue.files({name for name in (*names, *names.values()) if _key(name) in stored})
    valid = {name for name, file in files.items() if _is_as_approved(file, stored[_key(name)], context.now)}
    gone = {name for name in names.values() if _key(name) in stored and name not in files}
    return {lfn for lfn, name in names.items() if lfn in valid or name in valid or (name != lfn and name in gone)}


def _is_as_approved(file: File, approval: list[Json], now: datetime) -> bool:
    """A copy that has arrived since was not in the plan, and somebody may want it."""
    at = datetime.fromisoformat(approval[0])
    has_new_copy = any(copy.registered and copy.registered > at for copy in file.replicas.values())
    return approval[1:] == _likeness(file) and abs(now - at) < _VALID_FOR and not has_new_copy


def _due(context: Context, feeder: Feeder) -> Iterator[list[File]]:
    """Yield the feeder's files that wait, or are about to be fed, and are not approved yet."""
    with closing(Seen()) as seen:
        for page in feeder.feed(context, None, None):
            offered = [candidate for candidate in feeder.admit(page.candidates) if not candidate.problem]
            known = context.inputs_for({candidate.lfn for candidate in offered})
            lfns = [c.lfn for c in offered if _is_open(context, c, known.get(c.lfn, [])) and seen.add(c.lfn)]
            files, done = context.catalogue.files(lfns), approved(context, lfns)
            yield [files[lfn] for lfn in lfns if lfn in files and lfn not in done]


def _is_open(context: Context, candidate: Candidate, inputs: Iterable[Input]) -> bool:
    statuses = {input_.status for input_ in inputs}
    if not all(map(INPUT_MOVES.is_final, statuses)):
        return InputStatus.ASSIGNED not in statuses
    return context.transformation.may_feed and (not statuses or DELIVERED_AGAIN in candidate.descriptor)


def _likeness(file: File) -> list[Json]:
    return [file.size, file.created.isoformat()]


def _second(file: File) -> int:
    return max(int(file.created.timestamp()), 0)


def _key(lfn: str) -> str:
    return f"destroy:approved:{lfn}"
