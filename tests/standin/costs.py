"""A stand-in with planted costs. Its readings are computed, so they are the same on any machine."""

from collections.abc import Callable
from typing import NamedTuple

from fuzzsvc.runner.outcome import Outcome
from fuzzsvc.runner.workload import Readings
from fuzzsvc.transform.workloads import first_run
from tests.standin.sandbox import StandIn

PLAIN_SECONDS, PLAIN_LEAK = 0.0005, 150


class PlantedCost(NamedTuple):
    holds: Callable  # Of the program and the outcome of an ordinary run.
    factor: float = 1.0
    leak: int = 0  # Bytes a call.


class CostlyStandIn(StandIn):
    def __init__(self, *costs):
        super().__init__()
        self.costs, self.measurements = costs, 0

    def measure(self, program, pipeline, how, time_limit):
        self.measurements += 1
        ran = self.run(first_run(program), pipeline)
        held = [each for each in self.costs if ran.kernels and each.holds(program, ran)]
        rounds = range(how.arguments[0])
        if how.function == "seconds_per_call":
            factor = max((each.factor for each in held), default=1)
            sides = ([PLAIN_SECONDS * each for _ in rounds] for each in (factor, 1))
        else:
            leaks = PLAIN_LEAK + sum(each.leak for each in held), PLAIN_LEAK
            sides = ([each * how.arguments[1] * turn for turn in rounds] for each in leaks)
        return Outcome(readings=Readings(*sides))

    def run_script(self, text, time_limit):
        """Scripts of costs need Paddle itself, so only their syntax is checked here."""
        compile(text, "reproduce.py", "exec")
        return 1, ""
