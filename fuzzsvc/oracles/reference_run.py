"""The right results of one program, and the error that they allow."""

from dataclasses import replace
from functools import cached_property

import numpy as np

from fuzzsvc.ir.errors import InvalidProgram
from fuzzsvc.ir.life_cycle import workload
from fuzzsvc.ir.pipelines import LEGACY, REFERENCE, Pipeline
from fuzzsvc.ir.program import ProgramConfig
from fuzzsvc.ir.tensor import Array
from fuzzsvc.ir.unrolling import unrolled
from fuzzsvc.ops.reference import evaluate
from fuzzsvc.ops.validity import validate
from fuzzsvc.oracles import rounding
from fuzzsvc.oracles.values import Values, Verdict, bounds_for, judge, least_allowed
from fuzzsvc.runner.errors import Exhausted
from fuzzsvc.runner.exhaustion import out_of_own_memory
from fuzzsvc.runner.outcome import Outcome
from fuzzsvc.runner.sandbox import Sandbox
from fuzzsvc.transform.edits import results_of

# A predictor under test may take this long, plus a multiple of the plain run, before it has hung.
PATIENCE = 2.0
SLOWDOWN = 30


class ReferenceRun:
    """What the plain CPU makes of one program. Each part is computed when first needed.

    A part that meets a limit raises `Exhausted`, which `judge` turns into a verdict.
    """

    def __init__(self, program: ProgramConfig, sandbox: Sandbox, plain: Outcome | None = None):
        self.program = program
        self._flat = unrolled(program)
        self._sandbox = sandbox
        self.plain = plain or sandbox.run(program, REFERENCE)

    @cached_property
    def tensors(self) -> list[dict[str, Array]]:
        """The value of every result that is read or fetched, in each run."""
        names = tuple(name for results in results_of(self._flat) for name in results)
        if set(names) <= set(self.program.outputs):
            names, calls = self.program.outputs, self.plain.calls
        else:
            calls = self._run_plain(replace(self._flat, outputs=names))
        runs = [dict(zip(names, call, strict=True)) for call in calls]
        return runs or [{} for _ in self.program.runs]

    @cached_property
    def spread(self) -> Values | None:
        return rounding.spread(self._flat, self.plain.calls, self.tensors, self._run_plain)

    @cached_property
    def by_numpy(self) -> Values | None:
        """The ops' NumPy references, in the types that the shape rules infer."""
        try:
            runs, signatures = evaluate(self.program), validate(self.program, True)[0]
        except InvalidProgram:
            return None
        with np.errstate(all="ignore"):
            return runs and [
                [
                    each.astype(signatures[name].dtype)
                    for name, each in zip(self.program.outputs, outputs, strict=True)
                ]
                for outputs in runs
            ]

    def time_limit(self, patience: float = PATIENCE) -> float:
        return patience + SLOWDOWN * self.plain.seconds * workload(self.program)

    def right(self, pipeline: Pipeline) -> Values:
        return self.plain.calls if pipeline.optimised else (self.by_numpy or [])

    @np.errstate(all="ignore")
    def allowed(self, pipeline: Pipeline) -> Values:
        """The whole error that `judge` lets pass."""
        bounds = bounds_for(self.program)
        rows = []
        for run, outputs in enumerate(self.right(pipeline)):
            floors = [least_allowed(self.program, each, bounds) for each in outputs]
            spreads = self.spread[run] if self.spread else floors
            pairs = zip(floors, spreads, strict=True)
            rows.append([own + more if own.shape == more.shape else own for own, more in pairs])
        return rows

    def judge(self, outcome: Outcome, pipeline: Pipeline = LEGACY) -> Verdict:
        if self.plain.exhausted:
            return Verdict("exhausted", self.plain)
        try:
            right = self.right(pipeline)
            if not (self.plain.completed and right):
                return Verdict("invalid", self.plain)
            return judge(self.program, right, outcome, lambda: self.spread)
        except Exhausted as exhausted:
            return Verdict("exhausted", replace(outcome, exhausted=exhausted))
        except MemoryError:
            return Verdict("exhausted", replace(outcome, exhausted=out_of_own_memory()))

    def _run_plain(self, program: ProgramConfig) -> Values:
        outcome = self._sandbox.run(program, REFERENCE)
        if outcome.exhausted:  # An estimate that lacks a part would allow too little.
            raise outcome.exhausted
        return outcome.calls
