"""The one question that every step of triage asks: what does this program do on this pipeline?

An intervention is an edit of either: `Pipeline.without` a pass, or anything in `transform`.
"""

from collections.abc import Callable
from functools import lru_cache
from weakref import WeakKeyDictionary

from fuzzsvc.ir.pipelines import Pipeline
from fuzzsvc.ir.program import ProgramConfig
from fuzzsvc.oracles.oracle import Oracle, compare_values
from fuzzsvc.oracles.reference_run import PATIENCE, ReferenceRun
from fuzzsvc.oracles.values import Verdict
from fuzzsvc.runner.errors import OutOfTime
from fuzzsvc.runner.outcome import Outcome
from fuzzsvc.runner.sandbox import Sandbox

LANE = "triage"
REPEATS = 6  # A fault that shows half the time then hides from one experiment in 64.

Answers = WeakKeyDictionary[ProgramConfig, dict[tuple[Pipeline, Oracle], Verdict]]


class Experiments:
    def __init__(self, sandbox: Sandbox, stop: Callable[[], bool] = lambda: False) -> None:
        self.sandbox = sandbox
        self.reference = lru_cache(maxsize=4)(lambda program: ReferenceRun(program, sandbox))
        self._stop = stop
        self._seen: Answers = WeakKeyDictionary()
        self._insisted: Answers = WeakKeyDictionary()

    def run(
        self,
        program: ProgramConfig,
        pipeline: Pipeline,
        oracle: Oracle = compare_values,
        *,
        fresh: bool = False,
        patience: float = PATIENCE,
    ) -> Verdict:
        """The answer is remembered, but a `fresh` process is always asked anew."""
        if self._stop():
            raise OutOfTime
        seen = self._seen.setdefault(program, {})
        if fresh or (pipeline, oracle) not in seen:
            reference = self.reference(program)
            limit = reference.time_limit(patience)
            verdict = oracle(
                reference, pipeline, lambda: self._execute(program, pipeline, fresh, limit)
            )
            if verdict.wrong and program.others and verdict.outcome.ended_in_other:
                verdict = Verdict("invalid", verdict.outcome)  # It says nothing of this program.
            seen[pipeline, oracle] = verdict
        return seen[pipeline, oracle]

    def insist(
        self, program: ProgramConfig, pipeline: Pipeline, oracle: Oracle, patience: float
    ) -> Verdict:
        """For a fault that comes and goes: in fresh processes, until one is not right."""
        seen = self._insisted.setdefault(program, {})
        if (pipeline, oracle) not in seen:
            for _ in range(REPEATS):
                verdict = self.run(program, pipeline, oracle, fresh=True, patience=patience)
                if verdict.status != "right":
                    break
            seen[pipeline, oracle] = verdict
        return seen[pipeline, oracle]

    def forget_process(self) -> None:
        """A wrong kernel may have written anywhere."""
        self.sandbox.retire(LANE)

    def _execute(
        self, program: ProgramConfig, pipeline: Pipeline, fresh: bool, limit: float
    ) -> Outcome:
        def attempt() -> Outcome:
            return self.sandbox.run(
                program, pipeline, lane=LANE, fresh=fresh, poison=True, time_limit=limit
            )

        used = self.sandbox.calls_made(LANE)
        outcome = attempt()
        # If the shared process has died, an earlier program may be to blame.
        died = (outcome.signal or outcome.hung) and used and not self.sandbox.calls_made(LANE)
        return attempt() if died else outcome
