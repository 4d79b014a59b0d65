"""The `scan` feeder: the files in a directory tree of one storage element."""

from collections.abc import Collection, Iterator, Mapping

from parcelflow.feeders.scan.settings import ScanSettings
from parcelflow.feeders.scan.walk import ScanBookmark, Walk
from parcelflow.plugin import ConfigError, Context, File, Left, Page, Round, Stat
from parcelflow.plugin.helpers import Json, Why, is_under


class ScanFeeder(ScanSettings):
    """A file that is moved in keeps its old date, so dates cannot find it. Only a listing of its directory can."""

    def feed(self, context: Context, bookmark: Json, round_: Round | None) -> Iterator[Page]:
        storage = context.storage(self.at)
        root, progress = max(self.under, context.elements[self.at].lfn_prefix, key=len), ScanBookmark(**bookmark or {})
        if not storage.has_directory(root):
            problem = f"there is no directory {root} at {self.at}"
            has_had_files = any(is_under(input_.lfn, root) for inputs in context.inputs() for input_ in inputs)
            if not (self.watch or round_ or has_had_files):
                raise ConfigError(f"{problem}; correct `under`, or set `watch: true` to wait for it")
            is_pruned = context.elements[self.at].prune is not None and has_had_files
            left = [Left(Why.NO_FOLDER(name=root, se=self.at))] if self.watch and not is_pruned else []
            yield Page(last=not self.watch, notes=[problem] if self.watch else [], left=left)
            return
        yield from Walk(self, context, storage, round_, progress).pages(root)

    def finished(self, context: Context, stats: Mapping[str, Stat]) -> Collection[str]:
        walk = Walk(self, context, context.storage(self.at), None, left := ScanBookmark())
        markers = {lfn: stat for lfn, stat in stats.items() if self.vouches_for(lfn)}
        return walk.quiet(markers, left) | walk.finished({lfn: stats[lfn] for lfn in stats.keys() - markers}, left)

    def adoptable(self, context: Context, after: str) -> Iterator[tuple[str, list[File]]]:
        """A file that is only at the scanned element may still be written, so it is left to the scan."""
        for files in filter(None, context.catalogue.find(self.under, after=after)):
            yield files[-1].lfn, [file for file in files if file.good != [self.at] or len(file.replicas) > 1]
