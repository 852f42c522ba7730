"""The experiments that a slowdown or memory growth allows, and when it counts as shown or gone."""

import math
import statistics
from collections.abc import Callable
from dataclasses import dataclass, replace

from fuzzsvc.ir.pipelines import PIR, Pipeline
from fuzzsvc.ir.program import ProgramConfig
from fuzzsvc.oracles.costs import GONE, SLOW, Oracle, is_measurable
from fuzzsvc.runner.errors import OutOfTime
from fuzzsvc.runner.outcome import Outcome
from fuzzsvc.runner.sandbox import MEASURING_LIMIT, Sandbox

CONFIRMATIONS = 3


@dataclass(frozen=True)
class CostFault:
    sandbox: Sandbox
    oracle: Oracle
    stop: Callable[[], bool] = lambda: False
    # Factors, as the oracle has one.
    kept: float = SLOW
    gone: float = GONE
    time_limit: float = MEASURING_LIMIT

    def measure(self, program: ProgramConfig, pipeline: Pipeline = PIR) -> Outcome:
        """It has no readings if the program fails, or is none that the oracle can judge.

        Raises Exhausted.
        """
        if self.stop():
            raise OutOfTime
        if not (is_measurable(program) and self.oracle.can_judge(program)):
            return Outcome()
        how = self.oracle.measuring(program)
        outcome = self.sandbox.measure(program, pipeline, how, self.time_limit)
        if outcome.exhausted:
            raise outcome.exhausted
        return outcome

    def is_shown(self, program: ProgramConfig, outcome: Outcome) -> bool:
        return bool(outcome.readings and self.oracle.faults(program, outcome.readings))

    def is_kept(self, program: ProgramConfig, outcome: Outcome) -> bool:
        """Or an edit could slide from a great slowdown into another, which hardly shows."""
        strict = self.oracle._replace(factor=max(self.kept, self.oracle.factor))
        return replace(self, oracle=strict).is_shown(program, outcome)

    def is_gone(self, program: ProgramConfig, outcome: Outcome) -> bool:
        """Clearly so. Between this and `is_shown`, an experiment proves nothing."""
        lenient = self.oracle._replace(factor=self.gone)
        return bool(outcome.readings and not lenient.faults(program, outcome.readings))

    def shows_in(self, program: ProgramConfig) -> bool:
        return self.is_shown(program, self.measure(program))

    def is_cured_on(self, program: ProgramConfig, pipeline: Pipeline) -> bool:
        return self.is_gone(program, self.measure(program, pipeline))

    def thorough(self) -> "CostFault":
        return replace(self, oracle=self.oracle._replace(thorough=True))

    def seen_as(self, outcome: Outcome) -> "CostFault":
        """The greater a slowdown, the more an edit must keep of it, and the less a cure must do."""
        if self.oracle.symptom != "slow" or not outcome.readings:
            return self
        ours, theirs = map(statistics.median, outcome.readings)
        kept = math.sqrt(self.oracle.factor * ours / theirs)
        return replace(self, kept=kept, gone=SLOW if ours / theirs >= GONE * SLOW else GONE)

    def confirm(self, program: ProgramConfig, times: int = CONFIRMATIONS) -> Outcome | None:
        """The last of several long measurements, each in a fresh process, if all show it."""
        thorough, outcome = self.thorough(), None
        for _ in range(times):
            if not thorough.is_shown(program, outcome := thorough.measure(program)):
                return None
        return outcome
