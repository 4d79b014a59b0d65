"""`tag`: setting the tags of files and folders, from the command line or from a table."""

import json
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import closing
from pathlib import Path
from typing import NamedTuple, TextIO

from parcelflow.core.steps.withdrawal import withdraw_deselected
from parcelflow.database import tags as stored_tags
from parcelflow.database.seen import Seen
from parcelflow.database.tx import Tx
from parcelflow.feeders.file_list import shapes
from parcelflow.feeders.file_list.reader import Entry, ListFormat
from parcelflow.model.batching import batched
from parcelflow.model.descriptors import canonical
from parcelflow.model.errors import ConfigError, NotFoundError, UsageError
from parcelflow.model.lfn import is_version, quoted, split_version
from parcelflow.model.locations import FileType
from parcelflow.model.tags import as_number, parse_assignments, parse_tags
from parcelflow.replicas import tagging
from parcelflow.replicas.review import review_queue, wake_all
from parcelflow.runtime import Runtime
from parcelflow.service.data import browsing
from parcelflow.versions.taking import working

_FOLDER = ":folder"
_LOCAL_NUMBER = re.compile(r"[+-]?(\d+|\d{1,3}([\s,.']\d{3})+)([.,]\d+)?")


class Tagged(NamedTuple):
    names: int = 0  # of files and folders
    changes: int = 0
    remarks: Sequence[str] = ()  # where the result may not be what the person expects


def require_tags(runtime: Runtime) -> None:
    if not runtime.catalogue.keeps_tags:
        raise UsageError(
            f"the {runtime.installation.backend.type} backend has its own catalogue; use its tools for that"
        )


def assignments(texts: Iterable[str]) -> dict[str, str | None]:
    try:
        return parse_assignments(texts)
    except ValueError as error:
        raise UsageError(str(error)) from None


def tag(runtime: Runtime, name: str, tags: Mapping[str, str | None]) -> Tagged:
    """Tag a file or a folder. A name that ends with a slash is a folder, even if it has no files yet."""
    require_tags(runtime)
    name, is_folder = browsing.directory(name), name.endswith("/")
    if is_version(name):
        raise UsageError(_shared_tags(name))
    if not (paths := _paths(runtime, {name: is_folder})[name]):
        raise NotFoundError(f"the catalogue has no file or directory {name}; to tag a folder in advance, end it with /")

    def change(tx: Tx) -> Tagged:
        changes, remarks = tagging.change(tx, dict.fromkeys(paths, tags), runtime.author), []
        for key, value in stored_tags.of(tx, paths[:1])[paths[0]].items():
            if key in tags and tags[key] is None:
                if not any(one.key == key for one in changes):
                    raise UsageError(f"{name} has {key}={value} from a folder above it; give it another value instead")
                remarks.append(f"it now has {key}={value} from a folder above it")
        if paths[-1].endswith("/") and (other := stored_tags.differing_below(tx, paths[-1], tags)):
            remarks.append("nearer tags still win, such as {1}={2} on {0}".format(*other))
        return Tagged(1, len(changes), remarks)

    result = runtime.db.write(change)
    _tell_transformations(runtime)
    return result


def tag_from_table(runtime: Runtime, path: Path) -> Tagged:
    """Set the tags in a table's columns. An empty cell changes nothing. The whole table is checked first."""
    require_tags(runtime)
    if not sum(any(tags.values()) for tags in _batches(runtime, path)):
        raise ConfigError(f"{path} has no tags; give it a header, with a column `lfn` and one for each key")
    result = Tagged()
    for tags in _batches(runtime, path):
        changes = runtime.db.write(tagging.change, tags, runtime.author)
        result = Tagged(result.names + len(tags), result.changes + len(changes))
        runtime.progress("rows read", len(tags))
    _tell_transformations(runtime)
    return result


def of_listing(entry: Entry) -> dict[str, str]:
    """Return the tags in a row of `ls --csv`. Raises ValueError."""
    try:
        return parse_tags(json.loads(entry.cells.get(shapes.TAGS) or "{}"))
    except json.JSONDecodeError:
        raise ValueError('the tags are not JSON such as {"run": "7"}') from None


class _Table(ListFormat):
    """A row whose name ends with a slash is about a folder."""

    def _rows(self, text: TextIO) -> Iterator[shapes.Row]:
        for row in super()._rows(text):
            if row.is_directory:
                name = row.fields[shapes.LFN].removesuffix("/")
                if not name:
                    raise ValueError(f"line {row.line}: tag the whole catalogue with `parcelflow tag /`")
                yield row._replace(fields=row.fields | {shapes.LFN: name, _FOLDER: True})
            else:
                yield row


def _batches(runtime: Runtime, path: Path) -> Iterator[dict[str, dict[str, str]]]:
    """Yield the table's tags by path."""
    with closing(Seen()) as names, closing(Seen()) as rows:
        for entries in batched(_Table().read(path)):
            usable = {entry.lfn: _FOLDER in entry.fields for entry in entries if not entry.problem}
            paths, wanted = _paths(runtime, usable), dict[str, dict[str, str]]()
            for entry in entries:
                try:
                    if entry.problem or not paths[entry.lfn]:
                        raise ValueError(f"{entry.problem or 'the catalogue has no such file'}: {quoted(entry.lfn)}")
                    if is_version(entry.lfn):
                        raise ValueError(_shared_tags(entry.lfn))
                    tags = of_listing(entry) | parse_tags({k: v for k, v in entry.fields.items() if k != _FOLDER})
                    _require_plain_numbers(tags if shapes.TAGS not in entry.cells else {})
                    if rows.add(entry.lfn + canonical(tags)) and not names.add(entry.lfn):
                        raise ValueError(f"an earlier row gives {entry.lfn} other tags")
                except ValueError as error:
                    raise ConfigError(f"{path}:{entry.line}: {error}; nothing was tagged") from None
                wanted |= dict.fromkeys(paths[entry.lfn], tags)
            yield wanted


def _require_plain_numbers(tags: Mapping[str, str]) -> None:
    """A number as a spreadsheet shows it would be compared as text, and 1,200 would be less than 100."""
    for key, value in tags.items():
        if _LOCAL_NUMBER.fullmatch(value) and as_number(value) is None:
            raise ValueError(f"the {key} {value} would not compare as a number; write it like 1234.5")


def _paths(runtime: Runtime, is_folder: Mapping[str, bool]) -> dict[str, list[str]]:
    """Return where each name's tags are kept: nowhere if it is unknown, and twice for a folder that was once empty."""
    files, paths = runtime.catalogue.files(is_folder), {}
    for name, folder in is_folder.items():
        if file := files.get(name):
            paths[name] = [name, *[f"{name}/"] * (file.type is FileType.FOLDER)]
        else:
            paths[name] = [f"{name.rstrip('/')}/"] if folder or any(runtime.catalogue.children(name)) else []
    return paths


def _shared_tags(version: str) -> str:
    return f"{version} is an old version, and has the tags of {split_version(version)[0]}; tag that file instead"


def _tell_transformations(runtime: Runtime) -> None:
    for transformation, _ in working(runtime):
        withdraw_deselected(runtime, transformation)
    review_queue(runtime)
    wake_all(runtime)
