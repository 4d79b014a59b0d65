"""The `destroy` packer: the only way to zero copies. It takes a confirmed list, or what a person has approved."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from contextlib import closing
from datetime import timedelta
from typing import Annotated, ClassVar, NamedTuple

import xxhash
from pydantic import Field

from parcelflow.packers.destroy import approval
from parcelflow.packers.obstacles import Obstacle, closed, refuse
from parcelflow.plugin import (
    Batch,
    ConfigError,
    Context,
    DataParcel,
    Delay,
    Delta,
    Feeder,
    File,
    Input,
    Packer,
    Pause,
    Proposal,
    Reject,
    Remember,
    Round,
    UsageError,
    remove_file,
    request_of,
)
from parcelflow.plugin.helpers import (
    MAX_PARCEL_FILES,
    VERSION_OF,
    Count,
    Json,
    Seen,
    Settings,
    Text,
    Why,
    batched,
    counted,
)

_CHECKED = "destroy:checked"


class Tally(NamedTuple):
    files: int
    digest: str


class _ParcelSize(Settings):
    files: Annotated[Count, Field(le=MAX_PARCEL_FILES)] = 100


class Destroy(Packer):
    overrides_policies: ClassVar[bool] = True

    expect: Annotated[int, Field(strict=True, ge=0)] | None = None
    confirm: Text | None = None
    parcel: _ParcelSize = _ParcelSize()

    def check_feeder(self, feeder: Feeder) -> None:
        if not (feeder.closed or feeder.is_query):
            raise ValueError(
                f"destroy needs a closed list, which the {feeder.type} feeder is not; use a list, or a catalogue query"
            )
        if feeder.is_query and (self.expect is not None or self.confirm):
            raise ValueError(
                "`expect` and `confirm` need a closed list; without them, a query's files go once they are approved"
            )
        if self.confirm and self.expect is None:
            raise ValueError("`confirm` goes with `expect`, the number of files")

    def approve(self, context: Context, feeder: Feeder, round_: Round | None) -> None:
        if round_:
            raise UsageError("destroy takes no rounds or backfills: a file may have been made again since")
        if self.expect is not None and (problem := self._mismatch(_listed(context, feeder))):
            raise ConfigError(f"{context.transformation.name}: {problem}; nothing was fed")

    def approve_packing(self, context: Context, feeder: Feeder) -> None:
        """Check the list again, because it may have been corrected while its files were waiting or in quarantine."""
        if self.expect is not None and (problem := self._mismatch(_listed(context, feeder))):
            raise ConfigError(f"{context.transformation.name}: {problem}; nothing more is packed")

    def remarks(self, context: Context, feeder: Feeder) -> Mapping[str, Json]:
        if self.expect is None:
            return approval.remarks(context, feeder)
        tally = _listed(context, feeder)
        old = sum(
            len(versions)
            for lfns in batched(_lfns(context, feeder))
            for versions in context.catalogue.old_versions(lfns).values()
        )
        remarks = {"expect": tally.files, "confirm": tally.digest}
        return remarks | (
            {"versions": [f"this also takes {counted(old, 'old version')} of these files"]} if old else {}
        )

    def take_approval(self, context: Context, feeder: Feeder, digest: str) -> Iterable[Mapping[str, Remember]]:
        if self.expect is not None:
            raise UsageError("with `expect`, the digest goes into `confirm`; take both keys out to use `approve`")
        return approval.take(context, feeder, digest)

    def pack(self, batch: Batch) -> Iterator[Proposal]:
        context = batch.context
        tally = [self.expect, self.confirm, str(context.transformation.fed_at)]  # an edited feeder feeds again
        if self.expect is not None and not batch.planning and context.recall([_CHECKED]).get(_CHECKED) != tally:
            if batch.feeder_on:
                yield Delay(batch.inputs, Why.LIST_BEING_FED())
                return
            # The list may have been edited while it was fed, so what was fed is checked as well.
            if problem := self._mismatch(
                _tally(i.lfn for inputs in context.inputs() for i in inputs if VERSION_OF not in i.descriptor)
            ):
                yield Delay(batch.inputs, Why.NOT_CONFIRMED(problem=problem))
                yield Pause(Why.NOT_CONFIRMED(problem=problem))
                return
            yield Remember(_CHECKED, tally)
        yield from self._parcels(batch)

    def _parcels(self, batch: Batch) -> Iterator[Proposal]:
        by_lfn: dict[str, list[Input]] = defaultdict(list)
        alike: dict[tuple[str, ...], list[File]] = defaultdict(list)
        for input_ in batch.inputs:
            by_lfn[input_.lfn].append(input_)
        holds, unknown = batch.context.holds(by_lfn), batch.context.recall([*map(_unknown_key, by_lfn)])
        approved = approval.approved(batch.context, by_lfn) if self.expect is None and not batch.planning else by_lfn
        for lfn, inputs in by_lfn.items():
            if lfn not in batch.files:
                yield Remember(_unknown_key(lfn), True)
                yield Reject(inputs, Why.UNCATALOGUED())
            elif lfn not in approved:
                yield Delay(inputs, Why.NOT_APPROVED())
            elif obstacle := _obstacle(
                batch.context,
                batch.files[lfn],
                holds,
                is_as_confirmed=self.expect is None
                or _is_as_fed(batch.files[lfn], inputs[0], _unknown_key(lfn) in unknown),
            ):
                yield obstacle.decide(inputs)
            else:
                alike[tuple(sorted(batch.files[lfn].replicas))].append(batch.files[lfn])
        for ses, files in alike.items():
            for some in batched(files, self.parcel.files):
                freed = Delta(files_freed=len(some), bytes_freed=sum(file.size for file in some))
                inputs = [input_ for file in some for input_ in by_lfn[file.lfn]]
                yield DataParcel(inputs, request_of(remove_file(some, ses)), dict.fromkeys(ses, freed))

    def _mismatch(self, tally: Tally) -> str | None:
        if tally.files != self.expect:
            return f"the list has {tally.files:,} files, but `expect` says {self.expect:,}"
        if not self.confirm:
            return "`confirm` is missing; check what `parcelflow plan` shows, and copy the digest from there"
        if tally.digest != self.confirm:
            return "the list is not the one that `confirm` was given for; check it again with `parcelflow plan`"
        return None


def _unknown_key(lfn: str) -> str:
    """Return the key which remembers that the catalogue did not know the file."""
    return f"destroy:unknown:{lfn}"


def _is_as_fed(file: File, input_: Input, was_unknown: bool) -> bool:
    """Say whether nothing shows that this is another file than the one that had the name when it was fed.

    One that a person has had to register first, and then retry, has only its dates to show that.
    """
    found = [replica for replica in file.replicas.values() if replica.found]
    if was_unknown:
        return all(replica.modified and replica.modified <= input_.fed for replica in found)
    # An id keeps its time to the millisecond.
    fed = input_.fed + timedelta(milliseconds=1)
    return file.created == input_.appeared and all(replica.registered and replica.registered < fed for replica in found)


def _obstacle(
    context: Context, file: File, holds: Mapping[tuple[str, str], str], *, is_as_confirmed: bool
) -> Obstacle | None:
    if file.conflicting:
        return refuse(Why.CONFLICT(), *sorted(file.conflicting))
    if not is_as_confirmed:
        return refuse(Why.NOT_AS_CONFIRMED())
    for se in file.replicas:
        if se not in context.elements:
            return refuse(Why.UNDECLARED(se=se))
        if request := holds.get((file.lfn, se)):
            return Obstacle(Why.HELD(se=se, request=request))
        if obstacle := closed(context, se, "remove"):
            return obstacle
    return None


def _listed(context: Context, feeder: Feeder) -> Tally:
    return _tally(_lfns(context, feeder))


def _lfns(context: Context, feeder: Feeder) -> Iterator[str]:
    return (c.lfn for page in feeder.feed(context, None, None) for c in feeder.admit(page.candidates))


def _tally(lfns: Iterable[str]) -> Tally:
    """Count and sum the LFNs' hashes, so that the order, repeats and the way the list was saved make no difference."""
    count = total = 0
    with closing(Seen()) as seen:
        for lfn in filter(seen.add, lfns):
            count, total = count + 1, total + xxhash.xxh3_64_intdigest(lfn.encode())
    return Tally(count, f"list-{total % 2**64:016x}")  # the prefix keeps YAML from reading a number
