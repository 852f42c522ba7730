"""Runs a program on both sides and judges it. Every experiment of triage goes through here."""

from collections.abc import Callable
from functools import lru_cache
from typing import Any

from fuzzsvc.ir.pipelines import BY_NAME
from fuzzsvc.ir.program import ProgramConfig
from fuzzsvc.oracles.reference_run import PATIENCE, ReferenceRun
from fuzzsvc.oracles.values import Verdict
from fuzzsvc.runner.errors import OutOfTime
from fuzzsvc.runner.sandbox import Sandbox

TRIAGE_LANE = "triage"


class Examiner:
    def __init__(self, sandbox: Sandbox, stop: Callable[[], bool] = lambda: False) -> None:
        self.sandbox = sandbox
        self.truth = lru_cache(maxsize=4)(lambda program: ReferenceRun(program, sandbox))
        self._stop = stop

    def trial(
        self,
        program: ProgramConfig,
        pipeline: str,
        *,
        patience: float = PATIENCE,
        **options: Any,
    ) -> Verdict:
        """On `reference`, the plain CPU is itself on trial, against NumPy."""
        if self._stop():
            raise OutOfTime
        truth = self.truth(program)
        record = (
            BY_NAME[pipeline]
            .without(options.pop("deleted", ()))
            .with_statement(options.pop("statement", ""))
        )
        if pipeline == "reference" or not truth.plain.completed:
            return truth.judge(truth.plain, record)
        limit = truth.time_limit(program.predictors, patience)
        options |= {"lane": TRIAGE_LANE, "poison": True, "printed": ()}
        shared = not options.get("fresh") and self.sandbox.calls_made(TRIAGE_LANE)
        outcome = self.sandbox.run(program, record, time_limit=limit, **options)
        if shared and (outcome.signal or outcome.hung):  # An earlier program may be to blame.
            outcome = self.sandbox.run(program, record, time_limit=limit, **options)
        return truth.judge(outcome)
