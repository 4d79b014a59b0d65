"""The `list` feeder: the files named in a list, in any of the shapes that people bring."""

from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import closing
from dataclasses import replace

from parcelflow.feeders.file_list.reader import Entry, ListFormat
from parcelflow.plugin import Candidate, Context, Feeder, File, Page, Round
from parcelflow.plugin.helpers import Json, Seen, Text, Why, batched, canonical, quoted

_NOTES_PER_PAGE = 10


class ListFeeder(Feeder, ListFormat):
    path: Text

    @property
    def closed(self) -> bool:
        return True

    def feed(self, context: Context, bookmark: Json, round_: Round | None) -> Iterator[Page]:
        path = context.folder / self.path
        stamp = path.stat().st_mtime_ns if path.exists() else None
        fed = bookmark["line"] if bookmark and bookmark["stamp"] == stamp else 0  # an edited list starts again
        with closing(Seen()) as seen:
            for entries in batched(self.read(path)):
                marked = [(entry, seen.add(entry.lfn + canonical(entry.fields))) for entry in entries]
                if unfed := [(entry, new) for entry, new in marked if entry.line > fed]:
                    yield replace(self._page(context, unfed), bookmark={"line": entries[-1].line, "stamp": stamp})
        yield Page(last=True)

    def _page(self, context: Context, entries: Sequence[tuple[Entry, bool]]) -> Page:
        files = context.catalogue.files([entry.lfn for entry, new in entries if new and not entry.problem])
        counts, candidates, notes = Counter({"lines read": len(entries)}), [], []
        for entry, new in entries:
            if entry.problem:
                counts["lines rejected"] += 1
                notes.append(f"{self.path}:{entry.line}: rejected: {entry.problem}: {quoted(entry.lfn)}")
            elif not new:
                counts["lines repeated"] += 1
                notes.append(f"{self.path}:{entry.line}: repeated: {entry.lfn}")
            else:
                counts["lines accepted"] += 1
            if new:
                candidates.append(self._candidate(context, entry, files.get(entry.lfn)))
        if len(notes) > _NOTES_PER_PAGE:
            notes[_NOTES_PER_PAGE:] = [f"{self.path}: and {len(notes) - _NOTES_PER_PAGE:,} more such lines"]
        return Page(candidates, counts=counts, notes=notes)

    def _candidate(self, context: Context, entry: Entry, file: File | None) -> Candidate:
        problem = Why.BAD_LINE(problem=entry.problem, path=self.path, line=entry.line) if entry.problem else None
        if not (file or problem or self.wants_size(0)):  # or it would be passed over as too small
            problem = Why.UNCATALOGUED()
        size, appeared = (file.size, file.created) if file else (0, context.now)
        return Candidate(entry.lfn, size, appeared, entry.fields, problem, *entry.checksums)
