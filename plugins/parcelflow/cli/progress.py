"""Showing that a long command is getting on: on a terminal in one changing line, and otherwise now and then."""

import sys
import threading
import time
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager

QUIET_SECONDS, PIPED_SECONDS = 2.0, 30.0
_CLEAR = "\r\x1b[K"


@contextmanager
def shown_progress() -> Iterator[Callable[[str, int], None]]:
    """Give a function that adds to a named count."""
    counts, over, started, on_terminal = Counter[str](), threading.Event(), time.monotonic(), sys.stderr.isatty()

    def show() -> None:
        while not over.wait(QUIET_SECONDS if on_terminal else PIPED_SECONDS):
            so_far = "".join(f", {count:,} {what}" for what, count in list(counts.items()))
            line = f"working for {time.monotonic() - started:.0f}s{so_far}"
            print(f"{_CLEAR}{line}\r" if on_terminal else f"{line}\n", end="", file=sys.stderr, flush=True)

    threading.Thread(target=show, daemon=True).start()
    try:
        yield lambda what, count: counts.update({what: count})
    finally:
        over.set()
        print(_CLEAR * on_terminal, end="", file=sys.stderr)
