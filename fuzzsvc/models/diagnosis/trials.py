"""The question that every step asks: are these ops of the model right on this pipeline?

A piece is fed the values that the plain CPU run has at its edges, so errors do not carry over.
"""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache

import numpy as np

from fuzzsvc.ir.pipelines import Pipeline
from fuzzsvc.ir.program import ProgramConfig
from fuzzsvc.ir.tensor import Array, TensorConfig
from fuzzsvc.models.diagnosis.running import Runner
from fuzzsvc.models.graphs.graph import Feeds, Piece
from fuzzsvc.oracles.reference_run import SLOWDOWN
from fuzzsvc.oracles.rounding import FP32_GAIN
from fuzzsvc.oracles.values import Values, Verdict, bounds_for, distance, judge
from fuzzsvc.runner.outcome import Outcome

CONTEXT = 12  # By so many ops do neighbouring pieces overlap. Fusions seldom reach further.
PATIENCE, PATIENCE_PER_OP = 20.0, 0.05  # Before a predictor has hung. Passes take their time.
KEPT_BYTES = 256 * 2**20  # Of plain values. Others are computed again from the nearest.
MARGIN = 4  # On the one noisy run, whose largest error stands for every element's.
FEW = 8  # So few floats may be sizes or scale factors, which noise would turn into other shapes.


class Trials:
    def __init__(self, runner: Runner, runs: Sequence[Feeds], plain: Outcome) -> None:
        self.runner, self.graph, self.runs = runner, runner.model.graph, runs
        self._whole = PlainRun(runner, self.graph.whole, runs, plain)
        self._values: dict[str, list[Array]] = {}  # By run. The last used come last.
        self._plain = lru_cache(maxsize=2)(self._run_plain)
        self._seen: dict[tuple[Piece, Pipeline], Verdict] = {}
        self._alone: dict[int, Trials] = {}

    def only(self, run: int) -> "Trials":
        if len(self.runs) > 1 and run not in self._alone:
            plain = replace(self._whole.outcome, calls=[self._whole.outcome.calls[run]])
            self._alone[run] = Trials(self.runner, [self.runs[run]], plain)
        return self._alone.get(run, self)

    def verdict(self, positions: Collection[int], pipeline: Pipeline) -> Verdict:
        """It is remembered, without the values."""
        piece = self.graph.cut(positions)
        if (piece, pipeline) not in self._seen:
            plain = self.plain(piece)
            verdict = plain.judge(plain.run(pipeline)) if plain else Verdict("invalid")
            outcome = replace(verdict.outcome, calls=[[] for _ in verdict.outcome.calls])
            self._seen[piece, pipeline] = replace(verdict, outcome=outcome)
        return self._seen[piece, pipeline]

    def plain(self, piece: Piece) -> "PlainRun | None":
        """None if it is no model by itself."""
        return self._whole if piece is self.graph.whole else self._plain(piece)

    def _run_plain(self, piece: Piece) -> "PlainRun | None":
        if not piece.outputs:
            return None
        self._forget()
        missing = [name for name in piece.inputs if not self._is_known(name)]
        if missing and not self._compute(self.graph.computing(missing, self._values)):
            return None
        return self._compute(piece)

    def _is_known(self, name: str) -> bool:
        return name in self._values or name in self.graph.inputs

    def _compute(self, piece: Piece) -> "PlainRun | None":
        """Its inputs must be known. It also keeps the values at which the next piece may start."""
        for name in self._values.keys() & piece.inputs:
            self._values[name] = self._values.pop(name)
        runs = [
            {name: run[name] if name in run else self._values[name][n] for name in piece.inputs}
            for n, run in enumerate(self.runs)
        ]
        steps = [each for each in piece.ops if each not in self.graph.constants]
        read = {name for each in steps[-CONTEXT:] for name in self.graph.ops[each].reads}
        more = (name for each in steps for name in self.graph.results(each) if name in read)
        names = tuple(dict.fromkeys((*piece.outputs, *more)))
        outcome = self.runner.run(piece._replace(outputs=names), runs)
        if not outcome.completed:
            return None
        for column, name in enumerate(names):
            self._values.setdefault(name, [call[column] for call in outcome.calls])
        outcome.calls = [call[: len(piece.outputs)] for call in outcome.calls]
        return PlainRun(self.runner, piece, runs, outcome)

    def _forget(self) -> None:
        sizes = {name: sum(each.nbytes for each in runs) for name, runs in self._values.items()}
        excess = sum(sizes.values()) - KEPT_BYTES
        for name, size in sizes.items():
            if excess > 0:
                del self._values[name]
                excess -= size


@dataclass
class PlainRun:
    """The right results of one piece, and the error that they allow."""

    runner: Runner
    piece: Piece
    runs: Sequence[Feeds]
    outcome: Outcome

    @property
    def time_limit(self) -> float:
        return PATIENCE + PATIENCE_PER_OP * len(self.piece.ops) + SLOWDOWN * self.outcome.seconds

    def run(self, pipeline: Pipeline) -> Outcome:
        return self.runner.run(self.piece, self.runs, pipeline, self.time_limit)

    def judge(self, outcome: Outcome) -> Verdict:
        verdict = judge(self._outline, self.outcome.calls, outcome, lambda: self._spread)
        # Rounding can decide a shape too, as it does the number of boxes that a detector keeps.
        by_chance = verdict.symptom == "wrong-shape" and self._spread is None
        return Verdict("inconclusive", outcome) if by_chance else verdict

    @cached_property
    def _outline(self) -> ProgramConfig:
        """All that the oracle reads of a program: the data types that it works in."""
        types = self.runner.model.graph.tensors
        names = (name for each in self.piece.ops for name in self.runner.model.graph.results(each))
        tensors = {
            name: TensorConfig(*types[name])
            for name in (*self.piece.inputs, *names)
            if name in types
        }
        return ProgramConfig((), tensors, {}, ())

    @cached_property
    def _spread(self) -> Values | None:
        """How far the outputs move under noise of rounding size on every input and weight.

        That stands for each op's own rounding, and a deep network amplifies both alike. None if
        even their shapes change.
        """
        generator, size = np.random.default_rng(0), FP32_GAIN * bounds_for(self._outline).rounding

        def noisy(values: Array) -> Array:
            if values.dtype.kind != "f" or values.size <= FEW:
                return values
            factors = np.array([1 - size, 1 + size], values.dtype)
            pushed: Array = np.where(generator.integers(2, size=values.shape, dtype=bool), *factors)
            pushed *= values
            return pushed

        runs = [{name: noisy(each) for name, each in run.items()} for run in self.runs]
        calls = self.runner.run(self.piece, runs, change=noisy).calls
        right = self.outcome.calls
        if _shapes(calls) != _shapes(right):
            return None
        return [
            [
                np.broadcast_to(MARGIN * distance(moved, each).max(initial=0), each.shape)
                for moved, each in zip(*pair, strict=True)
            ]
            for pair in zip(calls, right, strict=True)
        ]


def _shapes(calls: Values) -> list[list[tuple[int, ...]]]:
    return [[each.shape for each in call] for call in calls]
