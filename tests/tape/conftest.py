"""A project whose element TAPE has a tape system, through each driver."""

from dataclasses import dataclass
from urllib.parse import urlsplit

import pytest

from parcelflow.protocols.directory import Directory
from tests.servers.front import Answer, Front
from tests.servers.habits import Amazon, Cloud, DCacheTape, EosTape
from tests.servers.robot import Library
from tests.servers.tape_rest import TapeRest
from tests.world import World

DISTRIBUTE = "{type: place, copy: [{to: TAPE}], free: {from: BUFFER, keep: {in: TAPE}}}"


@dataclass
class Site:
    world: World
    library: Library
    root: str  # the path of TAPE's files, as the library names them

    def set(self, **settings):
        self.world.configure(TAPE={"tape": self.world.storage["TAPE"]["tape"] | settings})

    def write_out(self):
        """Put all that TAPE holds on tape, and empty its disk cache."""
        self.library.migrate(self.root)
        self.library.evict(self.root)

    def archive(self, count, **options):
        """Return files that are only on tape."""
        lfns = self.world.fill(count, **options)
        self.world.define("archive", packer=DISTRIBUTE)
        self.world.run("archive")
        self.write_out()
        assert self.world.run("archive")["status"] == "Completed"
        return lfns

    def stage(self, lfns, request="r", *options, name="stage", to="A"):
        self.world.define(name, "{type: requests}", f"{{type: place, copy: [{{to: {to}}}]}}")
        self.world.listing(lfns, "wanted.txt")
        self.world.cli("stage", name, "wanted.txt", "--id", request, *options)

    def calls(self, verb):
        """The LFNs of each such call."""
        ours = (paths for paths in self.library.calls(verb) if paths[0].startswith(self.root))
        return [[path.removeprefix(self.root) for path in paths] for paths in ours]

    def pending(self):
        return [path.removeprefix(self.root) for path in self.library.pending() if path.startswith(self.root)]

    def place(self, lfn):
        return next(copy["place"] for copy in self.world.json("why", lfn)["replicas"] if copy["se"] == "TAPE")


@pytest.fixture
def command(world, monkeypatch):
    library, read = Library.create(world.folder / "library"), Directory._read
    world.configure(TAPE={"tape": {"via": "command", "command": library.command, "poll": "0s"}})

    def watched(storage, path, *arguments):
        if library.place(path) in ("tape", "lost"):
            library.log("open", [path])
        return read(storage, path, *arguments)

    monkeypatch.setattr(Directory, "_read", watched)
    yield Site(world, library, str(world.root("TAPE")))
    assert library.calls("open") == []


@pytest.fixture
def xrootd_prepare(world, monkeypatch, xrootd_with_tape):
    server, library = xrootd_with_tape
    url = world.attach("TAPE", server, monkeypatch, tape={"via": "xrootd", "poll": "0.5s"})
    yield (site := Site(world, library, urlsplit(url).path[1:]))
    library.forget_recalls()
    assert site.calls("open") == []


@pytest.fixture
def rest(world, monkeypatch, webdav):
    library = Library.create(world.folder / "library", webdav.folder)
    with Front(webdav.port, api := TapeRest(library)).running() as front:
        url = world.attach("TAPE", webdav.through(front), monkeypatch, tape={"via": "tape-rest", "poll": "0s"})
        site = Site(world, library, urlsplit(url).path)
        site.api = api
        yield site
    assert library.calls("open") == []


def _behind_a_door(world, monkeypatch, server, api):
    server.habits.api = api(library := Library.create(world.folder / "library", server.folder))
    url = world.attach("TAPE", server, monkeypatch, tape={"via": "tape-rest", "poll": "0s"})
    site = Site(world, library, urlsplit(url).path)
    site.api = server.habits.api
    yield site
    assert library.calls("open") == []


@pytest.fixture
def dcache_tape(world, monkeypatch, dcache):
    yield from _behind_a_door(world, monkeypatch, dcache, DCacheTape)


@pytest.fixture
def eos_tape(world, monkeypatch, eos):
    yield from _behind_a_door(world, monkeypatch, eos, EosTape)


@pytest.fixture
def amazon_tape(world, monkeypatch, moto):
    with Amazon(moto).running() as server:
        url = world.attach("TAPE", server, monkeypatch, tape={"via": "s3", "poll": "0s"})
        yield Site(world, server.habits, urlsplit(url).path)


class Glacier(Cloud):
    """Plain moto. Its restores end at once, so a front says that they are under way."""

    _is_restoring = True

    def finish_recalls(self):
        self._is_restoring = False

    def _meddle(self, _request, pass_on):
        answer = Answer(507) if self._is_down else pass_on()
        if self._is_restoring and "x-amz-restore" in answer.headers:
            answer.headers["x-amz-restore"] = 'ongoing-request="true"'
        return answer


@pytest.fixture
def glacier(world, monkeypatch, moto):
    with Front(moto.port).running() as front:
        tape = {"via": "s3", "storage_class": "DEEP_ARCHIVE", "poll": "0s"}
        url = world.attach("TAPE", moto.through(front), monkeypatch, tape=tape)
        yield Site(world, Glacier(front), urlsplit(url).path)
