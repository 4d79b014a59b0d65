"""`approve`: a person's word that exactly what they were shown may go."""

from collections.abc import Mapping

from parcelflow.contracts.packer import Remember
from parcelflow.core.registration import register
from parcelflow.database import inputs, plugin_state, transformations
from parcelflow.database.tx import Tx
from parcelflow.model.clock import Id
from parcelflow.model.errors import UsageError
from parcelflow.model.units import counted
from parcelflow.runtime import Runtime
from parcelflow.runtime.context import RuntimeContext
from parcelflow.versions.expiry import approve_mass_change


def approve(runtime: Runtime, name: str, digest: str) -> str:
    """Approve what the digest stands for, and say what that was."""
    definition, digest = runtime.definition(name), digest.strip()
    transformation = register(runtime, name, definition)
    if versioning := definition.feeder.versioning:
        if not approve_mass_change(runtime, versioning.se, digest):
            raise UsageError(f"that is not the digest of what {name} waits for now; see `parcelflow status {name}`")
        done = f"approved the changes at {versioning.se}, so old versions expire again"
        runtime.db.write(transformations.log, transformation.id, done, runtime.author)
        return done

    if not transformation.may_work:
        raise UsageError(f"{name} is {transformation.status}, so it takes no approval")
    count = 0
    for some in definition.packer.take_approval(RuntimeContext(runtime, transformation), definition.feeder, digest):
        runtime.db.write(_store, transformation.id, some, digest, runtime.author)
        count += len(some)
    return f"approved {counted(count, 'file')}; its next run destroys them"


def _store(tx: Tx, tid: Id, approvals: Mapping[str, Remember], digest: str, author: str) -> None:
    transformations.lock(tx, tid)
    plugin_state.remember(tx, tid, {one.key: one.value for one in approvals.values()})
    inputs.wake(tx, tid, approvals)
    transformations.mark_work(tx, tid)
    message = f"approved {counted(len(approvals), 'file')} of {digest}, starting with {min(approvals)}"
    transformations.log(tx, tid, message, author)
