"""The `scan` feeder: the files in a directory tree of one storage element."""

from collections.abc import Iterator

from parcelflow.feeders.scan.settings import ScanSettings
from parcelflow.feeders.scan.walk import ScanBookmark, Walk
from parcelflow.plugin import ConfigError, Context, Page, Round
from parcelflow.plugin.helpers import Json, is_under


class ScanFeeder(ScanSettings):
    """A file that is moved in keeps its old date, so dates cannot find it. Only a listing of its directory can."""

    def feed(self, context: Context, bookmark: Json, round_: Round | None) -> Iterator[Page]:
        storage = context.storage(self.at)
        root, progress = max(self.under, context.elements[self.at].lfn_prefix, key=len), ScanBookmark(**bookmark or {})
        if not storage.has_directory(root):
            problem = f"there is no directory {root} at {self.at}"
            pruned = (is_under(input_.lfn, root) for inputs in context.inputs() for input_ in inputs)
            if not (self.watch or round_ or any(pruned)):
                raise ConfigError(f"{problem}; correct `under`, or set `watch: true` to wait for it")
            yield Page(last=not self.watch, notes=[problem] if self.watch else [])
            return
        yield from Walk(self, context, storage, round_, progress).pages(root)
