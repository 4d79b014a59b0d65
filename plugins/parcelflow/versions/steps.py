"""What versions add to the steps `feed` and `pack`."""

from collections.abc import Mapping, Sequence

from parcelflow.config.definition import Definition
from parcelflow.contracts.context import Context
from parcelflow.contracts.feeder import Candidate
from parcelflow.contracts.packer import Delay, Packer
from parcelflow.model.clock import Timer
from parcelflow.model.descriptors import EXPIRED, RESERVED_KEYS, STAGING_REQUEST, VERSION_OF, without
from parcelflow.model.errors import StorageError
from parcelflow.model.files import Copy, File
from parcelflow.model.reason_codes import Why
from parcelflow.model.reasons import Reason
from parcelflow.model.records import Input, Transformation
from parcelflow.model.results import StepResult
from parcelflow.replicas import store
from parcelflow.runtime import Runtime
from parcelflow.runtime.context import RuntimeContext
from parcelflow.versions.expiry import Expiry, mass_change
from parcelflow.versions.taking import Taker, ask_about_the_rest


def feed(
    runtime: Runtime, transformation: Transformation, definition: Definition, timer: Timer
) -> tuple[StepResult, list[Reason]]:
    """Take on the new versions, and feed the old ones that are due to go. Return that, and what needs a person."""
    ask_about_the_rest(runtime)
    if not (versioning := definition.feeder.versioning):
        return StepResult(), []
    expiry = Expiry(runtime, RuntimeContext(runtime, transformation), definition)
    expiry.note_superseded(timer)  # first, since the newest versions may be about to become old themselves
    try:
        result, troubles = Taker(runtime, transformation, definition, versioning.se).run(timer)
    except StorageError as error:
        result, troubles = StepResult(), [error.reason]
    if reason := mass_change(runtime, versioning.se):
        return result, [*troubles, reason]
    return result + (StepResult() if versioning.keep is None else expiry.feed(versioning.keep, timer)), troubles


def with_old_versions(context: Context, packer: Packer, candidates: Sequence[Candidate]) -> Sequence[Candidate]:
    """Add the old versions of the files that are to be destroyed."""
    if not packer.overrides_policies:
        return candidates
    old = context.catalogue.old_versions([candidate.lfn for candidate in candidates if not candidate.problem])
    files = context.catalogue.files([version.name for some in old.values() for version in some])
    further = [Candidate(file.lfn, file.size, file.created, {VERSION_OF: True}) for file in files.values()]
    return [*candidates, *further]


def unfed_old_versions(context: Context, candidates: Sequence[Candidate]) -> list[Candidate]:
    """Return those of the files' old versions that have no input, as after a rebuild of the catalogue."""
    descriptors = {candidate.lfn: candidate.descriptor for candidate in candidates if not candidate.problem}
    names = {one.name: lfn for lfn, some in context.catalogue.old_versions(descriptors).items() for one in some}
    files = context.catalogue.files(names.keys() - context.inputs_for(names).keys()) if names else {}
    return [
        Candidate(name, file.size, file.created, without(descriptors[names[name]], RESERVED_KEYS))
        for name, file in files.items()
    ]


def await_new_versions(packer: Packer, some: Sequence[Input], files: Mapping[str, File]) -> list[Delay]:
    """Return delays for the inputs whose files have changed. Staging goes on with the version that it was made for."""
    delays = []
    for input_ in some:
        if (file := files.get(input_.lfn)) and (changed := file.changed):
            can_be_staged = file.good and not {*changed}.intersection(packer.copies_to())
            if not (STAGING_REQUEST in input_.descriptor and can_be_staged):
                delays.append(Delay([input_], Why.NEW_VERSION(se=changed[0])))
    return delays


def expired_and_others(some: Sequence[Input]) -> tuple[list[Input], list[Input]]:
    """Tell the inputs that are there to remove an old version from those that are the packer's."""
    return [one for one in some if EXPIRED in one.descriptor], [one for one in some if EXPIRED not in one.descriptor]


def held_names(runtime: Runtime, context: Context, files: Mapping[str, File]) -> dict[Copy, Reason]:
    """Say why new versions cannot go where a job may be reading an old one under the same name."""
    if not any(file.first_created for file in files.values()):
        return {}
    old = runtime.db.read(store.with_own_names, files.values())
    holds = context.holds({version.lfn for version in old.values()})
    requests = {(lfn, se): holds.get((version.lfn, se)) for (lfn, se), version in old.items()}
    return {(lfn, se): Why.VERSION_HELD(se=se, request=request) for (lfn, se), request in requests.items() if request}
