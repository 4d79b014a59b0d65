"""A file that is changed in each way that people do."""

import os

from parcelflow.model import clock

LOG = "/exp/run/log"
VERSIONING = "{type: scan, at: BUFFER, min_age: 0s, watch: true, on_change: version}"
EXPIRING = VERSIONING.replace("}", ", keep_versions: 90d}")
CONTENTS = [b"first", b"first, second", b"FIRST, second", b"", b"moved in"]


def edit(world, content, lfn=LOG, se="BUFFER"):
    """Each edit has a date of its own, however coarse the host's clock is."""
    path = world.path(se, lfn)
    before = path.stat().st_mtime if path.exists() else 1e9
    if content == b"moved in":
        os.replace(world.path(se, world.write(se, f"{lfn}.new", content, modified=1e8)), path)
    else:
        world.write(se, lfn, content, modified=before + 10)


def fetched(world, moment=None, lfn=LOG):
    folder = world.folder / f"as-of-{clock.new_id().hex()}"
    world.cli("get", lfn, "--to", folder, *(["--as-of", moment.isoformat()] if moment else []))
    return (folder / lfn.rpartition("/")[2]).read_bytes()


def go_through(world, contents=CONTENTS, between=lambda: None):
    """Return a moment at which each content was the newest."""
    moments = []
    for content in contents:
        edit(world, content)
        assert world.run("t")["health"]["healthy"]
        between()
        moments.append(clock.now())
    return moments


def old_contents(world, se):
    return [
        path.read_bytes() for path in sorted((world.root(se) / ".parcelflow-versions").rglob("*")) if path.is_file()
    ]
