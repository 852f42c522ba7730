"""Makes a failing program as small and as plain as its fault allows."""

import math
import time
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial

import numpy as np

from fuzzsvc.ir.program import ProgramConfig
from fuzzsvc.ir.tensor import TensorConfig, is_float
from fuzzsvc.oracles.rounding import is_quantised
from fuzzsvc.transform import edits, variations
from fuzzsvc.transform.reshaping import repaired, size_of, with_tensors
from fuzzsvc.transform.variations import Programs
from fuzzsvc.triage.blame import Fault
from fuzzsvc.triage.conditions import conditions_of

Step = Callable[[ProgramConfig], Programs]

SLOW_ELEMENTS = 20_000  # Beyond this, shrinking first pays for itself in quicker experiments.
READABLE_ELEMENTS = 100  # Up to this, telling the axes apart is worth more than a smaller size.


class Reducer:
    def __init__(self, fault: Fault, program: ProgramConfig, seconds: float) -> None:
        self.fault = fault
        self.program = program.with_data()
        self._deadline = time.monotonic() + seconds

    def reduce_ops(self) -> None:
        if size_of(self.program) > SLOW_ELEMENTS:
            self._exhaust(self._plainer(variations.much_smaller_shapes, must_shrink=True))
        self._exhaust(self._fewer_ops, self._fewer_outputs)
        self._exhaust(self._bypasses, self._plainer(variations.simpler_histories), self._fewer_ops)

    def reduce_details(self) -> None:
        self._exhaust(
            self._plainer(variations.simpler_ops),
            self._plainer(variations.smaller_shapes, must_shrink=True),
            self._plainer(variations.simpler_histories),
            self._bypasses,
            self._fewer_ops,
        )

        if size_of(self.program) > READABLE_ELEMENTS:
            self._exhaust(
                self._plainer(partial(variations.smaller_shapes, merge=True), must_shrink=True)
            )

    def reduce_data(self) -> None:
        if not is_quantised(self.program):  # Its scales are calibrated to its data.
            self._accept_first(self._rounder_data(self.program))
        # A pass that looks at names is not worth the loss of the fault.
        self._deadline = math.inf
        self._accept_first(iter([edits.readable(self.program)]))

    def _exhaust(self, *steps: Step) -> None:
        """Until no step helps. A step is not tried again on a program that it could not shrink."""
        settled: dict[Step, ProgramConfig] = {}
        while pending := [step for step in steps if settled.get(step) is not self.program]:
            while self._accept_first(pending[0](self.program)):
                pass
            settled[pending[0]] = self.program
            steps = (*(step for step in steps if step != pending[0]), pending[0])

    def _accept_first(self, candidates: Programs) -> bool:
        finite = self._is_finite(self.program)
        for candidate in candidates:
            if time.monotonic() > self._deadline:
                break
            if finite and not self._is_finite(candidate):
                continue
            if verdict := self.fault.shows_in(candidate):
                self.program, self.fault.verdict = candidate, verdict
                return True
        return False

    def _is_finite(self, program: ProgramConfig) -> bool:
        """NaN has faults of its own, which a reduction must not drift into."""
        calls = self.fault.examiner.truth(program).plain.calls
        return all(np.isfinite(each).all() for call in calls for each in call)

    def _fewer_ops(self, program: ProgramConfig) -> Programs:
        if len(program.ops) == 1:
            return
        values = self.fault.examiner.truth(program).tensors
        for kept in self._subsets(program):
            if candidate := edits.keep_ops(program, kept, values):
                yield from variations.valid(program, [candidate])

    def _subsets(self, program: ProgramConfig) -> Iterator[tuple[int, ...]]:
        indices = tuple(range(len(program.ops)))
        if place := self.fault.verdict.place:
            wrong = edits.tidied(replace(program, outputs=(program.outputs[place.output],)))
            if 0 < len(wrong.ops) < len(indices):
                yield tuple(index for index in indices if program.ops[index] in wrong.ops)
        yield from variations.shorter(indices)
        # Some ops are valid only in pairs, such as quantize_linear and dequantize_linear.
        for index, producers in enumerate(edits.producers_of(program)):
            if len(producers) == 1 and len(indices) > 2:
                yield tuple(each for each in indices if each not in (index, *producers))

    def _fewer_outputs(self, program: ProgramConfig) -> Programs:
        kept = variations.shorter(program.outputs)
        return variations.valid(
            program, (edits.tidied(replace(program, outputs=each)) for each in kept)
        )

    def _bypasses(self, program: ProgramConfig) -> Programs:
        """Cutting an op out of the middle parts its neighbours; this joins them."""
        leaves = edits.leaves_of(program)
        for index, op in enumerate(program.ops):
            for operand in dict.fromkeys(op.reads()):
                if operand not in leaves:
                    yield from variations.valid(program, [edits.bypass(program, index, operand)])
            for producer in edits.producers_of(program)[index] if is_quantised(program) else ():
                operand = next(program.ops[producer].reads(), "")
                if operand not in leaves:
                    yield from variations.valid(program, [edits.bypass(program, index, operand)])

    def _plainer(self, step: Step, must_shrink: bool = False) -> Step:
        """A new oddity, such as a dimension of 1, would invite a different fault."""
        refused = set()

        def candidates(program: ProgramConfig) -> Programs:
            before = conditions_of(program).keys()
            for changed in step(program):
                change = _difference(program, changed)
                if change in refused:
                    continue
                refused.add(change)
                candidate = repaired(changed, program)
                if not candidate or not conditions_of(candidate).keys() <= before:
                    continue
                if not must_shrink or _bulk(candidate) < _bulk(program):
                    yield candidate

        return candidates

    def _rounder_data(self, program: ProgramConfig) -> Programs:
        floats = [name for name, each in edits.leaves_of(program).items() if is_float(each.dtype)]
        for step in (1, 0.5, 0.1, 0.01, 0.001):
            yield from variations.valid(
                program, [with_tensors(program, floats, partial(_rounded, step))]
            )


def _rounded(step: float, name: str, tensor: TensorConfig) -> TensorConfig:
    """Away from zero, which keeps divisors and signs as they were."""
    values = tensor.values(name).astype(float)
    rounded = np.sign(values) * np.ceil(np.abs(values) / step - 1e-3) * step
    # Values that become equal would leave the reader unable to tell which went where.
    if len(np.unique(rounded)) < min(len(np.unique(values)), 6):
        rounded = _rounded(step / 10, name, tensor).values(name) if step > 1e-3 else values
    with np.errstate(over="ignore"):
        return TensorConfig.of(np.asarray(np.round(rounded, 12)).astype(tensor.dtype), tensor.lod)


def _bulk(program: ProgramConfig) -> tuple[int, int]:
    return size_of(program), sum(len(each.shape) for each in edits.leaves_of(program).values())


def _difference(program: ProgramConfig, changed: ProgramConfig) -> frozenset[str]:
    """Names a change, so that it is tried once and not again after each other change."""
    return frozenset(_facts(program) ^ _facts(changed))


def _facts(program: ProgramConfig) -> set[str]:
    facts = {repr((program.predictors, program.precision, program.settings, program.outputs))}
    facts.add(repr([id(each) for each in program.earlier]))
    facts.add(repr([run.fresh_thread for run in program.runs]))
    groups = (program.inputs, program.weights, *(run.inputs for run in program.runs))
    for group, tensors in enumerate(groups):
        facts.update(repr((group, name, each.shape, each.dtype)) for name, each in tensors.items())
    for op in program.ops:
        facts.update(repr((op.outputs, each)) for each in (*op.attrs.items(), *op.inputs.items()))
    return facts
