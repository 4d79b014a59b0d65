"""A set for millions of LFNs."""

import sqlite3

import xxhash


class Seen:
    """Remembers strings in flat memory: SQLite spills an unnamed database to a private temporary file."""

    def __init__(self) -> None:
        self._db = sqlite3.connect("")
        self._db.execute("CREATE TABLE seen (digest BLOB PRIMARY KEY) WITHOUT ROWID")

    def add(self, text: str) -> bool:
        """Remember `text`, and say whether it is new."""
        digest = xxhash.xxh3_128_digest(text.encode(errors="surrogatepass"))
        return self._db.execute("INSERT OR IGNORE INTO seen VALUES (?)", (digest,)).rowcount == 1

    def close(self) -> None:
        self._db.close()
