"""The least that a copy can do under our safety rules, in one process: `bare_copy.py SOURCE TARGET...`.

It looks at a file before and after reading it, takes both checksums, writes under another name, reads that back, gives
it the permissions and the date, names it without replacing anything, syncs, and enters it in a table. It has no
inputs, parcels, leases or receipts. A SOURCE that is an http:// address is a WebDAV folder of folders.
"""

import hashlib
import os
import sqlite3
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from urllib.parse import urljoin
from xml.etree import ElementTree

import urllib3
from zlib_ng import zlib_ng

BLOCK, PIECE, AT_ONCE = 1 << 20, 8 << 20, 128
http = urllib3.PoolManager(maxsize=AT_ONCE)


def read(path):
    descriptor = os.open(path, os.O_RDONLY)
    yield from iter(partial(os.read, descriptor, BLOCK), b"")
    os.close(descriptor)


def store(name, blocks, targets, is_unchanged):
    paths, adler32, sha256 = [target + name for target in targets], 1, hashlib.sha256()
    drafts = [os.open(f"{path}.draft", os.O_WRONLY | os.O_CREAT, 0o600) for path in paths]
    for block in blocks:
        adler32 = zlib_ng.adler32(block, adler32)
        sha256.update(block)
        for draft in drafts:
            os.write(draft, block)
    assert is_unchanged()
    for path, draft in zip(paths, drafts, strict=True):
        os.fchown(draft, os.getuid(), os.getgid())
        os.fchmod(draft, 0o644)
        os.utime(draft, (0, 0))
        os.close(draft)
        found = 1
        for block in read(f"{path}.draft"):
            found = zlib_ng.adler32(block, found)
        assert found == adler32
        os.link(f"{path}.draft", path)
        os.unlink(f"{path}.draft")
    return [(path, adler32, sha256.hexdigest(), os.lstat(path).st_ctime_ns) for path in paths]


def make_folder(name, targets):
    for target in targets:
        os.makedirs(target + name, exist_ok=True)


def from_directory(source, targets):
    for folder, _, names in os.walk(f"{source}/exp"):
        make_folder(folder.removeprefix(source), targets)
        for path in (f"{folder}/{name}" for name in names):
            before = os.lstat(path).st_ctime_ns
            is_unchanged = partial(lambda path, before: os.lstat(path).st_ctime_ns == before, path, before)
            yield from store(path.removeprefix(source), read(path), targets, is_unchanged)


def look(url, depth=0):
    items = ElementTree.fromstring(http.request("PROPFIND", url, headers={"Depth": str(depth)}).data)
    found = ([item.findtext(f".//{{DAV:}}{key}") for key in ("href", "getcontentlength", "getetag")] for item in items)
    return {urljoin(url, href): tuple(rest) for href, *rest in found if not depth or urljoin(url, href) != url}


def from_server(source, targets):
    def piece(url, start):
        return http.request("GET", url, headers={"Range": f"bytes={start}-{start + PIECE - 1}"}).data

    def fetch(url, listed):
        starts = range(0, int(listed[0]), PIECE)
        blocks = ranges.map(partial(piece, url), starts) if starts[1:] else [http.request("GET", url).data]
        return store(url.removeprefix(source), blocks, targets, lambda: look(url)[url] == listed)

    with ThreadPoolExecutor(AT_ONCE) as pool, ThreadPoolExecutor(16) as ranges:
        for folder in (folders := look(f"{source}/exp/", 1)):
            make_folder(folder.removeprefix(source), targets)
        listings = pool.map(partial(look, depth=1), folders)
        for copy in [pool.submit(fetch, *file) for listing in listings for file in listing.items()]:
            yield from copy.result()


def main(source, *targets):
    rows = list((from_server if "://" in source else from_directory)(source, targets))
    os.sync()
    with tempfile.TemporaryDirectory() as folder, sqlite3.connect(f"{folder}/db") as catalogue:
        catalogue.execute("CREATE TABLE copies (path PRIMARY KEY, adler32, sha256, stamp)")
        catalogue.executemany("INSERT INTO copies VALUES (?, ?, ?, ?)", rows)


if __name__ == "__main__":
    main(*sys.argv[1:])
