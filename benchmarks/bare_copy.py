"""The least that a safe copy can do: `bare_copy.py SOURCE TARGET...`. One read, the writes, reading back, one sync."""

import os
import sys
from contextlib import ExitStack
from functools import partial
from pathlib import Path

from zlib_ng import zlib_ng


def checksum(path, outputs=()):
    value = 1
    with path.open("rb", buffering=0) as file:
        for block in iter(partial(file.read, 1 << 20), b""):
            value = zlib_ng.adler32(block, value)
            for output in outputs:
                output.write(block)
    return value


source, *targets = map(Path, sys.argv[1:])
for original in source.rglob("*.raw"):
    copies = [target / original.relative_to(source) for target in targets]
    with ExitStack() as stack:
        for copy in copies:
            copy.parent.mkdir(parents=True, exist_ok=True)
        expected = checksum(original, [stack.enter_context(copy.open("wb", buffering=0)) for copy in copies])
    assert all(checksum(copy) == expected for copy in copies)
os.sync()
