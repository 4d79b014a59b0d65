"""Times as receipts keep them, and distributions that take the same room however much they count."""

from datetime import datetime, timedelta

from parcelflow.model.clock import EPOCH
from parcelflow.model.records import Json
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


def observe(distribution: Distribution, milliseconds: int, times: int) -> None:
    milliseconds = max(milliseconds, 0)  # the two ends may have been timed on different hosts
    bucket = milliseconds.bit_length()
    distribution.counts.extend([0] * (bucket + 1 - len(distribution.counts)))
    distribution.counts[bucket] += times
    distribution.total_ms += milliseconds * times
    distribution.max_ms = max(distribution.max_ms, milliseconds)


def describe(distribution: Distribution) -> dict[str, Json]:
    """In seconds. The percentiles are upper bounds, at most twice the true value."""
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
