"""The way of one failure through triage: recognise it, or confirm, reduce and analyse it."""

import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import Literal, NamedTuple

import numpy as np

from fuzzsvc.formats.native import has_native_form
from fuzzsvc.ir.life_cycle import others_alone
from fuzzsvc.ir.limits import MAX_EARLIER_PROGRAMS
from fuzzsvc.ir.pipelines import LEGACY, PIR, REFERENCE, Pipeline
from fuzzsvc.ir.program import ProgramConfig
from fuzzsvc.oracles.values import Verdict
from fuzzsvc.transform.life_cycle import other_views
from fuzzsvc.transform.reshaping import valid
from fuzzsvc.triage import group, locate, workaround
from fuzzsvc.triage.analysis import Analysis, analyse
from fuzzsvc.triage.experiment import Experiments
from fuzzsvc.triage.fault import Fault, confirm, fault_of, is_unsupported, signature_of
from fuzzsvc.triage.known.matching import KnownCauses, Match, Pattern
from fuzzsvc.triage.known.recognise import part_of, recognise, recognise_by_cure
from fuzzsvc.triage.reach import fails_natively, in_public_calls, native_nearby
from fuzzsvc.triage.records.cause import Cause
from fuzzsvc.triage.records.diagnosis import Diagnosis
from fuzzsvc.triage.reduce import Reducer

CONFIRMATIONS = 3
MAX_VARIANTS = 12  # Of one cause. Beyond this, a new form at a known site is an occurrence.
MAX_CAUSES = 6  # Pursued in one program.


class Effort(NamedTuple):
    reduction_seconds: float
    # Whether to follow the failures of altered programs too, or only those of the one given.
    explores: bool


SEARCHING, CHECKING = Effort(10.0, True), Effort(60.0, False)


@dataclass
class Conclusion:
    # `unsupported`: the pipeline cannot load it even with oneDNN off, or the plain run
    # rejects another program in which it dies.
    kind: Literal["diagnosed", "known", "unconfirmed", "unsupported", "inconclusive"]
    pipeline: Pipeline
    verdict: Verdict
    diagnosis: Diagnosis | None = None
    shared_workarounds: list[workaround.Verified] = field(default_factory=list)
    variant_id: int = 0
    seconds: float = 0.0
    leftovers: list[ProgramConfig] = field(default_factory=list)  # May fail for a second cause.
    # The same cause, in a Paddle 3 model that fails on PIR alone.
    native_variant: Analysis | None = None


@dataclass
class Investigator:
    experiments: Experiments
    known: Callable[[], KnownCauses]  # Up to date, with what other workers have found.
    stored: workaround.Lookup
    write_up: Callable[[Analysis], Diagnosis | None]  # None if its script does not show the fault.
    effort: Effort
    # Called before the slow part, with the fewest ops that fail. It raises to put the failure off.
    claim: Callable[[Fault, ProgramConfig], None] = lambda fault, program: None

    def investigate(
        self,
        program: ProgramConfig,
        pipeline: Pipeline,
        verdict: Verdict,
        history: Sequence[ProgramConfig] = (),
    ) -> Iterator[Conclusion]:
        """`history` is what the process had run before. Store a diagnosis before going on."""
        pending = [program]
        for position in range(MAX_CAUSES):
            started = time.monotonic()
            while position and pending:
                verdict = self.experiments.run(pending[-1], pipeline)
                if verdict.wrong:
                    break
                pending.pop()
            if not pending:
                return
            conclusion = self._conclude(
                pending.pop(), pipeline, verdict, () if position else history
            )
            pending += conclusion.leftovers
            conclusion.seconds = time.monotonic() - started
            if not position or conclusion.kind in ("diagnosed", "known"):
                yield conclusion
            if native := conclusion.native_variant:
                seen = self.experiments.run(native.program, PIR)
                further = self._file(native, Conclusion("unconfirmed", PIR, seen))
                if further.kind == "diagnosed" and seen.wrong:
                    yield further

    def _conclude(
        self,
        program: ProgramConfig,
        pipeline: Pipeline,
        verdict: Verdict,
        history: Sequence[ProgramConfig],
    ) -> Conclusion:
        met = Conclusion("unconfirmed", pipeline, verdict)
        if program.others and verdict.outcome.ended_in_other:  # Then that one is what fails.
            for other in (*others_alone(program), *valid(program, other_views(program))):
                if (own := self.experiments.run(other, pipeline)).wrong:
                    return self._conclude(other, pipeline, own, ())
            sound = (self.experiments.run(each, pipeline).judged for each in others_alone(program))
            return met if all(sound) else replace(met, kind="unsupported")
        fault = fault_of(self.experiments, pipeline, verdict)
        if found := recognise(fault, program, self.known()):
            rest = _rest(fault, program, found.indices)
            return replace(met, kind="known", variant_id=found.pattern.variant_id, leftovers=rest)
        self.experiments.forget_process()
        confirmed = confirm(fault, program, 1)
        if not confirmed and history and not program.steps:
            program = replace(program, earlier=tuple(history[-MAX_EARLIER_PROGRAMS:]))
            confirmed = confirm(fault, program, 2)
        if not confirmed:
            return met
        conclusion = self._diagnose(confirmed.fault, program, met)
        if conclusion is None and not confirmed.fault.flaky:
            # The shared process misled us; do it all again in fresh ones.
            conclusion = self._diagnose(replace(confirmed.fault, flaky=True), program, met)
        return conclusion or met

    def _diagnose(self, fault: Fault, program: ProgramConfig, met: Conclusion) -> Conclusion | None:
        """None if the reduced program does not fail in a fresh process."""
        fault = replace(fault, passes=locate.guilty_passes(fault, program))
        reducer = Reducer(fault, program.with_data(), self.effort.reduction_seconds)
        small = reducer.reduce_ops()
        for other in small.earlier:  # One that fails by itself is the whole fault.
            verdict = self.experiments.run(other, fault.pipeline, fresh=True)
            if verdict.wrong:
                return self._conclude(other, fault.pipeline, verdict, ())
        guilty = [op.outputs for op in small.ops]
        indices = [index for index, op in enumerate(program.ops) if op.outputs in guilty]
        met = replace(met, leftovers=_rest(fault, program, indices))
        if self.effort.explores:
            met.leftovers += reducer.other_failures.values()
        fault, small = locate.first_wrong(reducer.fault, small)
        self.claim(fault, small)
        reducer = Reducer(fault, small, self.effort.reduction_seconds)
        if not (found := self._recognise_minimal(fault, small)):
            small, fault = reducer.reduce_details(), reducer.fault
            found = self._recognise_minimal(fault, small)
        if found:
            return replace(met, kind="known", variant_id=found.pattern.variant_id)
        if pattern := recognise_by_cure(fault, small, self.known()):
            self.known().add_pattern(pattern)
            return replace(met, kind="known", variant_id=pattern.variant_id)
        if native := not has_native_form(small) and native_nearby(fault, small):
            reducer = Reducer(fault, native, self.effort.reduction_seconds)
            if found := self._recognise_minimal(fault, reducer.reduce_details()):
                return replace(met, kind="known", variant_id=found.pattern.variant_id)
        small, fault = reducer.reduce_data(), reducer.fault
        if is_unsupported(fault, small):
            return replace(met, kind="unsupported")
        if not self._reference_is_steady(small):
            return replace(met, kind="inconclusive")
        if not (analysis := self._analyse(fault, small)):
            return None
        analysis = self._at_its_worst(self._at_its_widest(analysis))
        conclusion = self._file(analysis, met)
        if conclusion.kind == "diagnosed" and not has_native_form(analysis.program):
            conclusion.native_variant = self._native_variant(analysis)
        return conclusion

    def _file(self, analysis: Analysis, met: Conclusion) -> Conclusion:
        if variant_id := self._covering_variant(analysis):
            return replace(met, kind="known", variant_id=variant_id)
        analysis = analysis.with_workarounds()
        if not (diagnosis := self.write_up(analysis)):
            return met
        shared = workaround.share(
            self.experiments,
            analysis.program,
            analysis.cause,
            self._relatives(analysis),
            self.stored,
        )
        return replace(met, kind="diagnosed", diagnosis=diagnosis, shared_workarounds=shared)

    def _analyse(self, fault: Fault, program: ProgramConfig) -> Analysis | None:
        confirmed = confirm(fault, program, CONFIRMATIONS)
        return analyse(confirmed, program) if confirmed else None

    def _at_its_widest(self, analysis: Analysis) -> Analysis:
        """If one of the fresh programs fails as a Paddle 3 model, that one leads."""
        if has_native_form(analysis.program):
            return analysis
        native = (
            each for each in analysis.trigger.failing if fails_natively(analysis.origin, each)
        )
        return self._led_by(next(native, None), analysis)

    def _native_variant(self, analysis: Analysis) -> Analysis | None:
        """Its ops' successors may be right on legacy, and have the fault on PIR."""
        native = analysis.origin.pipeline == LEGACY and in_public_calls(analysis.program)
        if not native or not fails_natively(analysis.origin, native):
            return None
        fault = fault_of(self.experiments, PIR, self.experiments.run(native, PIR))
        fault = replace(fault, passes=locate.guilty_passes(fault, native))
        reducer = Reducer(fault, native, self.effort.reduction_seconds)
        reducer.reduce_ops()
        other = self._analyse(reducer.fault, reducer.reduce_data())
        same = other and group.same_cause(*map(group.profile, (other.cause, analysis.cause)))
        return other if same else None

    def _at_its_worst(self, analysis: Analysis) -> Analysis:
        """An error at least shows. If other shapes or runs are silently wrong, they lead."""
        silent = (
            program
            for program, verdict in analysis.trigger.failing.items()
            if signature_of(verdict).kind == "wrong" != analysis.origin.signature.kind
            and has_native_form(program) >= analysis.cause.native
        )
        return self._led_by(next(silent, None), analysis)

    def _led_by(self, program: ProgramConfig | None, analysis: Analysis) -> Analysis:
        """By one of its failing fresh programs, if that turns out to have the same cause."""
        if not program:
            return analysis
        fault = analysis.origin.showing(analysis.trigger.failing[program])
        reducer = Reducer(fault, program, self.effort.reduction_seconds)
        reducer.reduce_details()
        other = self._analyse(fault, reducer.reduce_data())
        if not other or other.cause.native < analysis.cause.native:
            return analysis
        same = group.same_cause(*map(group.profile, (other.cause, analysis.cause)))
        return other.also_showing(analysis) if same else analysis

    def _recognise_minimal(self, fault: Fault, program: ProgramConfig) -> Match | None:
        found = recognise(fault, program, self.known(), minimal=True)
        if found and len(found.indices) < len(program.ops):  # So that its like need no reduction.
            conditions = found.placed(found.pattern.conditions)
            self.known().add_pattern(Pattern.of(found.pattern.variant_id, program, conditions))
        return found

    def _relatives(self, analysis: Analysis) -> dict[int, Cause]:
        """The stored variants that will share its finding."""
        known = self.known()
        profiles = {**known.profiles, 0: group.profile(analysis.cause)}
        groups = group.groups(group.neighbourhood([0], profiles))
        ids = next(each for each in groups if 0 in each) - {0}
        return {variant_id: known.causes[variant_id] for variant_id in sorted(ids)}

    def _covering_variant(self, analysis: Analysis) -> int | None:
        cause, relatives = analysis.cause, self._relatives(analysis)
        for variant_id, other in relatives.items():
            full = len(relatives) >= MAX_VARIANTS and group.same_blame(other, cause)
            if full or group.same_variant(other, cause):
                pattern = Pattern(variant_id, cause.ops, cause.conditions, cause.preconditions)
                self.known().add_pattern(pattern)
                return variant_id
        return None

    def _reference_is_steady(self, program: ProgramConfig) -> bool:
        """A reference that reads unwritten memory can judge nothing."""
        calls = self.experiments.reference(program).plain.calls
        again = self.experiments.sandbox.run(program, REFERENCE, fresh=True, poison=True).calls
        return len(again) == len(calls) and all(
            np.array_equal(first, second, equal_nan=first.dtype.kind == "f")
            for ours, theirs in zip(calls, again, strict=True)
            for first, second in zip(ours, theirs, strict=True)
        )


def _rest(fault: Fault, program: ProgramConfig, guilty: Sequence[int]) -> list[ProgramConfig]:
    rest = part_of(fault, program, set(range(len(program.ops))) - set(guilty))
    return [rest] if rest else []
