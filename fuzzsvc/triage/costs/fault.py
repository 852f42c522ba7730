"""The experiments that a slowdown or memory growth allows, and when it counts as shown or gone."""

from collections.abc import Callable
from dataclasses import dataclass, replace

from fuzzsvc.ir.pipelines import PIR, Pipeline
from fuzzsvc.ir.program import ProgramConfig
from fuzzsvc.oracles.costs import GONE, SLOW, Oracle, is_measurable, is_slow
from fuzzsvc.runner.errors import OutOfTime
from fuzzsvc.runner.outcome import Outcome
from fuzzsvc.runner.sandbox import Sandbox

CONFIRMATIONS = 3


@dataclass(frozen=True)
class CostFault:
    sandbox: Sandbox
    oracle: Oracle
    stop: Callable[[], bool] = lambda: False
    gone: float = GONE

    def measure(self, program: ProgramConfig, pipeline: Pipeline = PIR) -> Outcome:
        """It has no readings if the program fails, or is none that the oracle can judge."""
        if self.stop():
            raise OutOfTime
        if not (is_measurable(program) and self.oracle.can_judge(program)):
            return Outcome()
        return self.sandbox.measure(program, pipeline, self.oracle.measuring(program))

    def is_shown(self, program: ProgramConfig, outcome: Outcome) -> bool:
        return bool(outcome.readings and self.oracle.faults(program, outcome.readings))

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
        """What brings a great slowdown just within the bound has surely made a difference."""
        is_great = outcome.readings and is_slow(*outcome.readings, GONE * SLOW)
        return replace(self, gone=SLOW) if is_great and self.oracle.symptom == "slow" else self

    def confirm(self, program: ProgramConfig, times: int = CONFIRMATIONS) -> Outcome | None:
        """The last of several long measurements, each in a fresh process, if all show it."""
        thorough, outcome = self.thorough(), None
        for _ in range(times):
            if not thorough.is_shown(program, outcome := thorough.measure(program)):
                return None
        return outcome
