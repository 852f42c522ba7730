"""Reading cron expressions, and when they fire in a time zone.

croniter reads the fields and finds the dates. Clock changes are handled here, as cron itself does.
"""

import re
from collections.abc import Iterator
from datetime import UTC, date, datetime, time, timedelta
from functools import cache, lru_cache, partial
from zoneinfo import ZoneInfo, available_timezones

from croniter import CroniterBadDateError, CroniterError, croniter

from fuzzsvc.store.jobs.schedule import DAYS, HOURS, LAST, MINUTES, MONTHS, WEEKDAYS, Schedule

FIELDS = {"minute": MINUTES, "hour": HOURS, "day": DAYS, "month": MONTHS, "weekday": WEEKDAYS}
RANGE = re.compile(r"(\w+)-(\w+)(/\d+)?")
ALIASES = {
    "@hourly": "0 * * * *",
    "@daily": "0 0 * * *",
    "@midnight": "0 0 * * *",
    "@weekly": "0 0 * * 0",
    "@monthly": "0 0 1 * *",
    "@yearly": "0 0 1 1 *",
    "@annually": "0 0 1 1 *",
}


def checked_expression(expression: str) -> str:
    expression = " ".join(ALIASES.get(expression.lower(), expression).split())
    _read(expression)
    return expression


def checked_timezone(name: str) -> str:
    if name.lower() not in _zones():
        raise ValueError(f"{name!r} is no time zone; give a name such as UTC or Asia/Shanghai")
    return _zones()[name.lower()]


@cache
def _zones() -> dict[str, str]:
    return {name.lower(): name for name in available_timezones() - {"localtime"}}


def in_words(expression: str) -> str:
    """A stored expression may be one that is refused today. Then this says why."""
    try:
        return _read(expression)[0].in_words()
    except ValueError as problem:
        return f"Never runs, because {problem}"


def ticks(expression: str, timezone: str, after: datetime) -> Iterator[datetime]:
    """The times after `after`, in UTC. An expression that is refused has none."""
    try:
        schedule, dates = _read(expression)
    except ValueError:
        return
    zone = ZoneInfo(timezone)
    # A time that the clocks skipped late yesterday may fire today.
    for day in _dates(dates, since=after.astimezone(zone).date() - timedelta(days=1)):
        for tick in sorted(_ticks_on(day, schedule, zone)):
            if tick > after:
                after = tick
                yield tick


def _ticks_on(day: date, schedule: Schedule, zone: ZoneInfo) -> Iterator[datetime]:
    """A schedule for every hour fires whenever the clock shows one of its times.

    One for set hours fires once for each: the first time if it comes twice, late if it is skipped.
    """
    for hour in schedule.hours:
        for minute in schedule.minutes:
            shown = datetime.combine(day, time(hour, minute), zone)
            first, second = (shown.replace(fold=fold).astimezone(UTC) for fold in (0, 1))
            if not schedule.is_hourly:
                yield first
            elif first <= second:  # Otherwise the clocks skip it; see PEP 495.
                yield from {first, second}


def _dates(fields: str, since: date) -> Iterator[date]:
    midnights = croniter(f"0 0 {fields}", datetime.combine(since, time()) - timedelta(minutes=1))
    while True:
        yield midnights.get_next(datetime).date()


@lru_cache(maxsize=1024)
def _read(expression: str) -> tuple[Schedule, str]:
    """Its schedule, and its last three fields as croniter is to read them."""
    fields = expression.lower().split()
    _check_form(fields)
    try:
        fields = [RANGE.sub(partial(_as_in_cron, at), field) for at, field in enumerate(fields)]
        schedule, dates = _expanded(fields), " ".join(fields[2:])
        next(_dates(dates, since=date.today()))
    except CroniterBadDateError:
        raise ValueError("this cron schedule names a date that never comes") from None
    except CroniterError as error:
        raise ValueError(f"this cron schedule is wrong: {error}") from None
    return schedule, dates


def _check_form(fields: list[str]) -> None:
    """Refuse what cannot do as it seems to say, or means other times in other crons."""
    if len(fields) != len(FIELDS):
        raise ValueError("a cron schedule has five fields: minute, hour, day, month and weekday")
    if any(field.startswith("r") for field in fields):
        raise ValueError("a cron schedule cannot be random (R): its next runs must be known")
    for field, (name, values) in zip(fields, FIELDS.items(), strict=True):
        if any(int(step) > len(values) for step in re.findall(r"/(\d+)", field)):
            raise ValueError(
                f"the step in {field} is too long: cron starts counting again after "
                f"{len(values)} {name}s, so list the times instead"
            )
    day, weekday = fields[2], fields[4]
    if not {day, weekday} & {"*", "?"} and (
        re.search(r"[*w]", day) or re.search(r"[*#l]", weekday)
    ):
        raise ValueError(
            f"crons differ on whether the day {day} and the weekday {weekday} must both hold: "
            "make one of them *, or list plain days in both to run on either"
        )


def _as_in_cron(position: int, span: re.Match[str]) -> str:
    """croniter takes a range with equal ends, such as `2-2`, for every value."""

    def value(end: str) -> object:
        alone = " ".join(end if at == position else "*" for at in range(len(FIELDS)))
        return croniter.expand(alone)[0][position]

    low, high, step = span.groups()
    is_whole_week = high == "7" and value(low) == [0] and low != high
    if is_whole_week or step == "/0" or value(low) != value(high):
        return span[0]
    return low


def _expanded(fields: list[str]) -> Schedule:
    read = croniter(" ".join(fields))
    minutes, hours, days, months, weekdays = (
        list(every) if "*" in values else sorted(map(_number, values))
        for values, every in zip(read.expanded, FIELDS.values(), strict=True)
    )
    numbered = [
        (_number(number), day)
        for day, numbers in sorted(read.nth_weekday_of_month.items())
        for number in sorted(numbers, key=str)
    ]
    nearest = min(read.nearest_weekday, default=None)
    return Schedule(
        minutes,
        hours,
        months,
        days=[] if nearest or fields[2] in ("*", "?") else days,
        weekdays=[] if numbered or fields[4] in ("*", "?") else weekdays,
        numbered_weekdays=numbered,
        nearest_weekday_to=nearest,
    )


def _number(value: int | str) -> int:
    return LAST if value == "l" else int(value)
