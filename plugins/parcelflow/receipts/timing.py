"""Times as receipts keep them, and distributions that take the same room however much they count."""

from collections import Counter
from collections.abc import Iterable
from datetime import datetime, timedelta

from parcelflow.model.clock import EPOCH
from parcelflow.model.descriptors import Json
from parcelflow.receipts.receipt_pb2 import Distribution

STEPS = {
    "pack": "from being fed to being packed",
    "dispatch": "from being packed to being submitted",
    "transfer": "at the backend",
    "poll": "from its end to being settled",
}


def to_ms(moment: datetime | None) -> int:
    return int(moment.timestamp() * 1000) if moment else 0


def from_ms(milliseconds: int) -> datetime:
    return EPOCH + timedelta(milliseconds=milliseconds)


def observe(distribution: Distribution, durations: Iterable[int]) -> None:
    """Add durations in milliseconds. One may be negative, if its two ends were timed on different hosts."""
    durations = [max(duration, 0) for duration in durations]
    for bucket, times in Counter(map(int.bit_length, durations)).items():
        distribution.counts.extend([0] * (bucket + 1 - len(distribution.counts)))
        distribution.counts[bucket] += times
    distribution.total_ms += sum(durations)
    distribution.max_ms = max(distribution.max_ms, *durations)


def describe(distribution: Distribution) -> dict[str, Json]:
    """Summarise a distribution in seconds. The percentiles are upper bounds, at most twice the true value."""
    count = sum(distribution.counts)

    def within(share: float) -> float:
        bucket = next(n for n in range(len(distribution.counts)) if sum(distribution.counts[: n + 1]) >= share * count)
        return min(1 << bucket, distribution.max_ms) / 1000

    return {
        "count": count,
        "mean": round(distribution.total_ms / count) / 1000,
        "p50": within(0.5),
        "p95": within(0.95),
        "max": distribution.max_ms / 1000,
        "histogram": list(distribution.counts),
    }
