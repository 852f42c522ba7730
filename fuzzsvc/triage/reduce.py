"""Makes a failing program as small and as plain as its fault allows."""

import time
from collections.abc import Callable
from functools import partial

import numpy as np

from fuzzsvc.formats.native import has_native_form
from fuzzsvc.ir.blocks import has_blocks
from fuzzsvc.ir.program import ProgramConfig
from fuzzsvc.oracles.rounding import is_quantised
from fuzzsvc.transform import control_flow, cutting, edits, variations
from fuzzsvc.transform.reshaping import Programs, repaired, size_of, valid
from fuzzsvc.triage.fault import Fault, signature_of
from fuzzsvc.triage.records.cause import Signature, family_of
from fuzzsvc.triage.records.conditions import added_conditions

Step = Callable[[ProgramConfig], Programs]  # It only proposes; the fault decides.

SLOW_ELEMENTS = 20_000  # Beyond this, shrinking first pays for itself in quicker experiments.
READABLE_ELEMENTS = 100  # Up to this, telling the axes apart is worth more than a smaller size.
PLAIN_POST_OP = "tanh"  # Unlike relu, it changes every value, even its own results.


class Reducer:
    def __init__(self, fault: Fault, program: ProgramConfig, seconds: float) -> None:
        self.fault = fault
        self.program = program
        # Candidates that failed in some other way. Each may show a second cause.
        self.other_failures: dict[Signature, ProgramConfig] = {}
        self._deadline = time.monotonic() + seconds

    def reduce_ops(self) -> ProgramConfig:
        if size_of(self.program) > SLOW_ELEMENTS:
            self._exhaust(_plainer(variations.much_smaller_shapes, must_shrink=True))
        self._exhaust(control_flow.fewer_blocks)
        self._exhaust(self._fewer_ops, cutting.fewer_outputs)
        self._exhaust(
            control_flow.fewer_blocks,
            control_flow.simpler_blocks,
            self._taken_branches,
            cutting.bypasses,
            cutting.fewer_operands,
            _plainer(variations.simpler_histories),
            self._fewer_ops,
        )
        return self.program

    def reduce_details(self) -> ProgramConfig:
        self._look_behind_shape_check()
        self._exhaust(
            control_flow.fewer_blocks,
            self._plainer_post_ops,
            _plainer(variations.simpler_ops),
            _plainer(variations.smaller_shapes, must_shrink=True),
            _plainer(variations.simpler_histories),
            cutting.bypasses,
            self._fewer_ops,
        )
        if size_of(self.program) > READABLE_ELEMENTS:
            merging = partial(variations.smaller_shapes, merge=True)
            self._exhaust(_plainer(merging, must_shrink=True))
        return self.program

    def reduce_data(self) -> ProgramConfig:
        if not is_quantised(self.program):  # Its scales are calibrated to its data.
            self._accept_first(variations.rounder_data(self.program))
        readable = edits.readable(self.program)
        # A pass may look at names, and better ones are not worth the loss of the fault.
        return readable if self.fault.shows_in(readable, alike=True) else self.program.with_data()

    def _exhaust(self, *steps: Step) -> None:
        """Until no step helps. A step is not tried again on a program that it could not shrink."""
        settled: dict[Step, ProgramConfig] = {}
        while pending := [step for step in steps if settled.get(step) is not self.program]:
            while self._accept_first(pending[0](self.program)):
                pass
            settled[pending[0]] = self.program
            steps = (*(step for step in steps if step != pending[0]), pending[0])

    def _accept_first(self, candidates: Programs) -> bool:
        finite, native = self._is_finite(self.program), has_native_form(self.program)
        for candidate in candidates:
            if time.monotonic() > self._deadline:
                break
            if native and not has_native_form(candidate):
                continue  # Paddle 3's users can meet this one, and could not meet the smaller.
            if finite and not self._is_finite(candidate):
                continue
            if self._keeps_fault(candidate):
                self.program = candidate
                return True
            if not self.fault.flaky and (verdict := self.fault.run(candidate)).wrong:
                self.other_failures.setdefault(signature_of(verdict), candidate)
        return False

    def _keeps_fault(self, candidate: ProgramConfig) -> bool:
        """It must fail alike, or the reduction could slide into another fault at the same site."""
        fault = self.fault
        # An op that chokes on a shape which the guilty pass has spoilt only passes on the news.
        root = bool(fault.passes) and fault.signature.kind == "error"
        root = (
            root
            and len(candidate.ops) < len(self.program.ops)
            and fault.run(candidate).symptom == "wrong-shape"
        )
        if verdict := fault.shows_in(candidate, alike=not root):
            self.fault = fault.showing(verdict)
        return bool(verdict)

    def _look_behind_shape_check(self) -> None:
        """Shape inference runs before the kernel, so it can hide what a fusion really does."""
        if self.fault.passes and self.fault.signature.is_shape_check:
            for candidate in _plainer(variations.simpler_ops)(self.program):
                verdict = self.fault.shows_in(candidate)
                if verdict and signature_of(verdict) != self.fault.signature:
                    self.program, self.fault = candidate, self.fault.showing(verdict)
                    return

    def _is_finite(self, program: ProgramConfig) -> bool:
        """NaN has faults of its own, which a reduction must not drift into."""
        calls = self.fault.experiments.reference(program).plain.calls
        return all(np.isfinite(each).all() for call in calls for each in call)

    def _plainer_post_ops(self, program: ProgramConfig) -> Programs:
        """If a pass goes wrong whichever op it folds in, all its failures reduce to one form."""
        values = self.fault.experiments.reference(program).tensors[0]
        for index, producers in enumerate(edits.producers_of(program) if self.fault.passes else ()):
            if producers and family_of(program.ops[index].type) != family_of(PLAIN_POST_OP):
                changed = edits.with_activation(program, index, values, PLAIN_POST_OP)
                yield from valid(program, filter(None, [changed]))

    def _taken_branches(self, program: ProgramConfig) -> Programs:
        if has_blocks(program):
            values = self.fault.experiments.reference(program).tensors
            yield from control_flow.named_as_taken(program, values[-1] | program.feeds()[-1])

    def _fewer_ops(self, program: ProgramConfig) -> Programs:
        if len(program.ops) > 1:
            place = self.fault.run(program).place
            values = self.fault.experiments.reference(program).tensors
            yield from cutting.fewer_ops(program, values, place and program.outputs[place.output])


def _plainer(step: Step, must_shrink: bool = False) -> Step:
    """Its valid candidates that add no unusual condition, such as a dimension of 1."""
    tried = set()

    def candidates(program: ProgramConfig) -> Programs:
        for changed in step(program):
            # By what it changes, so that it is not tried again after each other change.
            change = frozenset(edits.outline(program) ^ edits.outline(changed))
            if change in tried:
                continue
            tried.add(change)
            candidate = repaired(changed, program)
            if not candidate or added_conditions(program, candidate):
                continue
            if not must_shrink or _bulk(candidate) < _bulk(program):
                yield candidate

    return candidates


def _bulk(program: ProgramConfig) -> tuple[int, int]:
    return size_of(program), sum(len(each.shape) for each in edits.leaves_of(program).values())
