"""A tape library in a folder, which does nothing until a test tells it to.

It is also a program, with the standard library alone: `robot.py HOME VERB` for the `command` driver, and
`robot.py HOME xrootd ...` for XRootD's `oss.rsscmd`, `oss.stagecmd` and `ofs.preplib`.
"""

import json
import os
import shutil
import stat
import sys
from pathlib import Path


class Library:
    """Files are named by their paths at the server, and lie below `disk`.

    An offline file is a stub of zeros, as under an HSM. Behind XRootD it is absent, and the server asks us about it.
    """

    def __init__(self, home):
        self.home = Path(home)
        settings = json.loads((self.home / "settings").read_text())
        self.disk, self.has_stubs = Path(settings["disk"]), settings["stubs"]

    @classmethod
    def create(cls, home, disk="/", stubs=True):
        home.mkdir(exist_ok=True)
        (home / "settings").write_text(json.dumps({"disk": str(disk), "stubs": stubs}))
        (home / "calls").touch()
        shutil.copy(__file__, home / "robot.py")
        return cls(home)

    @property
    def command(self):
        return [os.path.realpath(sys.executable), "-IS", str(self.home / "robot.py"), str(self.home)]

    # What the site does

    def migrate(self, directory):
        for path in self._files(self.disk, directory):
            if self._on_disk(path).stat().st_size and not self._has("tape", path):
                shutil.copy2(self._on_disk(path), self._note("tape", path))

    def evict(self, directory):
        for path in self._files(self.home / "tape", directory):
            self._evict(path)

    def finish_recalls(self):
        for path in self.pending():
            if self._has("offline", path):
                shutil.copy2(self._at("tape", path), self._on_disk(path))
                self._at("offline", path).unlink()
            self._at("requests", path).unlink()

    def fail_recalls(self):
        for path in self.pending():
            self._note("failed", path)
        self.forget_recalls()

    def forget_recalls(self):
        for path in self.pending():
            self._at("requests", path).unlink()
            self._note("forgotten", path)

    def lose(self, path):
        self._evict(path)
        self._note("lost", path).write_text(str(self._on_disk(path).stat().st_ino))
        for kind in ("tape", "offline"):
            self._at(kind, path).unlink()

    def go_down(self):
        (self.home / "down").touch()

    def come_up(self):
        (self.home / "down").unlink()

    def pending(self):
        return self._files(self.home / "requests", "/")

    def calls(self, verb):
        """The paths of each such call."""
        every = map(json.loads, (self.home / "calls").read_text().splitlines())
        return [paths for name, paths in every if name == verb]

    # What it is asked

    def log(self, verb, paths):
        if (self.home / "down").exists():
            raise ConnectionError("the robot is being serviced")
        with (self.home / "calls").open("a") as file:
            file.write(json.dumps([verb, list(paths)]) + "\n")

    def place(self, path):
        exists = self._on_disk(path).exists()
        if (
            exists
            and self._has("lost", path)
            and self._at("lost", path).read_text() == str(self._on_disk(path).stat().st_ino)
        ):
            return "lost"
        if self._has("offline", path) and (exists or not self.has_stubs):
            return "tape"
        return exists and ("disk+tape" if self._has("tape", path) else "disk")

    def recall_state(self, path):
        return next((kind for kind in ("requests", "failed", "forgotten") if self._has(kind, path)), None)

    def recall(self, paths):
        for path in paths:
            self._note("requests", path)
            for kind in ("failed", "forgotten"):
                self._at(kind, path).unlink(missing_ok=True)

    def cancel(self, paths):
        for path in paths:
            self._at("requests", path).unlink(missing_ok=True)

    def release(self, paths):
        for path in paths:
            self._evict(path)

    def _evict(self, path):
        if self.place(path) == "disk+tape":
            self._note("offline", path)
            before = self._on_disk(path).stat()
            if not self.has_stubs:
                return self._on_disk(path).unlink()
            self._on_disk(path).write_bytes(bytes(before.st_size))
            os.utime(self._on_disk(path), ns=(before.st_atime_ns, before.st_mtime_ns))

    def _on_disk(self, path):
        return self.disk / str(path).lstrip("/")

    def _at(self, kind, path):
        return self.home / kind / str(path).lstrip("/")

    def _has(self, kind, path):
        return self._at(kind, path).is_file()

    def _note(self, kind, path):
        (note := self._at(kind, path)).parent.mkdir(parents=True, exist_ok=True)
        note.touch()
        for folder in note.parents[: len(note.relative_to(self.home).parents) - 1]:
            if folder.stat().st_uid == os.geteuid():
                folder.chmod(0o777)  # XRootD runs as another user
        return note

    @staticmethod
    def _files(top, directory):
        every = (top / str(directory).lstrip("/")).rglob("*")
        return sorted(f"/{path.relative_to(top)}" for path in every if path.is_file())


def _serve_command(library, verb):
    paths = sys.stdin.buffer.read().decode().split("\n")[:-1]
    library.log(verb, paths)
    if verb == "recall":
        return library.recall(paths)
    if verb == "release":
        library.cancel(paths)
        return library.release(paths)
    for path in paths:
        place, recall = library.place(path), library.recall_state(path)
        word = recall if place == "tape" and recall in ("failed", "forgotten") else place
        if word:
            sys.stdout.buffer.write((f"{word}\t{path}" + "\tthe tape is stuck" * (word == "failed") + "\n").encode())


def _serve_namespace(library, verb, path, *more):
    """The first line of each answer is an errno."""
    on_tape = library._at("tape", path)
    if verb == "statx" and on_tape.is_file():
        info = on_tape.stat()
        times = map(int, (info.st_atime, info.st_ctime, info.st_mtime))
        return print("0\n-", stat.filemode(info.st_mode)[1:], 1, 0, 0, *times, info.st_size, 4096, 1)
    if verb == "dlist" and library._on_disk(path).is_dir():
        names = {entry.name for top in (library._on_disk(path), on_tape) for entry in top.glob("*")}
        return print(0, *sorted(names), sep="\n")
    if verb == "rm" and on_tape.is_file():
        on_tape.unlink()
        return print(0)
    if verb == "mv" and on_tape.is_file():
        on_tape.rename(library._note("tape", more[0]))
        return print(0)
    print(0 if verb in ("create", "mkdir") or (verb == "exists" and on_tape.exists()) else 2)


def _serve_prepare(library, ticket, verb, *paths):
    library.log({"stage": "recall", "query": "state", "evict": "release"}.get(verb, verb), paths)
    if verb != "query":
        return {"stage": library.recall, "cancel": library.cancel, "evict": library.release}[verb](paths)
    responses = []
    for path in paths:
        place, recall = library.place(path) or "", library.recall_state(path)
        flags = {"path_exists": bool(place), "on_tape": "tape" in place, "online": "disk" in place}
        flags |= dict.fromkeys(("requested", "has_reqid"), recall == "requests")
        responses.append({"path": path, **flags, "error_text": "the tape is stuck" * (recall == "failed")})
    print(json.dumps({"request_id": ticket, "responses": responses}, indent=0))  # the server breaks long lines


def main(home, *arguments):
    library = Library(home)
    match arguments:
        case ["xrootd", "rss", *rest]:
            _serve_namespace(library, *rest)
        case ["xrootd", "open", path, *_]:
            library.log("open", [path])
            sys.exit(1)
        case ["xrootd", *rest]:
            _serve_prepare(library, *rest[rest.index("--") + 1 :])
        case [verb]:
            _serve_command(library, verb)


if __name__ == "__main__":
    try:
        main(*sys.argv[1:])
    except ConnectionError as error:
        sys.exit(str(error))
