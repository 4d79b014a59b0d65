"""`max_transfers`, across all workers: a link has that many locks, and a copy holds one of them."""

import random
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, contextmanager

import xxhash

from parcelflow.database.connection import Database


@contextmanager
def held(db: Database, limits: Mapping[tuple[str, str], int], worth_waiting: Callable[[], bool]) -> Iterator[bool]:
    """Take a slot on each link, and yield whether that worked. They are taken in one order, which avoids deadlock."""
    with ExitStack() as slots:
        yield all(_take(db, slots, way, limits[way], worth_waiting) for way in sorted(limits))


def _take(db: Database, slots: ExitStack, way: tuple[str, str], limit: int, worth_waiting: Callable[[], bool]) -> bool:
    name = xxhash.xxh3_64_hexdigest(repr(way).encode())
    while worth_waiting():
        for number in random.sample(range(limit), limit):
            with ExitStack() as one:
                if one.enter_context(db.try_lock(f"link-{name}-{number}")):
                    slots.push(one.pop_all())
                    return True
        time.sleep(random.uniform(0.01, 0.1))
    return False
