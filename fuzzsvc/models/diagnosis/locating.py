"""Narrows a failing model down to the fewest ops that fail by themselves."""

from bisect import bisect_left
from collections.abc import Callable, Iterator
from functools import partial
from itertools import islice
from typing import NamedTuple

from fuzzsvc.ir.pipelines import Pipeline
from fuzzsvc.models.diagnosis.trials import CONTEXT, PlainRun, Trials
from fuzzsvc.oracles.values import Verdict
from fuzzsvc.transform.variations import shorter
from fuzzsvc.triage.fault import signature_of

Positions = tuple[int, ...]
Fails = Callable[[Positions], bool]

PARTS = 8
MAX_REMOVALS_TRIED = 40  # In a row. Triage goes on from there.


class Located(NamedTuple):
    trials: Trials  # With the runs that it takes.
    positions: Positions

    def verdict(self, pipeline: Pipeline) -> Verdict:
        return self.trials.verdict(self.positions, pipeline)

    @property
    def plain(self) -> PlainRun:
        plain = self.trials.plain(self.trials.graph.cut(self.positions))
        assert plain, "only what the plain CPU runs can fail"
        return plain


def failing_part(trials: Trials, positions: Positions, pipeline: Pipeline) -> Positions | None:
    """All of them, if they fail. Where rounding could hide a fault, each half is judged alone."""
    verdict = trials.verdict(positions, pipeline)
    if verdict.wrong:
        return positions
    if verdict.status == "right" or len(positions) <= CONTEXT:
        return None
    middle = len(positions) // 2
    halves = positions[:middle], positions[middle - min(CONTEXT, middle // 2) :]
    return next(filter(None, (failing_part(trials, each, pipeline) for each in halves)), None)


def locate(trials: Trials, positions: Positions, pipeline: Pipeline) -> Located:
    """The first place that fails as they all do. A cut may bring on failures of other kinds."""
    seen = trials.verdict(positions, pipeline)

    def fails_in(some_runs: Trials, some: Positions) -> bool:
        return fail_alike(some_runs.verdict(some, pipeline), seen)

    alone = trials.only(seen.place.run if seen.place else 0)  # One run is quicker.
    if window := next(filter(partial(fails_in, alone), (*_parts(positions), positions)), None):
        return Located(alone, _narrowed(partial(fails_in, alone), window))
    return Located(trials, _narrowed(partial(fails_in, trials), positions))


def fail_alike(verdict: Verdict, seen: Verdict) -> bool:
    return verdict.wrong and signature_of(verdict) == signature_of(seen)


def _narrowed(fails: Fails, window: Positions) -> Positions:
    while part := next(filter(fails, _parts(window)), None):
        window = part
    window = _without_start(fails, _without_end(fails, window))
    while fewer := next(filter(fails, islice(shorter(window), MAX_REMOVALS_TRIED)), None):
        window = fewer
    return window


def _parts(positions: Positions) -> Iterator[Positions]:
    """In order, and overlapping. All of them together cost about one run of the whole."""
    size = max(-(-len(positions) // PARTS), CONTEXT)
    if len(positions) > 2 * (size + CONTEXT):
        for start in range(0, len(positions), size):
            yield positions[max(start - CONTEXT, 0) : start + size]


def _without_end(fails: Fails, positions: Positions) -> Positions:
    ends = range(1, len(positions))
    return positions[: 1 + bisect_left(ends, True, key=lambda end: fails(positions[:end]))]


def _without_start(fails: Fails, positions: Positions) -> Positions:
    size = 1
    while size < len(positions) and not fails(positions[-size:]):
        size *= 2
    return positions[-size:]
