"""Decides whether oneDNN costs too much time or memory, against the same predictor without it."""

import math
import statistics
from itertools import pairwise
from typing import Literal, NamedTuple, get_args

from fuzzsvc.formats.native import has_native_form
from fuzzsvc.ir.program import ProgramConfig, Settings
from fuzzsvc.runner.workload import Measuring, Readings, is_series
from fuzzsvc.transform.workloads import largest_tensor

CostSymptom = Literal["slow", "memory-growth"]
COST_SYMPTOMS: tuple[CostSymptom, ...] = get_args(CostSymptom)

# Times the plain run. A slowdown is reported from the first on, and is gone below the second,
# so that one near either does not come and go.
SLOW, GONE = 3.0, 2.0
# Lost in a call, for each unit of the factor. Any oneDNN op has some tens of microseconds of
# overhead, which is a large multiple of a quick op's time and matters to nobody.
LEAST_LOSS = 70e-6
REALISTIC_ELEMENTS = 2_048  # Of a program's largest input or result.
LEAST_LEAK = 128  # Bytes a call, beyond twice what the plain predictor keeps.
WARM_UP_ROUNDS = 3  # In which bounded caches fill.
SHAPES_CACHED = 12  # A round has at least as many calls. Paddle's default capacity is 10.


class Oracle(NamedTuple):
    """How to measure, and how to judge the readings."""

    symptom: CostSymptom
    thorough: bool = False
    factor: float = SLOW

    def measuring(self, program: ProgramConfig) -> Measuring:
        if self.symptom == "slow":
            return Measuring("seconds_per_call", (12 if self.thorough else 4,))
        rounds = WARM_UP_ROUNDS + (12 if self.thorough else 3)
        return Measuring("bytes_held", (rounds, self.calls_per_round(program)))

    def calls_per_round(self, program: ProgramConfig) -> int:
        """For memory. A call on a new shape takes a millisecond or more."""
        return SHAPES_CACHED * (1 + self.thorough * (1 if is_series(program) else 9))

    def can_judge(self, program: ProgramConfig) -> bool:
        if self.symptom == "slow":
            return largest_tensor(program) >= REALISTIC_ELEMENTS
        return (program.settings.cache_capacity or 0) <= SHAPES_CACHED

    def faults(self, program: ProgramConfig, readings: Readings) -> bool:
        if self.symptom == "slow":
            return is_slow(*readings, self.factor)
        return keeps_growing(*readings, self.calls_per_round(program))


def is_measurable(program: ProgramConfig) -> bool:
    """One predictor of a Paddle 3 model, on one thread: idle math threads burn CPU time."""
    plain = Settings(cache_capacity=program.settings.cache_capacity)
    alone = program.predictors == 1 and not (program.earlier or program.steps)
    return (
        alone
        and (program.settings, program.precision) == (plain, "fp32")
        and not (program.has_verbatim_ops or any(run.fresh_thread for run in program.runs))
        and has_native_form(program)
    )


def is_slow(onednn: list[float], plain: list[float], factor: float) -> bool:
    """In three rounds of four, each against the plain round that ran beside it."""
    slow = [
        ours >= max(factor * plain[turn], plain[turn] + factor * LEAST_LOSS)
        for turn, ours in enumerate(onednn)
    ]
    return sum(slow) >= math.ceil(0.75 * len(slow))


def keeps_growing(onednn: list[float], plain: list[float], calls: int) -> bool:
    """In every third of the rounds, in the last at least half as fast as in the first."""
    ours, theirs = (growth_by_third(each, calls) for each in (onednn, plain))
    least = LEAST_LEAK + 2 * max(statistics.median(theirs), 0)
    return min(ours) >= least and ours[-1] >= ours[0] / 2


def growth_by_third(held: list[float], calls: int) -> list[float]:
    """In bytes a call."""
    third = (len(held) - WARM_UP_ROUNDS) // 3
    ends = held[WARM_UP_ROUNDS - 1 :: third]
    return [(after - before) / (third * calls) for before, after in pairwise(ends)]
