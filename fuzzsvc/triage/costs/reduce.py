"""Makes a costly workload as plain as its fault allows. Its tensors stay of a realistic size."""

import statistics
import time
from collections.abc import Callable
from dataclasses import replace
from itertools import chain
from typing import NamedTuple

from fuzzsvc.ir.program import ProgramConfig, Settings
from fuzzsvc.runner.outcome import Outcome
from fuzzsvc.runner.workload import is_series
from fuzzsvc.transform import control_flow, cutting, edits, variations, workloads
from fuzzsvc.transform.reshaping import LARGE, Programs, valid, with_size_replaced
from fuzzsvc.triage.costs.fault import CostFault

LONG_CALL = 0.004  # Seconds. Beyond this, a smaller size pays for itself in quicker experiments.


class Reduced(NamedTuple):
    program: ProgramConfig
    outcome: Outcome


def reduce(fault: CostFault, start: Reduced, seconds: float) -> Reduced:
    fault = fault.seen_as(start.outcome)
    deadline, best = time.monotonic() + seconds, start

    def exhaust(step: Callable[[], Programs]) -> None:
        nonlocal best
        candidates = step()
        while time.monotonic() < deadline and (program := next(candidates, None)):
            if fault.is_kept(program, outcome := fault.measure(program)):
                best = Reduced(program, outcome)
                candidates = step()

    exhaust(lambda: _plainer_uses(best.program))
    if fault.oracle.symptom == "slow" and not is_series(best.program):
        exhaust(lambda: _quicker(*best))
    exhaust(lambda: _fewer_ops(best.program))
    return best


def _plainer_uses(program: ProgramConfig) -> Programs:
    if program.settings != Settings():
        yield replace(program, settings=Settings())
    if workloads.has_own_runs(program):
        yield workloads.on_one_shape(program)
    if len(program.runs) > workloads.MANY_RUNS:
        yield replace(program, runs=program.runs[: workloads.MANY_RUNS])


def _fewer_ops(program: ProgramConfig) -> Programs:
    subsets = variations.shorter(tuple(range(len(program.ops))))
    parts = filter(None, (workloads.part(program, kept) for kept in subsets))
    smaller = chain(control_flow.fewer_blocks(program), parts, cutting.bypasses(program))
    return smaller if workloads.has_own_runs(program) else map(workloads.repeated, smaller)


def _quicker(program: ProgramConfig, outcome: Outcome) -> Programs:
    """With one of its largest dimensions cut down."""
    assert outcome.readings
    excess = statistics.median(outcome.readings.onednn) / LONG_CALL
    sizes = {size for each in edits.leaves_of(program).values() for size in each.shape}
    for size in sorted(sizes, reverse=True)[:2] if excess > 1 else ():
        if (smaller := max(size // (4 if excess > 4 else 2), LARGE)) < size:
            yield from valid(program, [with_size_replaced(program, size, smaller)])
