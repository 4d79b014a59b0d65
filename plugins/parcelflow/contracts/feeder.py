"""The feeder's contract."""

import fnmatch
import re
from abc import abstractmethod
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from functools import cached_property
from typing import Annotated, ClassVar, NamedTuple, Self

import regex
from pydantic import BeforeValidator, ValidationInfo, field_validator, model_validator

from parcelflow.contracts.context import Context
from parcelflow.contracts.settings import Plugin, scope_of
from parcelflow.model.descriptors import (
    DELIVERED_AGAIN,
    MAX_DESCRIPTOR_BYTES,
    RESERVED_KEYS,
    Descriptor,
    Json,
    canonical,
    without,
)
from parcelflow.model.errors import ConfigError, UsageError
from parcelflow.model.files import File, Sighting, Stat
from parcelflow.model.lfn import is_shown, lfn_problem, quoted, split_version
from parcelflow.model.reason_codes import Why
from parcelflow.model.reasons import Reason
from parcelflow.model.records import Input, Round
from parcelflow.model.settings import Listed, Size, Text, mistake
from parcelflow.model.statuses import INPUT_MOVES, InputStatus
from parcelflow.model.tags import parse_tags

_SLOWEST_MATCH = 0.5
"""In seconds. Patterns are matched by the `regex` package because `re` cannot be given a limit."""


class Candidate(NamedTuple):
    """A proposed input. Offering one again changes nothing."""

    lfn: str
    size: int
    appeared: datetime
    descriptor: Descriptor = {}
    problem: Reason | None = None  # quarantines it on arrival
    checksum: int | None = None  # the adler32 that the file must have
    sha256: str | None = None  # likewise, in lower-case hexadecimal
    md5: str | None = None

    def applied_to(self, input_: Input) -> Input:
        """Return a retried input as the feeder now describes it. It stays in the round or request that it was in."""
        reserved = {key: value for key, value in input_.descriptor.items() if key in RESERVED_KEYS}
        return input_._replace(
            descriptor={**self.descriptor, **reserved},
            checksum=self.checksum,
            sha256=self.sha256,
            md5=self.md5,
            refused=bool(self.problem),
        )


class Left(NamedTuple):
    """Something that a pass has seen, and could not feed. After `stuck_after` of quiet, it needs a person."""

    reason: Reason
    quiet_since: datetime | None = None  # by default, since it was first left
    goes_by_itself: bool = False  # it is only a matter of time, so it never needs a person


@dataclass(frozen=True, slots=True)
class Page:
    """Up to a few thousand candidates, committed together with the bookmark that follows them."""

    candidates: Sequence[Candidate] = ()
    bookmark: Json = None
    last: bool = False  # there will never be more
    sightings: Sequence[Sighting] = ()
    remember: Mapping[str, Json] = field(default_factory=dict)
    counts: Mapping[str, int] = field(default_factory=dict)  # summed into the step's report
    notes: Sequence[str] = ()  # logged
    missed: Sequence[Reason] = ()  # what this pass could not see; each raises an alarm until a pass can
    left: Sequence[Left] = ()


class Versioning(NamedTuple):
    """A feeder takes the files that are rewritten at `se` as new versions."""

    se: str
    keep: timedelta | None  # an old version, once a newer one has met its goals. None: for ever


class Feeder(Plugin):
    include: Annotated[tuple[Text, ...], Listed] = ("*",)
    exclude: Annotated[tuple[Text, ...], Listed] = ()
    descriptor: dict[str, Text] = {}
    tags: Annotated[dict[str, str], BeforeValidator(parse_tags)] | None = None
    min_size: Size | None = None
    max_size: Size | None = None

    repeatable: ClassVar[bool] = True
    """Whether starting again without a bookmark offers the same files. Rounds need that."""
    describes: ClassVar[bool] = True
    """Whether its candidates may have descriptor keys other than those in `descriptor`."""
    is_query: ClassVar[bool] = False
    """Whether it only asks the catalogue, so that its files can be read in advance."""

    takes_requests: ClassVar[bool] = False
    """Whether it feeds what `parcelflow stage` records."""

    makes_checks: ClassVar[bool] = True
    """Whether it gives candidates a problem, a checksum or a descriptor. If so, a retry has it offer them again."""

    @abstractmethod
    def feed(self, context: Context, bookmark: Json, round_: Round | None) -> Iterator[Page]:
        """Yield what there is after `bookmark`, which is None at first. Any page may be the last one read."""

    def adoptable(self, context: Context, after: str) -> Iterator[tuple[str, list[File]]]:
        """Yield batches of the catalogued files beyond `after` that would have been its own, each with its last LFN."""
        raise UsageError(f"the {self.type} feeder has no folder to adopt files from; check again instead")

    @property
    def closed(self) -> bool:
        """Whether its files are a fixed list that can be read in advance."""
        return False

    @property
    def quiet_period(self) -> timedelta:
        """Return how long a file that changes after it was fed must be left alone before it counts as complete."""
        return timedelta(0)

    @property
    def directory(self) -> str:
        """Return a directory that all its files are under."""
        return "/"

    @property
    def watches(self) -> Collection[str]:
        """Return the storage elements at which a file that arrives again is fed again."""
        return ()

    @property
    def versioning(self) -> Versioning | None:
        return None

    @property
    def is_selective(self) -> bool:
        """Whether a file that it has fed may cease to be one of its own. If so, it has `selected`."""
        return False

    def selected(self, context: Context, lfns: Collection[str]) -> Collection[str]:
        """Return those of its files that are still its own. The others' waiting inputs are forgotten."""
        return lfns

    def basis(self, context: Context) -> Json:
        """Return what `selected` depends on besides each file's own entry and tags."""
        return None

    def offer_old_versions(self) -> None:
        """Be told that the packer frees copies. If the feeder selects by copies, it should offer old versions too."""

    def finished(self, context: Context, stats: Mapping[str, Stat]) -> Collection[str]:
        """Return those of the rewritten files, which look like that, that may become new versions now."""
        return stats

    def vouches_for(self, lfn: str) -> str | None:
        """If the file is a marker, return the LFN, or the folder with its last slash, that it has to follow."""
        return None

    @field_validator("descriptor")
    @classmethod
    def _usable_patterns(cls, descriptor: dict[str, str]) -> dict[str, str]:
        for key, pattern in descriptor.items():
            if key in RESERVED_KEYS:
                raise ValueError(f"the key {key!r} is reserved; choose another")
            try:
                groups = regex.compile(pattern).groups
            except regex.error as error:
                raise ValueError(f"{key}: not a regular expression: {error}") from None
            if groups > 1:
                raise ValueError(f"{key}: capture one group only; write the others as (?:...)")
        return descriptor

    @field_validator("tags")
    @classmethod
    def _can_be_kept(cls, tags: dict[str, str], info: ValidationInfo) -> dict[str, str]:
        if not scope_of(info).keeps_tags:
            raise ValueError(f"the {scope_of(info).backend} backend has its own catalogue; set metadata there")
        return tags

    @model_validator(mode="after")
    def _possible_sizes(self) -> Self:
        if self.max_size is not None and (self.min_size or 0) > self.max_size:
            raise mistake(["max_size"], "this is less than `min_size`, so no file would be taken")
        return self

    def wants_size(self, size: int) -> bool:
        return (self.min_size or 0) <= size and (self.max_size is None or size <= self.max_size)

    def wants(self, lfn: str) -> bool:
        (include, exclude), lfn = self._globs, split_version(lfn)[0]
        return bool(include.match(lfn)) and not exclude.match(lfn)

    def excludes_all_in(self, directory: str) -> bool:
        return bool(self._globs[1].match(f"{directory}/"))

    def admit(self, candidates: Sequence[Candidate]) -> list[Candidate]:
        """Return the wanted candidates, with their descriptors filled in and the unusable ones marked."""
        return [self._describe(c) for c in candidates if self.wants(c.lfn) and (self.wants_size(c.size) or c.problem)]

    def admit_again(self, input_: Input, described: Collection[str]) -> Candidate:
        """Put a retried input through `admit` again. `described` are the keys that patterns have ever filled."""
        own = without(input_.descriptor, described)
        candidate = Candidate(input_.lfn, input_.size, input_.appeared, own, None, *input_.checksums)
        if is_shown(input_.lfn):  # it is refused when it is packed
            return candidate
        return next(iter(self.admit([candidate])), candidate._replace(problem=Why.NOW_EXCLUDED()))

    def _describe(self, candidate: Candidate) -> Candidate:
        if problem := lfn_problem(candidate.lfn):
            reason = candidate.problem or problem
            return candidate._replace(lfn=quoted(candidate.lfn), descriptor={}, problem=reason)
        descriptor, trouble = dict(candidate.descriptor), candidate.problem
        for key, pattern in self._patterns.items():
            if (text := _extract(key, pattern, split_version(candidate.lfn)[0])) is not None:
                descriptor[key] = text
            else:
                trouble = trouble or Why.NO_MATCH(key=key, pattern=pattern.pattern)
        if descriptor and len(canonical(descriptor)) > MAX_DESCRIPTOR_BYTES:
            descriptor, trouble = {}, Why.LONG_DESCRIPTOR(limit=MAX_DESCRIPTOR_BYTES)
        return candidate._replace(descriptor=descriptor, problem=trouble) if descriptor or trouble else candidate

    @cached_property
    def _patterns(self) -> "dict[str, regex.Pattern[str]]":
        return {key: regex.compile(pattern) for key, pattern in self.descriptor.items()}

    @cached_property
    def _globs(self) -> tuple[re.Pattern[str], re.Pattern[str]]:
        return _any_glob(self.include), _any_glob(self.exclude)


def catalogued(context: Context, lfns: Sequence[str], descriptor: Descriptor) -> list[Candidate]:
    """Make candidates with the catalogue's sizes and dates. The packer reports the files that the catalogue lacks."""
    files = context.catalogue.files(lfns)
    return [
        Candidate(lfn, file.size, file.created, descriptor)
        if (file := files.get(lfn))
        else Candidate(lfn, 0, context.now, descriptor)
        for lfn in lfns
    ]


def earliest(since: datetime | None, round_: Round | None) -> datetime | None:
    """Return the earliest date to feed: the round's, if it has dates, or else the feeder's `since`."""
    return round_.since if round_ and (round_.since or round_.until) else since


def delivered_again(candidate: Candidate, arrived: datetime, inputs: Sequence[Input]) -> Candidate | None:
    """Return a new candidate for a file that arrived after the transformation had finished with that name.

    A skipped file that has only been registered again stays skipped.
    """
    skipped = {(i.size, i.appeared) for i in inputs if i.status is InputStatus.NOT_PROCESSED}
    if (candidate.size, candidate.appeared) in skipped:
        return None
    if inputs and all(INPUT_MOVES.is_final(i.status) and i.since < arrived for i in inputs):
        return candidate._replace(descriptor={DELIVERED_AGAIN: arrived.isoformat()})
    return None


def _extract(key: str, pattern: "regex.Pattern[str]", lfn: str) -> str | None:
    try:
        match = pattern.search(lfn, timeout=_SLOWEST_MATCH)
    except TimeoutError:
        raise ConfigError(
            f"feeder.descriptor.{key}: the pattern {pattern.pattern} takes too long on {lfn}; "
            "simplify it, and avoid a repeat inside a repeat, such as (a+)+"
        ) from None
    return match[pattern.groups] if match else None


def _any_glob(globs: Sequence[str]) -> re.Pattern[str]:
    """Compile the globs into one pattern. One with a slash matches the whole LFN, and one without the file name."""
    at_name = r"(?s:.*/)?(?=[^/]*\Z)"
    patterns = [("" if "/" in glob else at_name) + fnmatch.translate(glob) for glob in globs]
    return re.compile("|".join(patterns) or "(?!)")
