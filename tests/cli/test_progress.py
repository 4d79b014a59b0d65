"""A long command shows that it is getting on."""

import re
import time

from parcelflow.cli import common
from parcelflow.service.running import cycle
from tests.world import COPY


def test_a_piped_run_logs_whole_lines_beside_its_summary(world, monkeypatch):
    close = cycle._AFTER_FEEDING["close"]
    monkeypatch.setitem(cycle._AFTER_FEEDING, "close", lambda *arguments: (time.sleep(0.5), close(*arguments))[1])
    monkeypatch.setattr(common, "PIPED_SECONDS", 0.05)
    world.fill(3)
    world.define("t", packer=COPY)
    result = world.cli("run", "t")
    assert re.search(r"^working for \d+s, 3 entries read, 3 files finished$", result.err, re.MULTILINE)
    assert "\r" not in result.err
    assert "working" not in result.out
