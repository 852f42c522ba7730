"""The times that a cron expression stands for, and the same in words.

The words come from the times, never from the expression: `*/45` is not "every 45 minutes".
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import groupby

MINUTES, HOURS, DAYS, MONTHS, WEEKDAYS = range(60), range(24), range(1, 32), range(1, 13), range(7)
LAST = -1  # As a day of the month, or as which of its Mondays.

WEEKDAY_NAMES = ("Sunday", "Monday", "Tuesday", "Wednesday", "Thursday", "Friday", "Saturday")
MONTH_NAMES = (
    *("January", "February", "March", "April", "May", "June"),
    *("July", "August", "September", "October", "November", "December"),
)
ORDINALS = {1: "first", 2: "second", 3: "third", 4: "fourth", 5: "fifth", LAST: "last"}
MOST_LISTED_TIMES = 12
SMALLEST_CLOCK_CHANGE = 30  # Minutes. An interval that divides it stays even across any change.


@dataclass(frozen=True)
class Schedule:
    """A date in `months` counts if any of the four ways to name a day names it, or none is used."""

    minutes: Sequence[int]
    hours: Sequence[int]
    months: Sequence[int]
    days: Sequence[int]
    weekdays: Sequence[int]  # 0 is Sunday.
    numbered_weekdays: Sequence[tuple[int, int]]  # (2, 1) is the month's second Monday.
    nearest_weekday_to: int | None

    @property
    def is_hourly(self) -> bool:
        return len(self.hours) == len(HOURS)

    def in_words(self) -> str:
        parts = [self._times(), self._days() or ("" if self.is_hourly else "every day")]
        if len(self.months) < len(MONTHS):
            parts.append(f"only in {_spans(self.months, lambda month: MONTH_NAMES[month - 1])}")
        return ", ".join(filter(None, parts))

    def _times(self) -> str:
        times = [f"{hour:02}:{minute:02}" for hour in self.hours for minute in self.minutes]
        if len(times) <= MOST_LISTED_TIMES:
            return f"At {_listed(times)}"
        hours = "every hour" if self.is_hourly else _numbered("hour", self.hours)
        interval = len(MINUTES) // len(self.minutes)
        if list(self.minutes) == list(MINUTES[::interval]) and not SMALLEST_CLOCK_CHANGE % interval:
            every = "Every minute" if interval == 1 else f"Every {interval} minutes"
            return every if self.is_hourly else f"{every} of {hours}"
        return f"At {_numbered('minute', self.minutes)} of {hours}"

    def _days(self) -> str:
        if len(self.weekdays) == len(WEEKDAYS) or set(DAYS) <= set(self.days):
            return ""
        days = [day for day in self.days if day != LAST]
        of_month = [_numbered("day", days)] if days else []
        if LAST in self.days:
            of_month.append("the last day")
        if self.nearest_weekday_to:
            of_month.append(f"the weekday nearest to day {self.nearest_weekday_to}")
        of_month += [f"the {ORDINALS[n]} {WEEKDAY_NAMES[day]}" for n, day in self.numbered_weekdays]
        parts = [f"on {_listed(of_month)} of the month"] if of_month else []
        if self.weekdays:
            from_monday = sorted(day or 7 for day in self.weekdays)
            parts.append(f"on {_spans(from_monday, lambda day: WEEKDAY_NAMES[day % 7])}")
        return " and also ".join(parts)


def _numbered(unit: str, numbers: Sequence[int]) -> str:
    return f"{unit}{'s' if len(numbers) > 1 else ''} {_spans(numbers, str)}"


def _spans(numbers: Sequence[int], name: Callable[[int], str]) -> str:
    """As in "1, 2 and 5 to 9"."""
    spans = []
    for _, pairs in groupby(enumerate(numbers), lambda pair: pair[1] - pair[0]):
        names = [name(number) for _, number in pairs]
        spans += names if len(names) < 3 else [f"{names[0]} to {names[-1]}"]
    return _listed(spans)


def _listed(items: Sequence[str]) -> str:
    return items[0] if len(items) == 1 else f"{', '.join(items[:-1])} and {items[-1]}"
