"""`du`: sums by folder or by tag. The fields of each result are the keys that `--json` prints."""

from collections import defaultdict
from collections.abc import Collection, Mapping
from dataclasses import dataclass, replace

from parcelflow.contracts.catalogue import sum_copies
from parcelflow.database import tags as stored_tags
from parcelflow.model.conditions import Conditions
from parcelflow.model.errors import UsageError
from parcelflow.model.lfn import subdirectory_of
from parcelflow.model.records import Amount
from parcelflow.model.tags import as_number, parse_key
from parcelflow.runtime import Runtime
from parcelflow.service.data.browsing import files, with_tags

_ANY = Conditions()


@dataclass(frozen=True)
class DirectoryUsage:
    directory: str  # the one that was asked about stands for the files right in it
    files: int
    bytes: int
    storage: dict[str, dict[str, int]]  # the files and bytes at each storage element
    old_versions: "DirectoryUsage | None" = None  # which the other fields leave out


@dataclass(frozen=True)
class TagUsage:
    value: str | None  # None for the files without the tag
    files: int
    bytes: int
    storage: dict[str, dict[str, int]]


def du_by(runtime: Runtime, top: str, key: str, wanted: Conditions = _ANY) -> list[TagUsage]:
    """Sum by the values of a tag: numbers first, and last the files without it."""
    if not runtime.catalogue.keeps_tags:
        raise UsageError("this backend's catalogue cannot sum by a tag; ask for each value with --where")
    try:
        key = parse_key(key)
    except ValueError as error:
        raise UsageError(str(error)) from None
    if wanted.where:
        usage = sum_copies((tags.get(key, ""), file) for file, tags in with_tags(runtime, files(runtime, top, wanted)))
    else:
        sums = runtime.db.read(stored_tags.usage, f"{top.rstrip('/')}/", key)
        usage = {(value or "", se): amount for (value, se), amount in sums.items()}
    rows = sorted(_rows(usage).items(), key=lambda row: (not row[0], as_number(row[0]) is None, as_number(row[0]) or 0))
    return [TagUsage(value or None, row.files, row.bytes, row.storage) for value, row in rows]


def du(runtime: Runtime, top: str, wanted: Conditions = _ANY) -> list[DirectoryUsage]:
    if wanted.where:
        found = (file for file in files(runtime, top, wanted) if file.lfn != top)
        return [*_rows(sum_copies((subdirectory_of(file.lfn, top), file) for file in found)).values()]
    newest, old = map(_rows, (runtime.catalogue.usage_below(top), runtime.catalogue.old_usage_below(top)))
    rows = ({name: DirectoryUsage(name, 0, 0, {}) for name in old} | newest).items()
    return [replace(row, old_versions=old.get(name)) for name, row in sorted(rows)]


def _rows(usage: Mapping[tuple[str, str], Amount]) -> dict[str, DirectoryUsage]:
    by_group: dict[str, dict[str, Amount]] = defaultdict(dict)
    for (name, se), amount in sorted(usage.items()):
        by_group[name][se] = amount
    return {
        name: DirectoryUsage(name, *amounts.get("", Amount()), {se: one._asdict() for se, one in amounts.items() if se})
        for name, amounts in by_group.items()
    }


def in_all(top: str, rows: Collection[DirectoryUsage]) -> DirectoryUsage:
    """Sum the rows. Its `storage` also names the elements that have only old versions."""
    old = [row.old_versions for row in rows if row.old_versions]
    whole, by_element = Amount(), defaultdict(Amount, {se: Amount() for row in old for se in row.storage})
    for row in rows:
        whole = whole.plus(row.files, row.bytes)
        for se, there in row.storage.items():
            by_element[se] = by_element[se].plus(there["files"], there["bytes"])
    storage = {se: by_element[se]._asdict() for se in sorted(by_element)}
    return DirectoryUsage(top, *whole, storage, in_all(top, old) if old else None)
