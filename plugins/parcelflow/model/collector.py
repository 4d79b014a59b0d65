"""Python's garbage collector, set for bulk work."""

import gc


def spare_the_collector() -> None:
    """Imports and batches make many objects and few cycles, so collecting often only costs.

    Collecting more rarely still saves no time, and SQLAlchemy's spent statements, which are cycles, pile up.
    """
    gc.set_threshold(50_000)
