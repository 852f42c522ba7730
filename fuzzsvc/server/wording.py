"""Numbers and times as people read them."""

from collections.abc import Sequence
from datetime import UTC, datetime
from functools import cache
from itertools import pairwise
from zoneinfo import ZoneInfo, available_timezones

UNITS = (("d", 86_400), ("h", 3_600), ("min", 60), ("s", 1))


def number(value: float) -> str:
    return f"{round(value):,}"


def compact(value: float) -> str:
    """1234567 is 1.23M."""
    for suffix, size in (("G", 1e9), ("M", 1e6), ("k", 1e3)):
        if value >= size * 0.9995:
            return f"{value / size:.3g}{suffix}"
    return f"{value:.3g}"


def counted(count: int, noun: str, plural: str = "") -> str:
    return f"{count:,} {noun if count == 1 else plural or noun + 's'}"


def duration(seconds: float) -> str:
    """The largest unit and the one after it: 2 h 5 min."""
    whole = round(seconds)
    for (unit, size), (next_unit, next_size) in pairwise(UNITS):
        if whole >= size:
            rest = whole % size // next_size
            return f"{whole // size} {unit}" + (f" {rest} {next_unit}" if rest else "")
    return f"{whole} s"


def brief_time(seconds: float) -> str:
    return f"{seconds:.3g} s" if seconds >= 0.9995 else f"{seconds * 1_000:.3g} ms"


def size(count: int) -> str:
    for unit, step in (("GiB", 2**30), ("MiB", 2**20), ("KiB", 2**10)):
        if count >= step:
            return f"{round(count / step, 1 if count < 10 * step else 0):g} {unit}"
    return counted(count, "byte")


def shape(dimensions: Sequence[int]) -> str:
    """As the `shapes` of a check are written."""
    return "x".join("?" if each < 0 else str(each) for each in dimensions) or "scalar"


def relative(moment: datetime) -> str:
    seconds = (datetime.now(UTC) - moment).total_seconds()
    if 0 <= seconds < 60:
        return "just now"
    largest = " ".join(duration(abs(seconds)).split()[:2])
    return f"{largest} ago" if seconds > 0 else f"in {largest}"


def value(element: float | None) -> str:
    return "none" if element is None else f"{element:.6g}"


def time_labels(moments: Sequence[datetime]) -> list[str]:
    """As precise as their spread calls for."""
    days = (max(moments) - min(moments)).days if moments else 0
    form = "%H:%M" if days < 1 else "%b %d %H:%M" if days < 7 else "%b %d"
    return [moment.astimezone(UTC).strftime(form) for moment in moments]


def in_zone(moment: datetime, zone: str = "UTC") -> str:
    return moment.astimezone(ZoneInfo(zone)).strftime("%a %d %b %Y, %H:%M %Z")


@cache
def time_zones() -> list[str]:
    return sorted(name for name in available_timezones() if "/" in name or name == "UTC")
