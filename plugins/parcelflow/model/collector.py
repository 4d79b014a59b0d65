"""Python's garbage collector, set for bulk work."""

import gc


def spare_the_collector() -> None:
    """Imports and batches make many objects and few cycles, so collecting often only costs."""
    gc.set_threshold(100_000)
