"""`approve`: a person's word that exactly what they were shown may go."""

from parcelflow.database import transformations
from parcelflow.model.errors import UsageError
from parcelflow.runtime import Runtime
from parcelflow.versions.expiry import approve_mass_change


def approve(runtime: Runtime, name: str, digest: str) -> str:
    """Approve what the digest stands for, and say what that was."""
    versioning = runtime.definition(name).feeder.versioning
    if not (versioning and approve_mass_change(runtime, versioning.se, digest)):
        raise UsageError(f"that is not the digest of what {name} waits for now; see `parcelflow status {name}`")
    done = f"approved the changes at {versioning.se}, so old versions expire again"
    runtime.db.write(transformations.log, runtime.transformation(name).id, done, runtime.author)
    return done
