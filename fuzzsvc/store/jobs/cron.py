"""Cron schedules in a time zone, with clock changes handled as cron itself does."""

from collections.abc import Iterator
from datetime import UTC, datetime
from functools import cache
from zoneinfo import ZoneInfo, available_timezones

from croniter import CroniterError, croniter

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
    fields = ALIASES.get(expression.lower(), expression).split()
    if len(fields) != 5:
        raise ValueError("a cron schedule has five fields: minute, hour, day, month and weekday")
    if any(field.lower().startswith("r") for field in fields):
        raise ValueError("a cron schedule cannot be random (R): its next runs must be known")
    expression = " ".join(fields)
    try:
        next(ticks(expression, "UTC", datetime.now(UTC)))
        in_words(expression)
    except CroniterError as error:
        raise ValueError(f"this cron schedule is wrong or never comes: {error}") from None
    return expression


def checked_timezone(name: str) -> str:
    if name.lower() not in _zones():
        raise ValueError(f"{name!r} is no time zone; give a name such as UTC or Asia/Shanghai")
    return _zones()[name.lower()]


@cache
def _zones() -> dict[str, str]:
    return {name.lower(): name for name in available_timezones() - {"localtime"}}


def in_words(expression: str) -> str:
    from cron_descriptor import FormatError, Options, get_description  # type: ignore[import-untyped]

    options = Options()
    options.locale_code, options.use_24hour_time_format = "en_US", True
    try:
        return str(get_description(expression, options))
    except FormatError as error:
        raise ValueError(f"this cron schedule is wrong: {error}") from None


def ticks(expression: str, timezone: str, after: datetime) -> Iterator[datetime]:
    """The times after `after`, in UTC.

    A schedule for every hour follows real time. One for set hours follows the wall clock:
    a time that comes twice fires the first time, and one that is skipped fires an hour late.
    """
    zone = ZoneInfo(timezone)
    start = after.astimezone(zone)
    every_hour = expression.split()[1] == "*"
    times = croniter(expression, start if every_hour else start.replace(tzinfo=None))
    while True:
        local = times.get_next(datetime)
        tick = (local if every_hour else local.replace(tzinfo=zone, fold=0)).astimezone(UTC)
        if tick > after:
            after = tick
            yield tick
