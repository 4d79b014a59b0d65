"""An instrument's run with all that a restore has to bring back, and ways to look inside bundles."""

import os
import stat
import zipfile

from tests.world import content_of

RUN = "/exp/runs/7"
BUNDLE = {"below": "5 kB", "size": "1 MB", "max_wait": "0s"}
TREE = "{type: scan, at: BUFFER, min_age: 0s, tree: true}"
ARCHIVE = "{type: place, copy: [{to: TAPE}], free: {from: BUFFER}}"
ODD_NAMES = ["a b", "end ", " start", "100%", "%25", "back\\slash", "*", "é日本", "-", "q'\"", "#1+2", ".hidden", "a;b"]


def write_run(world, count=6):
    """Return the LFNs of its regular files."""
    lfns = world.fill(count, directory="runs/7/tiles", size=300)
    lfns += [world.write("BUFFER", f"{RUN}/empty.log", b""), world.write("BUFFER", f"{RUN}/private/key")]
    lfns.append(world.write("BUFFER", f"{RUN}/movie.tif", content_of("movie", 9000)))
    top = world.path("BUFFER", RUN)
    (top / "thumbnails/none").mkdir(parents=True)
    (top / "thumbnails/none").chmod(0o750)
    (top / "latest").symlink_to("tiles/0000.raw")
    (top / "outside").symlink_to(world.folder / "dags", target_is_directory=True)
    (top / "dangling").symlink_to("no/such")
    (top / "private/key").chmod(0o600)
    (top / "private").chmod(0o700)
    (top / "tiles/0001.raw").chmod(0o755)
    for number, path in enumerate(top.rglob("*")):
        os.utime(path, ns=(0, 1_600_000_000 * 10**9 + 1_234_567_891 * number), follow_symlinks=False)
    return lfns


def snapshot(top):
    """Each path's type, mode and bytes, and the modification time of all but the folders that hold something."""
    found = {}
    for folder, folders, files in os.walk(top):
        for path in (os.path.join(folder, name) for name in (*folders, *files)):
            info = os.lstat(path)
            if stat.S_ISLNK(info.st_mode):
                content = os.readlink(path)
            elif stat.S_ISDIR(info.st_mode):
                content = bool(os.listdir(path))
            else:
                with open(path, "rb") as file:
                    content = file.read()
            found[os.path.relpath(path, top)] = oct(info.st_mode), content, content is not True and info.st_mtime_ns
    return found


def bundles(world, se="TAPE"):
    return sorted(path for path in (world.root(se) / ".parcelflow-bundles").rglob("*") if path.is_file())


def members(world, se="TAPE"):
    """The LFNs in each bundle, each of which must be sound."""
    found = []
    for path in bundles(world, se):
        with zipfile.ZipFile(path) as archive:
            assert archive.testzip() is None
            *names, manifest = archive.namelist()
        assert manifest == "manifest-sha256.txt"
        found.append([f"/{name}" for name in names])
    return found


def spoil(world, lfn, se="TAPE", *, keep_date=True):
    """Change one byte of a member."""
    location = next(copy["location"] for copy in world.json("why", lfn)["replicas"] if copy["se"] == se)
    name, _, span = location.rpartition("#")
    before = world.path(se, name).stat()
    with world.path(se, name).open("r+b") as file:
        file.seek(int(span.partition("+")[0]))
        file.write(b"\xff")
    if keep_date:
        os.utime(world.path(se, name), ns=(before.st_atime_ns, before.st_mtime_ns))


def destroy(world, lfns, name="doom", code=0):
    feeder = world.listing(lfns, f"{name}.txt")
    world.define(name, feeder, f"{{type: destroy, expect: {len(lfns)}}}")
    digest = world.json("plan", name)["remarks"]["confirm"]
    world.define(name, feeder, f"{{type: destroy, expect: {len(lfns)}, confirm: {digest}}}")
    return world.run(name, code=code)
