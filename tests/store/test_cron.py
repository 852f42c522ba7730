"""A schedule's words against the times at which it fires."""

import calendar
import re
from datetime import UTC, date, datetime, timedelta
from functools import cache
from itertools import islice, pairwise, takewhile
from random import Random
from zoneinfo import ZoneInfo

import pytest

from fuzzsvc.store.jobs import cron

MINUTE, DAY = timedelta(minutes=1), timedelta(days=1)
# Changes of an hour, of half an hour, of two hours, at midnight, just before it, and none.
ZONES = """Europe/Berlin America/New_York Europe/Dublin Pacific/Chatham Australia/Lord_Howe
    Antarctica/Troll America/Havana America/Santiago America/Nuuk Africa/Casablanca
    Asia/Kathmandu UTC""".split()  # noqa: SIM905
ORDINALS = ["first", "second", "third", "fourth", "fifth"]


@pytest.mark.parametrize(
    ("expression", "words"),
    [
        ("0 2 * * *", "At 02:00, every day"),
        ("*/45 * * * *", "At minutes 0 and 45 of every hour"),
        ("*/60 * * * *", "At minute 0 of every hour"),
        ("*/15 9-17 * * mon-fri", "Every 15 minutes of hours 9 to 17, on Monday to Friday"),
        ("0 */7 * * *", "At 00:00, 07:00, 14:00 and 21:00, every day"),
        ("0 2-2 * * *", "At 02:00, every day"),
        ("0 2 * * 1-1", "At 02:00, on Monday"),
        ("0 2 * JAN-1 7-sun", "At 02:00, on Sunday, only in January"),
        ("0 2 * * 0-7", "At 02:00, every day"),
        ("0 2 * * 5-7", "At 02:00, on Friday to Sunday"),
        ("0 2 */15 * ?", "At 02:00, on days 1, 16 and 31 of the month"),
        ("0 2 1,L * 1", "At 02:00, on day 1 and the last day of the month and also on Monday"),
        ("0 2 * * 1#2,L5", "At 02:00, on the second Monday and the last Friday of the month"),
        ("0 2 15W * *", "At 02:00, on the weekday nearest to day 15 of the month"),
    ],
)
def test_words(expression, words):
    assert cron.in_words(cron.checked_expression(expression)) == words


@pytest.mark.parametrize(
    ("expression", "reason"),
    [
        ("*/90 * * * *", "after 60 minutes"),
        ("0 */48 * * *", "after 24 hours"),
        ("0 0 */45 * *", "after 31 days"),
        ("0 0 1 1/18 *", "after 12 months"),
        ("0 0 * * */14", "after 7 weekdays"),
        ("53 0 */2 * 1", "must both hold"),
        ("53 0 1 * */2", "must both hold"),
        ("0 0 1-7 * 1#2", "must both hold"),
        ("0 0 15W * 1", "must both hold"),
        ("0 0 30 2 *", "never comes"),
        ("0 2-2/0 * * *", "is wrong"),
        ("0 24-24 * * *", "is wrong"),
    ],
)
def test_refusals(expression, reason):
    with pytest.raises(ValueError, match=reason):
        cron.checked_expression(expression)
    assert re.match(f"Never runs, because .*{reason}", cron.in_words(expression))
    assert list(cron.ticks(expression, "UTC", datetime.now(UTC))) == []


def test_every_hour_is_every_hour_however_it_is_written():
    start = datetime(2030, 10, 26, 22, tzinfo=UTC)  # Berlin's clocks go back three hours later.
    for hours in ("*", "*/1", "0-23", "0-11,12-23", "0/1"):
        ticks = islice(cron.ticks(f"0 {hours} * * *", "Europe/Berlin", start), 6)
        assert [b - a for a, b in pairwise(ticks)] == [60 * MINUTE] * 5, hours


def numbers(text, names=None):
    """Of a list such as "1, 2 and 5 to 9"."""
    found = set()
    for item in re.split(", | and ", text):
        ends = [names.index(end) if names else int(end) for end in item.split(" to ")]
        found.update(range(ends[0], ends[-1] + 1))
    return found


class Reader:
    """Takes the words as a person would. It never sees the expression, and skips no word."""

    def __init__(self, words):
        times, days, months = re.fullmatch(
            r"(.+?)(?:, every day|, on (.+?))?(?:, only in (.+))?", words
        ).groups()
        self.months = numbers(months, list(calendar.month_name)) if months else range(1, 13)
        self.days = days.split(" and also on ") if days else []
        self.interval = None
        if ":" in times:
            listed = re.split(", | and ", times.removeprefix("At "))
            self.times = {tuple(map(int, each.split(":"))) for each in listed}
            self.every_hour = False
            return
        interval, minutes, hours = re.fullmatch(
            r"(?:Every (\d*) ?minutes?|At minutes? (.+?))(?: of every hour| of hours? (.+))?", times
        ).groups()
        minutes = numbers(minutes) if minutes else range(0, 60, int(interval or 1))
        self.times = {(h, m) for h in (numbers(hours) if hours else range(24)) for m in minutes}
        self.every_hour = not hours
        if words.startswith("Every") and words == times and not hours:
            self.interval = int(interval or 1) * MINUTE

    def names(self, day):
        is_named = not self.days or any(self._names(part, day) for part in self.days)
        return is_named and day.month in self.months

    def _names(self, part, day):
        if not part.endswith(" of the month"):
            return day.weekday() in numbers(part, list(calendar.day_name))
        first, *others = re.split("(?:^|, | and )the ", part.removesuffix(" of the month"))
        month = [day.replace(day=n + 1) for n in range(calendar.monthrange(day.year, day.month)[1])]
        named = numbers(first.split(" ", 1)[1]) if first else set()
        for other in others:
            which, what = other.split(" ", 1)
            if which == "weekday":
                wanted = int(what.removeprefix("nearest to day "))
                working = [each.day for each in month if each.weekday() < 5]
                named.add(min(working, key=lambda each: abs(each - wanted)))
                continue
            alike = [e.day for e in month if what in ("day", calendar.day_name[e.weekday()])]
            named.update(alike[-1:] if which == "last" else alike[ORDINALS.index(which) :][:1])
        return day.day in named

    def ticks(self, clock):
        """By watching the clock minute by minute, with the manual's two rules for its changes."""
        names, seen, ticks = cache(self.names), set(), set()

        def is_due(shown):
            return (shown.hour, shown.minute) in self.times and names(shown.date())

        for (_, before), (moment, shown) in pairwise(clock):
            if is_due(shown) and (self.every_hour or shown not in seen):
                ticks.add(moment)
            seen.add(shown)
            if not self.every_hour and shown - before > MINUTE:
                skipped = range((shown - before) // MINUTE - 1)
                ticks |= {moment + n * MINUTE for n in skipped if is_due(before + (n + 1) * MINUTE)}
        return sorted(ticks)


def draw_field(random, low, high, names=(), specials=()):
    def value():
        # Clocks change in the first hours of the day, or in its last.
        number = random.choice([random.randint(low, high), random.randint(low, low + 3), high])
        is_named = number - low < len(names) and random.random() < 0.3
        return names[number - low] if is_named else str(number)

    def item():
        a, b = value(), value()
        step = random.choice([1, 2, 3, 5, 15, 20, 30, random.randint(1, 2 * high)])
        forms = [a, a, f"{a}-{b}", f"{a}-{a}", f"{low}-{high}", "*", f"*/{step}", f"*/{step}"]
        forms += [f"{a}/{step}", f"{a}-{b}/{step}"]
        return random.choice(forms + [form.format(a=a, b=b, n=step % 5 + 1) for form in specials])

    return ",".join(item() for _ in range(random.choice([1, 1, 1, 2, 3])))


def draw_dates(random):
    fields = [
        draw_field(random, 1, 31, specials=["L", "{a}W", "{a}-L", "?"]),
        draw_field(random, 1, 12, calendar.month_abbr[1:]),
        draw_field(
            random,
            *(0, 7, ["sun", "mon", "tue", "wed", "thu", "fri", "sat"]),
            specials=["{a}#{n}", "{a}#{n}", "L{a}", "L{a}", "{a}-{b}#{n}", "L{a}-{b}", "?"],
        ),
    ]
    return " ".join(field if random.random() < 0.6 else "*" for field in fields)


def accepted(draw, count):
    while count:
        try:
            expression = cron.checked_expression(draw())
        except ValueError as refusal:
            assert re.search("cron", str(refusal)) and "Traceback" not in str(refusal)
        else:
            count -= 1
            yield expression


def fired(expression, zone, after, until):
    return list(takewhile(lambda tick: tick <= until, cron.ticks(expression, zone, after)))


def test_it_fires_on_the_dates_that_it_names():
    random = Random(0)
    for expression in accepted(lambda: f"0 12 {draw_dates(random)}", 250):
        reader, year = Reader(cron.in_words(expression)), random.randint(2027, 2040)
        days = [date(year, 1, 1) + n * DAY for n in range(366)]
        start = datetime(year, 1, 1, tzinfo=UTC)
        dates = [tick.date() for tick in fired(expression, "UTC", start, start + 366 * DAY)]
        assert dates == list(filter(reader.names, days)), (expression, cron.in_words(expression))


def clocks_around_changes(name):
    """For each change in a year, three days of real minutes with what the clock shows."""
    zone = ZoneInfo(name)
    days = [datetime(2030, 1, 1, tzinfo=UTC) + n * DAY for n in range(365)]
    offset = {day: day.astimezone(zone).utcoffset() for day in days}
    for day in [a for a, b in pairwise(days) if offset[a] != offset[b]] or days[:1]:
        moments = [day + n * MINUTE for n in range(-1440, 2 * 1440)]
        yield [(moment, moment.astimezone(zone).replace(tzinfo=None)) for moment in moments]


@pytest.mark.thorough
@pytest.mark.parametrize("zone", ZONES)
def test_it_fires_at_the_times_that_it_names_while_clocks_change(zone):
    random = Random(zone)

    def draw():
        dates = random.choice(["* * *", "* * *", "* * sat", "* * sun", draw_dates(random)])
        return f"{draw_field(random, 0, 59)} {draw_field(random, 0, 23)} {dates}"

    for clock in clocks_around_changes(zone):
        start, end = clock[0][0], clock[-1][0]
        changed = [a[0] for a, b in pairwise(clock) if b[1] - a[1] != MINUTE] or [start + DAY]
        for expression in accepted(draw, 25):
            reader = Reader(cron.in_words(expression))
            said = [tick for tick in reader.ticks(clock) if tick <= end]
            assert fired(expression, zone, start, end) == said, expression
            if reader.interval:
                assert {b - a for a, b in pairwise(said)} == {reader.interval}, expression
            # The scheduler asks anew after each tick, at any moment of a change.
            for _ in range(3):
                after = changed[0] + timedelta(seconds=random.randint(-7200, 7200))
                if later := [tick for tick in said if tick > after]:
                    assert next(cron.ticks(expression, zone, after)) == later[0], expression
