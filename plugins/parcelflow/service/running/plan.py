"""What a run would do, worked out by the real feeder and packer with nothing written."""

from collections import Counter, defaultdict
from collections.abc import Collection, Iterator, Mapping
from contextlib import closing
from dataclasses import dataclass, field, replace
from datetime import datetime
from itertools import chain

from parcelflow.config.definition import Definition
from parcelflow.contracts.packer import Batch, Reject, Space
from parcelflow.core.registration import is_unedited, with_new_feeder
from parcelflow.core.steps import batches
from parcelflow.core.steps.decisions import Decisions, ask, wait_for_recalls
from parcelflow.database import counters, inputs, transformations
from parcelflow.database.counters import FRESH
from parcelflow.database.seen import Seen
from parcelflow.model import clock
from parcelflow.model.batching import batched
from parcelflow.model.descriptors import Json
from parcelflow.model.errors import StorageError, UnavailableError
from parcelflow.model.files import File, Sighting
from parcelflow.model.reason_codes import Why, with_name
from parcelflow.model.reasons import NO_REASON, Reason
from parcelflow.model.records import Amount, Delta, Input, Transformation
from parcelflow.model.statuses import WORKING, InputStatus
from parcelflow.model.tape import goes_into_bundle
from parcelflow.model.units import counted, show_size
from parcelflow.receipts.versions import described_keys
from parcelflow.replicas import places
from parcelflow.runtime import Runtime
from parcelflow.runtime.context import RuntimeContext
from parcelflow.service.campaigns import status
from parcelflow.versions import steps as versions
from parcelflow.versions.expiry import Expiry

_MAY_NEVER_END = {why.name for why in (Why.BELOW_MARK, Why.KEEP, Why.KEEP_IN, Why.KEEP_SITES, Why.POLICY_NEEDS)}


@dataclass
class HeldBack:
    cause: str
    example: str
    detail: str
    remedy: str
    files: int = 0


@dataclass
class Plan:
    name: str
    storage: dict[str, Delta] = field(default_factory=dict)
    freed_later: dict[str, Amount] = field(default_factory=dict)  # once the copies are made, and the waits are over
    inputs: Counter[str] = field(default_factory=Counter)
    waiting: dict[str, HeldBack] = field(default_factory=dict)  # by the key of their reason
    refused: dict[str, HeldBack] = field(default_factory=dict)
    routes: Counter[str] = field(default_factory=Counter)
    feeder: Counter[str] = field(default_factory=Counter)
    notes: list[str] = field(default_factory=list)
    remarks: Mapping[str, Json] = field(default_factory=dict)

    def lines(self) -> list[str]:
        """Return the notes and the packer's remarks."""
        remarks = (value if isinstance(value, list) else [f"{key}: {value}"] for key, value in self.remarks.items())
        return [*self.notes, *map(str, chain.from_iterable(remarks))]

    def as_json(self) -> dict[str, Json]:
        return vars(self) | {
            "storage": [{"se": se, **delta._asdict()} for se, delta in self.storage.items()],
            "freed_later": [{"se": se, **amount._asdict()} for se, amount in sorted(self.freed_later.items())],
            "routes": [{"route": route, "files": files} for route, files in self.routes.most_common()],
            "waiting": [*map(vars, self.waiting.values())],
            "refused": [*map(vars, self.refused.values())],
        }


def plan(runtime: Runtime, name: str) -> Plan:
    definition = runtime.definition(name)
    runtime.storages.require_distinct()
    transformation = runtime.db.read(transformations.find, name) or transformations.not_yet_run(
        name, definition.hash, ()
    )
    if transformation.definition != definition.hash and not is_unedited(
        runtime, transformation.definition, definition, "feeder"
    ):
        transformation = with_new_feeder(transformation)
    result = Plan(name)
    if transformation.status not in WORKING:
        result.notes.append(f"{name} is {transformation.status}, so a run would do nothing")
        return result
    simulation = _Simulation(runtime, _Overlay(runtime, transformation), definition, result)
    result.remarks = definition.packer.remarks(simulation.context, definition.feeder)
    try:
        for some in batched(simulation.pool()):
            simulation.pack(some)
            runtime.progress("files planned", len(some))
    except StorageError as error:
        raise UnavailableError(f"cannot plan: {error}; {error.reason.remedy}") from None
    if simulation.rewritten:
        result.notes.append(
            f"{counted(simulation.rewritten, 'rewritten file')} may become new versions, and be copied too"
        )
    for se, (files, size) in sorted(simulation.members.items()):
        result.notes.append(f"{counted(files, 'file')} ({show_size(size)}) would go into bundles at {se}")
    result.notes += status.rivals_of(runtime, name)
    frees = result.freed_later or any(delta.files_freed for delta in result.storage.values())
    for se, element in runtime.installation.storage.items():
        if frees and not element.url:
            result.notes.append(f"{se} has no url, so its copies cannot be looked at before a removal relies on them")
        if element.tape and not element.tape_system and (frees or se in result.storage):
            result.notes.append(str(Why.TAPE_ON_TRUST(se=se)))
    return result


def _is_rewritten(sighting: Sighting) -> bool:
    return bool(sighting.listed and sighting.stat and sighting.listed.modified != sighting.stat.modified)


class _Overlay(RuntimeContext):
    """The store, as it would be after the batches planned so far."""

    def __init__(self, runtime: Runtime, transformation: Transformation) -> None:
        super().__init__(runtime, transformation)
        self._identities = replace(runtime.identities, writes=False)
        self.state: dict[str, Json] = {}
        self.planned: dict[str, Delta] = {}

    def recall(self, keys: Collection[str], of: str | None = None) -> dict[str, Json]:
        own = {key: self.state[key] for key in keys if key in self.state and of is None}
        return super().recall(keys, of) | own

    def added_since(self, moment: datetime) -> dict[str, Amount]:
        added = defaultdict(Amount, super().added_since(moment))
        for se, delta in self.planned.items():
            added[se] = added[se].plus(delta.files_added, delta.bytes_added)
        return added


@dataclass
class _Simulation:
    runtime: Runtime
    context: _Overlay
    definition: Definition
    result: Plan
    rewritten: int = 0
    members: dict[str, Amount] = field(default_factory=lambda: defaultdict(Amount))
    repacked: dict[str, Amount] = field(default_factory=lambda: defaultdict(Amount))

    def pool(self) -> Iterator[tuple[Input, Sighting | None]]:
        """Yield the inputs that wait now, and then those that a feed would add."""
        read, transformation = self.runtime.db.read, self.context.transformation
        for lane in (*read(counters.census, transformation.id).waiting, FRESH):
            last = None
            while page := read(inputs.head, transformation.id, lane, after=last):
                dropped = {input_.id for input_ in batches.deselected(self.context, self.definition.feeder, page)}
                yield from ((input_, None) for input_ in page if input_.id not in dropped)
                last = page[-1]
        if transformation.feeder.on:
            yield from self._unfed()

    def _unfed(self) -> Iterator[tuple[Input, Sighting | None]]:
        feeder, transformation, now = self.definition.feeder, self.context.transformation, self.context.now
        described = {*self.runtime.db.read(described_keys, transformation.id), *feeder.descriptor}
        with closing(Seen()) as seen:
            for page in feeder.feed(self.context, transformation.bookmark, None):
                self.result.feeder.update(page.counts)
                self.result.notes += [*page.notes, *map(str, page.missed)]
                self.rewritten += len({s.lfn for s in page.sightings if s.versioned and _is_rewritten(s)})
                sightings = {sighting.lfn: sighting for sighting in page.sightings}
                offered = versions.with_old_versions(
                    self.context, self.definition.packer, feeder.admit(page.candidates)
                )
                new = self.runtime.db.read(inputs.unknown, transformation.id, offered, described)
                for digest, c in new.items():
                    if seen.add(digest.hex()):
                        status = InputStatus.PROBLEMATIC if c.problem else InputStatus.UNASSIGNED
                        reason = c.problem or NO_REASON
                        input_ = Input(
                            clock.new_id(),
                            c.lfn,
                            c.size,
                            c.descriptor,
                            status,
                            0,
                            reason,
                            c.appeared,
                            now,
                            now,
                            c.checksum,
                        )
                        yield input_, sightings.get(c.lfn)

    def pack(self, some: list[tuple[Input, Sighting | None]]) -> None:
        listed = self._with_sightings(self.context.catalogue.files({i.lfn for i, _ in some}), [s for _, s in some if s])
        waiting = [input_ for input_, _ in some if input_.status is InputStatus.UNASSIGNED]
        files = places.for_packing(self.context, waiting, listed)
        usable, rejections = batches.screen(self.runtime, self.definition.feeder, waiting, files)
        changed = versions.await_new_versions(self.definition.packer, usable, files)
        expired, usable = versions.expired_and_others(usable)
        apart = {input_.id for delay in changed for input_ in delay.inputs}
        usable = [input_ for input_ in usable if input_.id not in apart]
        batch = self._as_planned(batches.gather(self.runtime, self.context, usable, files))
        decisions = ask(self.definition.packer, batch)
        wait_for_recalls(decisions, self.context, files)
        decisions.add([*rejections, *changed])
        decisions.add(Expiry(self.runtime, self.context, self.definition).pack(expired, files) if expired else ())
        decisions.add(Reject([i], i.reason) for i, _ in some if i.status is InputStatus.PROBLEMATIC)
        for input_ in usable:
            for se in input_.reason.ses:
                self.repacked[se] = self.repacked[se].plus(-1, -input_.size)
        self._note(decisions)
        self._note_later_removals(decisions, files)
        self._note_members(decisions, files)

    def _with_sightings(self, files: dict[str, File], sightings: list[Sighting]) -> dict[str, File]:
        for sighting in sightings:
            if stat := sighting.stat:
                known = files.get(sighting.lfn) or File.first_seen(sighting.lfn, stat)
                files[sighting.lfn] = known.after(sighting, self.context.now)
        return files

    def _as_planned(self, batch: Batch) -> Batch:
        planned = self.context.planned

        def space(se: str) -> Space:
            real = batch.space(se)
            more = planned.get(se, Delta())
            return replace(real, in_flight=real.in_flight + more.bytes_added, leaving=real.leaving + more.bytes_freed)

        waiting = {se: batch.waiting.get(se, Amount()).plus(*self.repacked[se]) for se in self.context.elements}
        done = {
            se: Delta.total([batch.done.get(se, Delta()), planned.get(se, Delta())]) for se in self.context.elements
        }
        return replace(batch, done=done, waiting=waiting, space=space, flush=True, planning=True)

    def _note(self, decisions: Decisions) -> None:
        result, planned = self.result, self.context.planned
        self.context.state |= decisions.state
        for parcel in decisions.parcels:
            result.inputs["to move in part" if parcel.partial else "to move" if parcel.request else "in place"] += len(
                parcel.inputs
            )
            result.routes.update({parcel.route: len({input_.lfn for input_ in parcel.inputs})} if parcel.route else {})
            for se, delta in parcel.deltas.items():
                planned[se] = Delta.total([planned.get(se, Delta()), delta])
        result.storage = dict(sorted(planned.items()))
        for delay in decisions.delays:
            self._hold_back("waiting", result.waiting, delay.inputs, delay.reason)
            for se in delay.reason.ses:
                self.repacked[se] = self.repacked[se].plus(len(delay.inputs), sum(i.size for i in delay.inputs))
        for rejection in decisions.rejections:
            self._hold_back("refused", result.refused, rejection.inputs, rejection.reason)

    def _note_members(self, decisions: Decisions, files: Mapping[str, File]) -> None:
        for parcel in decisions.parcels:
            for se in (se for se, delta in parcel.deltas.items() if delta.files_added):
                for file in (files[lfn] for lfn in parcel.lfns if lfn in files):
                    if se not in file.good and goes_into_bundle(file, se, self.context.elements):
                        self.members[se] = self.members[se].plus(1, file.size)

    def _note_later_removals(self, decisions: Decisions, files: Mapping[str, File]) -> None:
        """Add up the copies that go once nothing is in the way. With a choice of copies, nobody knows yet which."""
        later, ses = self.result.freed_later, [*self.definition.packer.frees_from()]
        delayed = (delay.inputs for delay in decisions.delays if delay.reason.code not in _MAY_NEVER_END)
        unfinished = chain(*delayed, *(parcel.inputs for parcel in decisions.parcels if parcel.partial))
        for lfn in {input_.lfn for input_ in unfinished} & files.keys() if len(ses) == 1 else ():
            if ses[0] in files[lfn].good:
                later[ses[0]] = later.get(ses[0], Amount()).plus(1, files[lfn].size)

    def _hold_back(self, fate: str, causes: dict[str, HeldBack], some: Collection[Input], reason: Reason) -> None:
        remedy = with_name(reason.remedy, self.result.name)
        for input_ in some:
            causes.setdefault(reason.key, HeldBack(reason.cause, input_.lfn, reason.detail, remedy)).files += 1
            self.result.inputs[fate] += 1
