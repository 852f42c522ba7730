"""Narrows a failing model down to the fewest ops that fail by themselves."""

from collections.abc import Callable
from itertools import islice

from fuzzsvc.ir.pipelines import Pipeline
from fuzzsvc.models.diagnosis.trials import Trials
from fuzzsvc.transform.variations import shorter
from fuzzsvc.triage.fault import signature_of

Positions = tuple[int, ...]
Fails = Callable[[Positions], bool]

CONTEXT = 12  # Ops before a cut. Fusions and layouts seldom reach further.
MAX_REMOVALS_TRIED = 40  # In a row. Triage goes on from there.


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


def locate(trials: Trials, positions: Positions, pipeline: Pipeline) -> Positions:
    """The first place that fails as they all do. A cut may bring on failures of other kinds."""
    signature = signature_of(trials.verdict(positions, pipeline))

    def fails(some: Positions) -> bool:
        verdict = trials.verdict(some, pipeline)
        return verdict.wrong and signature_of(verdict) == signature

    window = _without_start(fails, _without_end(fails, positions))
    while fewer := next(filter(fails, islice(shorter(window), MAX_REMOVALS_TRIED)), None):
        window = fewer
    return window


def _without_end(fails: Fails, positions: Positions) -> Positions:
    """Bisection. It drops a start that is right whenever it can, so that trials get smaller."""
    start, right_until, end = 0, 0, len(positions)
    while end - right_until > 1:
        middle = (right_until + end) // 2
        if fails(positions[start:middle]):
            end = middle
            continue
        right_until = middle
        if middle - CONTEXT > start + CONTEXT and fails(positions[middle - CONTEXT : end]):
            start = middle - CONTEXT
    return positions[start:end]


def _without_start(fails: Fails, positions: Positions) -> Positions:
    size = 1
    while size < len(positions) and not fails(positions[-size:]):
        size *= 2
    return positions[-size:]
