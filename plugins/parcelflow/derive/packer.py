"""The `derive` packer."""

import math
import uuid
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from functools import cache

from parcelflow.derive import routes
from parcelflow.derive.planner import Node
from parcelflow.derive.settings import Rules
from parcelflow.packers.obstacles import Obstacle, obstacle_of, readable, refuse
from parcelflow.packers.place.budget import Budget
from parcelflow.packers.place.settings import Limits, limit_at
from parcelflow.plugin import (
    Batch,
    Context,
    DataParcel,
    Delta,
    Feeder,
    File,
    Input,
    Packer,
    Proposal,
    Reason,
    Remember,
    Sighting,
    StorageError,
    Target,
    request_of,
)
from parcelflow.plugin.helpers import (
    DELIVERED_AGAIN,
    MAX_PARCEL_FILES,
    REWRITTEN,
    ROUND,
    Derivation,
    Json,
    Product,
    Why,
    batched,
    canonical,
    is_under,
    lfn_problem,
    make,
    scratch_directory,
)

OPERATION = "Derive"

Wanted = tuple[tuple[str, tuple[str, ...]], ...]
"""Each sink that a file is missing from, and where."""


class Derive(Packer, Rules):
    def pack(self, batch: Batch) -> Iterator[Proposal]:
        return _Packing(self, batch).proposals()

    def remarks(self, context: Context, feeder: Feeder) -> Mapping[str, Json]:
        from parcelflow.derive.preview import preview  # deferred: parsing a DAG need not import Arrow

        return preview(self, context, feeder)

    def audit(self, context: Context, inputs: Sequence[Input]) -> Iterator[str]:
        return (str(reason) for _, reason in self.unmet_goals(context, inputs))

    def sources_of(self, lfn: str) -> list[str]:
        return [lfn, *(lfn.removeprefix(sink.under) for sink in self.sinks.values() if is_under(lfn, sink.under))]

    def unmet_goals(self, context: Context, inputs: Sequence[Input]) -> Iterator[tuple[str, Reason]]:
        wanted = {sink.under + input_.lfn: (input_.lfn, sink.to) for input_ in inputs for sink in self.sinks.values()}
        files = context.catalogue.files(wanted)
        for lfn, (source, ses) in wanted.items():
            if missing := set(ses).difference(files[lfn].good if lfn in files else ()):
                yield source, Why.TOO_FEW_COPIES(lfn=lfn, have=len(ses) - len(missing), wanted=len(ses), ses=ses)

    def copies_to(self) -> set[str]:
        return {se for sink in self.sinks.values() for se in sink.to}

    def target(self, se: str) -> Target:
        return Target(limit_at(self.limits.in_flight, se), limit_at(self.limits.total, se), is_fixed=True)


class _Packing:
    def __init__(self, rules: Rules, batch: Batch) -> None:
        self._rules, self._batch, self._context = rules, batch, batch.context
        self._budget = Budget(Limits.model_construct(**dict(rules.limits)), batch)
        self._masks: dict[str, list[Input]] = defaultdict(list)
        for input_ in batch.inputs:
            self._masks[input_.lfn].append(input_)
        names = [sink.under + lfn for lfn in self._masks for sink in rules.sinks.values()]
        self._derived = batch.context.catalogue.files(names)
        self._queries = batch.context.recall([_key(lfn) for lfn in self._derived])
        self._sightings: list[Sighting] = []
        self._tree = cache(self._work_out_tree)

    def proposals(self) -> Iterator[Proposal]:
        alike: dict[tuple[str, Wanted], list[File]] = defaultdict(list)
        for lfn, inputs in self._masks.items():
            try:
                if not (file := self._batch.files.get(lfn)):
                    if all(ROUND in input_.descriptor for input_ in inputs):  # it has been destroyed since
                        yield DataParcel(inputs)
                        continue
                    raise refuse(Why.UNCATALOGUED())
                if file.conflicting:
                    raise refuse(Why.CONFLICT(), *sorted(file.conflicting))
                wanted = self._wanted(lfn, look=any(ROUND in input_.descriptor for input_ in inputs))
                source = self._source(file) if wanted else ""
                if wanted:
                    self._reserve(file, source, wanted)
                alike[source, wanted].append(file)
            except Obstacle as obstacle:
                yield obstacle.decide(inputs)
        yield from self._sightings
        for (source, wanted), files in alike.items():
            most = min(self._rules.parcel.files, MAX_PARCEL_FILES // (1 + 2 * len(wanted)))
            for some in batched(files, most if wanted else MAX_PARCEL_FILES):
                inputs = [input_ for file in some for input_ in self._masks[file.lfn]]
                yield self._parcel(inputs, some, source, wanted) if wanted else DataParcel(inputs)
            for sink in (self._rules.sinks[name] for name, _ in wanted):
                yield from (Remember(_key(sink.under + file.lfn), sink.digest) for file in files)

    def _wanted(self, source: str, *, look: bool) -> Wanted:
        wanted = []
        for name, sink in sorted(self._rules.sinks.items()):
            lfn = sink.under + source
            if is_under(source, sink.under):
                raise refuse(Why.DERIVED_FROM_DERIVED(under=sink.under))
            if problem := lfn_problem(lfn):
                raise refuse(Why.DERIVED_UNNAMED(problem=problem))
            good = self._derived[lfn].good if lfn in self._derived else []
            if good and self._queries.get(_key(lfn)) != sink.digest:
                raise refuse(Why.DERIVED_NAME_TAKEN(sink=name, lfn=lfn))
            if good and self._is_newer(source, than=self._derived[lfn]):
                raise refuse(Why.DERIVED_STALE(sink=name, lfn=lfn))
            if missing := tuple(se for se in sink.to if se not in good or (look and self._is_lost(lfn, se))):
                wanted.append((name, missing))
        return tuple(wanted)

    def _is_newer(self, lfn: str, than: File) -> bool:
        """Say whether the file was rewritten or delivered again, and all its copies have come since `than` was made."""
        if all(input_.descriptor.keys().isdisjoint((REWRITTEN, DELIVERED_AGAIN)) for input_ in self._masks[lfn]):
            return False
        file = self._batch.files[lfn]
        return all((file.replicas[se].registered or file.created) > than.created for se in file.good)

    def _is_lost(self, lfn: str, se: str) -> bool:
        try:
            stat = self._context.look(se, [lfn])[lfn]
        except StorageError as error:
            raise obstacle_of(error) from None
        self._sightings.append(sighting := Sighting(lfn, se, stat))
        return se not in self._derived[lfn].after(sighting, self._context.now).good

    def _source(self, file: File) -> str:
        if not (holders := [se for se in self._rules.from_ if se in file.good]):
            raise refuse(Why.NO_COPY_TO_READ(ses=self._rules.from_))
        return min(readable(self._context, file, holders, self._masks[file.lfn]), key=holders.index)

    def _work_out_tree(self, source: str, wanted: Wanted) -> Node:
        sinks = {name: self._rules.sinks[name].model_copy(update={"to": ses}) for name, ses in wanted}
        return routes.tree(self._context, source, sinks)

    def _estimates(self, file: File, source: str, wanted: Wanted) -> dict[str, Delta]:
        """Estimate the deltas. An intermediate holds no more than the sinks that it serves, and is freed again."""
        sizes = {name: math.ceil(self._rules.sinks[name].estimate * file.size) for name, _ in wanted}
        deltas = defaultdict(list)
        for name, ses in wanted:
            for se in ses:
                deltas[se].append(Delta(1, sizes[name]))
        for node in list(self._tree(source, wanted).walk())[1:]:
            size = sum(sizes[name] for name in node.serves)
            deltas[node.se].append(Delta(1, size, 1, size))
        return {se: Delta.total(some) for se, some in deltas.items()}

    def _reserve(self, file: File, source: str, wanted: Wanted) -> None:
        estimates = self._estimates(file, source, wanted)
        for name, ses in wanted:
            for se in ses:
                self._budget.check(self._rules.sinks[name].under + file.lfn, estimates[se].bytes_added, [se], 0)
        for se, delta in estimates.items():
            self._budget.spend(delta.bytes_added, [se], 0)

    def _parcel(self, inputs: Sequence[Input], files: Sequence[File], source: str, wanted: Wanted) -> DataParcel:
        root, places, sinks, nonce = self._tree(source, wanted), dict(wanted), self._rules.sinks, uuid.uuid4().hex
        queries = {name: sinks[name].query for name in places}

        def intermediate(node: Node, number: int) -> str:
            return f"{scratch_directory(self._context.elements[node.se].lfn_prefix)}/{nonce}-{number}-{node.se}"

        operations, touches = [], list[str]()
        for node in root.walk():
            arguments, derivations = canonical({"sinks": queries, "tree": root, "at": node.se}), []
            for number, file in enumerate(files):
                products = [Product(sinks[name].under + file.lfn, places[name]) for name in node.sinks]
                products += [Product(intermediate(child, number), (child.se,)) for child in node.children]
                derivations.append(
                    Derivation(file.lfn if node is root else intermediate(node, number), tuple(products))
                )
                touches += [product.lfn for product in products]
            operations.append(make(OPERATION, node.se, arguments, files, derivations))

        estimates = [self._estimates(file, source, wanted) for file in files]
        deltas = {se: Delta.total(estimate[se] for estimate in estimates) for se in estimates[0]}
        route = "; ".join(f"{op['SourceSE']} -> {op['TargetSE'].replace(',', ', ')}" for op in operations)
        return DataParcel(inputs, request_of(*operations), deltas, touches, route=route)


def _key(lfn: str) -> str:
    """Return the key under which the digest of the query that makes this file is remembered."""
    return f"derive:{lfn}"
