"""Sizes, durations and dates, as people write them."""

import re
from contextlib import suppress
from datetime import UTC, date, datetime, timedelta
from decimal import Decimal
from zoneinfo import ZoneInfo

_DECIMAL_UNITS = ("B", "kB", "MB", "GB", "TB", "PB", "EB")
_BYTES = {unit.upper(): 1000**power for power, unit in enumerate(_DECIMAL_UNITS)} | {
    f"{letter}IB": 1024**power for power, letter in enumerate("KMGTPE", start=1)
}
_SECONDS = {"s": 1, "m": 60, "h": 3600, "d": 86400, "y": 365 * 86400}
_QUANTITY = re.compile(r"\s*(\d{1,19}(?:\.\d+)?)\s*([A-Za-z]*)\s*")
_LONGEST = timedelta(days=36500)


def parse_size(value: object) -> int:
    match = _QUANTITY.fullmatch(str(value))
    unit = (match[2] or "B") if match else ""
    # A small b after a capital reads as bits to a network engineer.
    if match and unit.upper() in _BYTES and not re.fullmatch(r"[A-Z]i?b", unit):
        size = Decimal(match[1]) * _BYTES[unit.upper()]
        if size < 2**63 and (match[2] or "." not in match[1]):
            return int(size)
    raise ValueError(f"{value!r} is not a size; write it like 500 GB, 2 TiB or a whole number of bytes")


def parse_rate(value: object) -> int:
    """Read bytes a second. The unit must be given, since a bare number could as well be bits."""
    size, per_second, rest = str(value).strip().rpartition("/s")
    with suppress(ValueError):
        if per_second and not rest and size.rstrip().endswith("B") and (rate := parse_size(size)) > 0:
            return rate
    raise ValueError(f"{value!r} is not a rate; write it in bytes a second, like 500 MB/s")


def parse_percentage(value: object) -> float:
    """Read a percentage. The sign must be given, since 1 could as well mean all."""
    match = re.fullmatch(r"\s*(\d{1,3}(?:\.\d+)?)\s*%\s*", str(value))
    if match and float(match[1]) <= 100:
        return float(match[1])
    raise ValueError(f"{value!r} is not a percentage; write it like 80%")


def parse_duration(value: object) -> timedelta:
    if isinstance(value, timedelta):
        return value
    match = _QUANTITY.fullmatch(str(value))
    if match and match[2] in _SECONDS:
        seconds = float(match[1]) * _SECONDS[match[2]]
        if seconds <= _LONGEST.total_seconds():
            return timedelta(seconds=seconds)
    raise ValueError(f"{value!r} is not a duration; write it like 90s, 15m, 6h, 14d or 5y")


def parse_moment(value: object, timezone: str = "UTC") -> datetime:
    """Read an ISO 8601 date or time. One that names no offset is in `timezone`."""
    text = value.isoformat() if isinstance(value, date) else str(value).strip()
    try:
        moment = datetime.fromisoformat(text)
        moment = moment if moment.tzinfo else moment.replace(tzinfo=ZoneInfo(timezone))
        moment.astimezone(UTC)  # in which it is stored, and in which it may lie beyond the year 9999
    except (ValueError, OverflowError):
        raise ValueError(f"{value!r} is not a date; write it like 2026-06-01 or 2026-06-01T08:00") from None
    return moment


def show_size(size: float) -> str:
    for unit in _DECIMAL_UNITS:
        if abs(size) < 999.95 or unit == _DECIMAL_UNITS[-1]:
            break
        size /= 1000
    return f"{size:.0f} B" if unit == "B" else f"{size:.1f} {unit}"


def show_duration(duration: timedelta) -> str:
    """Write the exact duration, in a form that `parse_duration` reads back."""
    seconds = duration.total_seconds()
    for unit in "dhm":
        if seconds and seconds % _SECONDS[unit] == 0:
            return f"{seconds // _SECONDS[unit]:.0f}{unit}"
    return f"{seconds:f}".rstrip("0").rstrip(".") + "s"


def show_seconds(seconds: float) -> str:
    """Write a measured time to about two figures."""
    for unit in "dhm":
        if seconds >= 2 * _SECONDS[unit]:
            return f"{seconds / _SECONDS[unit]:.1f} {unit.replace('m', 'min')}"
    return f"{seconds:.1f} s" if seconds >= 1 else f"{1000 * seconds:.0f} ms"


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun if count == 1 else noun.replace('copy', 'copie') + 's'}"
