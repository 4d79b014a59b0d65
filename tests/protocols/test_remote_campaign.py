"""A campaign from a directory to S3, WebDAV and XRootD, while each server is killed and restarted."""

import zlib

import psutil
import pytest

from parcelflow.protocols.primitives import BLOCK
from parcelflow.replicas.inspection import Inspection
from tests.world import content_of

pytestmark = [pytest.mark.services, pytest.mark.xdist_group("storage")]


def test_a_campaign_survives_each_server_being_killed(world, monkeypatch, s3, webdav, xrootd):
    servers = {"OBJECTS": s3, "DAV": webdav, "XROOT": xrootd}
    for se, server in servers.items():
        world.attach(se, server, monkeypatch, timeout="20s")
        listening = psutil.Process(server.server.process.pid).net_connections()
        assert {c.laddr.ip for c in listening if c.status == psutil.CONN_LISTEN} == {"127.0.0.1"}
    world.configure(backend={"retry_delay": "0.5s", "max_attempts": 3})
    world.cli("doctor")
    packer = "{type: place, copy: [{to: [OBJECTS, DAV, XROOT]}], free: {from: BUFFER}}"
    world.define("t", "{type: scan, at: BUFFER, min_age: 0s, watch: true}", packer)
    size, lfns, blocks = 20 * BLOCK, [], Inspection.blocks

    for se, server in servers.items():

        def kill_in_mid_file(*arguments, server=server):
            for number, block in enumerate(blocks(*arguments)):
                if number == 12:
                    server.server.process.kill()
                yield block

        monkeypatch.setattr(Inspection, "blocks", kill_in_mid_file)
        lfns += world.fill(1, directory=se, size=size)
        world.run("t", "--steps", "feed,pack,dispatch,transfer,poll", code=1)
        assert [(row["kind"], row["se"]) for row in world.json("alarms", code=1)] == [("transfer", se), ("outage", se)]
        assert "transfer alarm" in world.reason(lfns[-1], "t")["reason"]
        assert world.held("BUFFER") == lfns[-1:]

        monkeypatch.setattr(Inspection, "blocks", blocks)
        server.server.stop()
        server.server.start()
        assert world.run("t")["inputs"] == {"Processed": len(lfns)}
        assert (world.json("alarms"), world.reason(lfns[-1], "t")["errors"]) == ([], 0)

    with world.runtime() as runtime:
        for se in servers:
            storage = runtime.storages[se]
            assert [storage.checksum(lfn)[0] for lfn in lfns] == [zlib.adler32(content_of(lfn, size)) for lfn in lfns]
            assert [len(storage._list(storage._path(f"/exp/{name}"))) for name in servers] == [1, 1, 1]
    assert world.json("check", "--storage")["storage"] == []
