"""The arguments of `place`."""

from collections.abc import Collection, Iterable, Mapping
from datetime import datetime, timedelta
from functools import cached_property
from typing import Annotated, Literal, Self

from pydantic import AfterValidator, BeforeValidator, Field, ValidationInfo, field_validator, model_validator

from parcelflow.plugin import SE, Duration, Element, File, SEs, Size
from parcelflow.plugin.helpers import (
    MAX_PARCEL_FILES,
    Count,
    Listed,
    Moment,
    Name,
    Percentage,
    Settings,
    Text,
    distinct_ones,
    expand,
    mistake,
    parse_size,
    scope_of,
    unknown,
)


def _expand_known(names: Iterable[str], info: ValidationInfo) -> tuple[str, ...]:
    groups = scope_of(info).groups
    return tuple(dict.fromkeys(se for name in names for se in groups.get(name, [name])))


def _per_se(value: object, info: ValidationInfo) -> dict[str, int]:
    if not isinstance(value, dict):
        return {EVERY: parse_size(value)}
    return {
        se: parse_size(size)
        for name, size in value.items()
        for se in ([EVERY] if name == EVERY else expand([name], scope_of(info)))
    }


EVERY = "*"
PerSE = Annotated[dict[str, int], BeforeValidator(_per_se)]
"""One size for every storage element, or a size for each that is named."""

Places = Annotated[tuple[Text, ...], Listed, Field(min_length=1), AfterValidator(_expand_known)]
"""Storage elements, or the names of earlier goals."""


def limit_at(limit: Mapping[str, int], se: str) -> int | None:
    return limit.get(se, limit.get(EVERY))


def _require_sites(ses: Iterable[str], info: ValidationInfo) -> None:
    """Refuse a site that is spelt in two ways, too. Two copies there would count as copies at two sites."""
    spellings: dict[str, str] = {}
    for se in ses:
        if not (site := scope_of(info).elements[se].site):
            raise mistake(["distinct"], f"{se} has no `site` in the installation file; give it one")
        if (other := spellings.setdefault("".join(filter(str.isalnum, site.casefold())), site)) != site:
            raise mistake(["distinct"], f"the installation file has the sites {other} and {site}; spell them alike")


class Pick(Settings):
    """With none of `share`, `same_site_as` and `follow`, the most free space wins."""

    free_space: Literal[True] | None = None
    share: Annotated[dict[SE, Annotated[float, Field(ge=0, strict=True)]], Field(min_length=1)] | None = None
    by: Literal["files", "bytes"] | None = None
    since: Moment | None = None
    same_site_as: Places | None = None
    follow: Text | None = None
    overflow: SEs | None = None

    @model_validator(mode="before")
    @classmethod
    def _bare_word(cls, value: object) -> object:
        if isinstance(value, str) and value != "free_space":
            raise ValueError("write free_space, or keys and values such as {share: {DISK-A: 70, DISK-B: 30}}")
        return {value: True} if isinstance(value, str) else value

    @model_validator(mode="after")
    def _one_rule(self, info: ValidationInfo) -> Self:
        rules = [key for key in ("free_space", "share", "same_site_as", "follow") if getattr(self, key)]
        if len(rules) > 1:
            raise mistake([rules[1]], f"choose either {rules[0]} or {rules[1]}")
        for key in ("by", "since"):
            if getattr(self, key) and not self.share:
                raise mistake([key], "this key belongs with `share`")
        if self.share and not any(self.share.values()):
            raise mistake(["share"], "give at least one storage element a share above 0")
        if self.follow:
            known = scope_of(info).transformations
            if "." not in self.follow:
                raise mistake(["follow"], "write it like raw_distribution.disk: a transformation, then its goal")
            if known is not None and self.followed[0] not in known:
                raise mistake(["follow"], unknown("transformation", self.followed[0], known))
        return self

    @property
    def followed(self) -> tuple[str, str]:
        transformation, _, goal = (self.follow or "").rpartition(".")
        return transformation, goal


class Goal(Settings):
    name: Annotated[Name, Field(pattern=r"^[^.]+$")] | None = None
    to: SEs
    copies: Count | None = None
    pick: Pick | None = None
    from_: Places | None = Field(None, alias="from")
    replace: SEs | None = None
    distinct: Literal["site"] | None = None
    for_: Annotated[Duration, Field(gt=timedelta(0))] | None = Field(None, alias="for")

    @model_validator(mode="after")
    def _possible(self, info: ValidationInfo) -> Self:
        if self.distinct:
            _require_sites([*self.to, *(self.rule.overflow or ())], info)
            if not (self.copies or self.replace):
                raise mistake(["distinct"], "say how many copies, each at another site, with `copies`")
        if self.copies and self.replace:
            raise mistake(["copies"], "`replace` sets the number of copies; remove one of the two")
        for se in self.rule.share or ():
            if se not in self.to:
                raise mistake(["pick", "share", se], f"{se} is not among `to`; add it there, or drop its share")
        return self

    @property
    def rule(self) -> Pick:
        return self.pick or _FREE_SPACE

    @property
    def key(self) -> str:
        """The key that the goal's choices are stored under. A name lets them outlive an edit of `to`."""
        return self.name or ",".join(self.to)

    def pool(self, freed: Iterable[str]) -> list[str]:
        """Return the SEs at which a copy meets this goal, overflow aside. `free` waits for a goal that lapses."""
        leaving = {*(() if self.for_ else freed), *(self.replace or ())}
        return [se for se in self.to if se not in leaving]

    def has_lapsed(self, file: File, now: datetime) -> bool:
        return self.for_ is not None and now - file.created >= self.for_

    def wanted(self, freed: Iterable[str]) -> int:
        return self.copies or (1 if self.pick else len(self.pool(freed)))

    def has_a_choice(self, freed: Collection[str]) -> bool:
        return len({*self.pool(freed), *(self.rule.overflow or ())}) > self.wanted(freed)


class Keep(Settings):
    copies: Count = 1
    in_: SEs | None = Field(None, alias="in")
    distinct: Literal["site"] | None = None

    def met_by(self, ses: Iterable[str], elements: Mapping[str, Element]) -> int:
        return len(distinct_ones((se for se in ses if self.in_ is None or se in self.in_), self.distinct, elements))

    @model_validator(mode="after")
    def _possible(self, info: ValidationInfo) -> Self:
        if self.distinct:
            _require_sites(self.in_ or scope_of(info).elements, info)
        if self.in_ and self.copies > (most := self.met_by(self.in_, scope_of(info).elements)):
            raise mistake(
                ["copies"], f"{', '.join(self.in_)} can hold only {most}" + " at distinct sites" * bool(self.distinct)
            )
        return self


class Free(Settings):
    from_: SEs = Field(alias="from")
    keep: Annotated[tuple[Keep, ...], Listed] = ()
    above: Percentage | None = None
    down_to: Percentage | None = None

    @model_validator(mode="after")
    def _usable_marks(self, info: ValidationInfo) -> Self:
        if self.above is None and self.down_to is None:
            return self
        if self.above is None or self.down_to is None:
            raise mistake(["down_to" if self.above is None else "above"], "`above` and `down_to` go together")
        if self.down_to >= self.above:
            raise mistake(["down_to"], "this must be less than `above`")
        if len(self.from_) > 1:
            raise mistake(["from"], "watermarks are for one storage element; give each its own transformation")
        element = scope_of(info).elements[self.from_[0]]
        if element.capacity is None and "://" in (element.url or "://").removeprefix("file://"):
            raise mistake(["above"], f"{self.from_[0]} does not say how full it is; give it a `capacity`")
        return self

    @model_validator(mode="after")
    def _possible(self) -> Self:
        for index, keep in enumerate(self.keep):
            if len(self.from_) == 1 and keep.in_ and keep.copies > len(set(keep.in_) - set(self.from_)):
                raise mistake(["keep", index], f"this can never hold once {self.from_[0]} is freed")
        return self


class Limits(Settings):
    in_flight: PerSE = {}
    total: PerSE = {}
    remove_at_most: int | str | None = None

    @field_validator("remove_at_most", mode="before")
    @classmethod
    def _replicas_or_size(cls, value: object) -> int | str:
        size = parse_size(value)
        return size if str(value).strip().isdigit() else f"{size} B"


class ParcelSize(Settings):
    files: Annotated[Count, Field(le=MAX_PARCEL_FILES)] = 100
    size: Annotated[Size, Field(gt=0)] | None = None
    max_wait: Duration = timedelta(0)


class WaitFor(Settings):
    processed_by: Annotated[tuple[Text, ...], Listed] = ()
    replica_at: SEs | None = None
    grace: Duration = timedelta(0)
    _consumers: frozenset[str] = frozenset()

    @model_validator(mode="after")
    def _known(self, info: ValidationInfo) -> Self:
        scope = scope_of(info)
        self._consumers = frozenset(scope.consumers)
        for name in self.processed_by:
            if scope.transformations is not None and name not in (*scope.transformations, *scope.consumers):
                known = [*scope.transformations, *scope.consumers]
                raise mistake(["processed_by"], unknown("transformation or consumer", name, known))
        return self

    @property
    def consumers(self) -> list[str]:
        return [name for name in self.processed_by if name in self._consumers]

    @property
    def transformations(self) -> list[str]:
        return [name for name in self.processed_by if name not in self._consumers]


class Rules(Settings):
    group_by: Text | None = None
    copy_: Annotated[tuple[Goal, ...], Listed] = Field((), alias="copy")
    free: Free | None = None
    wait_for: WaitFor | None = None
    limits: Limits = Limits()
    parcel: ParcelSize = ParcelSize()

    @property
    def freed(self) -> tuple[str, ...]:
        return self.free.from_ if self.free else ()

    def goals_for(self, file: File, now: datetime) -> list[Goal]:
        return [goal for goal in self.copy_ if not goal.has_lapsed(file, now)]

    @cached_property
    def destinations(self) -> frozenset[str]:
        return frozenset(se for goal in self.copy_ for se in (*goal.pool(self.freed), *(goal.rule.overflow or ())))

    @model_validator(mode="after")
    def _coherent(self, info: ValidationInfo) -> Self:
        if not (self.copy_ or self.free):
            raise ValueError("there is nothing to do; add `copy`, `free` or both")
        if self.group_by and self.free and self.free.above is not None:
            raise mistake(["group_by"], "watermarks free the oldest copies first, whatever their group; remove the key")
        for index in range(len(self.copy_)):
            for location, problem in self._problems(index, info):
                raise mistake(["copy", index, *location], problem)
        return self

    def _problems(self, index: int, info: ValidationInfo) -> Iterable[tuple[list[str], str]]:
        goal, scope = self.copy_[index], scope_of(info)
        earlier = {other.name: other for other in self.copy_[:index] if other.name}
        pool = goal.pool(self.freed)
        if goal.name in (*earlier, *scope.elements, *scope.groups):
            yield ["name"], "another goal, a storage element or a group has this name; rename it"
        if goal.key in [other.key for other in self.copy_[:index]]:
            yield ["to"], "an earlier goal has the same destinations; merge the two, or give each a `name`"
        if not pool:
            yield ["to"], "every destination is also freed or replaced, and such a copy never meets a goal"
        usable = [se for se in pool if not goal.rule.share or goal.rule.share.get(se)]
        if goal.wanted(self.freed) > (most := len(distinct_ones(usable, goal.distinct, scope.elements))):
            yield ["copies"], f"only {most} of the {'sites' if goal.distinct else 'destinations'} can take a copy"
        if goal.rule.follow and not self.group_by:
            yield ["pick", "follow"], "choices are followed group by group; add `group_by`"
        yield from self._problems_of_places(goal, earlier, info)

    def _problems_of_places(
        self, goal: Goal, earlier: Mapping[str, Goal], info: ValidationInfo
    ) -> Iterable[tuple[list[str], str]]:
        scope, pool = scope_of(info), goal.pool(self.freed)
        for location, places in ((["from"], goal.from_), (["pick", "same_site_as"], goal.rule.same_site_as)):
            for place in places or ():
                if place not in earlier and place not in scope.elements:
                    yield (location, unknown("storage element or earlier goal", place, [*earlier, *scope.elements]))
                elif place in earlier and (earlier[place].for_ or timedelta.max) < (goal.for_ or timedelta.max):
                    yield location, f"the goal {place} lapses before this one; name its storage elements instead"
        for place in goal.rule.same_site_as or ():
            for se in (*(earlier[place].to if place in earlier else [place]), *pool):
                if not scope.elements[se].site:
                    yield (["pick", "same_site_as"], f"{se} has no `site` in the installation file; give it one")


_FREE_SPACE = Pick.model_construct(free_space=True)
