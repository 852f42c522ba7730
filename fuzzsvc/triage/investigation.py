"""The way of one failure through triage: recognise it, or confirm, reduce and diagnose it."""

import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Literal, NamedTuple

import numpy as np

from fuzzsvc.ir.limits import MAX_EARLIER_PROGRAMS
from fuzzsvc.ir.pipelines import REFERENCE
from fuzzsvc.ir.program import ProgramConfig
from fuzzsvc.oracles.values import Verdict
from fuzzsvc.transform import edits
from fuzzsvc.transform.variations import valid
from fuzzsvc.triage import forms, grouping
from fuzzsvc.triage.blame import Fault
from fuzzsvc.triage.diagnosis import Diagnosis
from fuzzsvc.triage.examiner import TRIAGE_LANE, Examiner
from fuzzsvc.triage.matching import KnownCauses
from fuzzsvc.triage.recognition import Recognition, recognise
from fuzzsvc.triage.reduction import Reducer
from fuzzsvc.triage.study import Study
from fuzzsvc.triage.writeup import diagnose

CONFIRMATIONS = 3
DOUBTFUL_CONFIRMATIONS = 8  # For crashes, and for whatever has once failed to show.
HANG_PATIENCE = 5.0  # A busy machine must not pass for a hang.
MAX_VARIANTS = 25  # Of one finding. Beyond this, a new form counts as an occurrence.
MAX_CAUSES = 6  # Pursued in one program.


class Effort(NamedTuple):
    reduction_seconds: float
    # Whether to follow failures of altered programs too, or only of parts of the one given.
    explores: bool


SEARCHING, CHECKING = Effort(10.0, True), Effort(60.0, False)


@dataclass
class Conclusion:
    # `unsupported`: the pipeline cannot load it even with oneDNN off.
    kind: Literal["diagnosed", "known", "unconfirmed", "unsupported", "inconclusive"]
    pipeline: str
    verdict: Verdict
    diagnosis: Diagnosis | None = None
    variant_id: int = 0
    seconds: float = 0.0


@dataclass
class Investigator:
    examiner: Examiner
    known: Callable[[], KnownCauses]  # Up to date, with what other workers have found.
    effort: Effort

    def investigate(
        self,
        program: ProgramConfig,
        pipeline: str,
        verdict: Verdict,
        history: Sequence[ProgramConfig] = (),
    ) -> Iterator[Conclusion]:
        """`history` is what the process had run before. Store a diagnosis before going on."""
        pending = [program]
        for position in range(MAX_CAUSES):
            started = time.monotonic()
            while position and pending:
                verdict = self.examiner.trial(pending[-1], pipeline)
                if verdict.wrong:
                    break
                pending.pop()
            if not pending:
                return
            fault = Fault(self.examiner, pipeline, verdict)
            conclusion, leftovers = self._conclude(
                fault, pending.pop(), () if position else history
            )
            pending += leftovers
            conclusion.seconds = time.monotonic() - started
            if not position or conclusion.kind in ("diagnosed", "known"):
                yield conclusion

    def _conclude(
        self, fault: Fault, program: ProgramConfig, history: Sequence[ProgramConfig]
    ) -> tuple[Conclusion, list[ProgramConfig]]:
        met = Conclusion("known", fault.pipeline, fault.verdict)
        if self._is_unsupported(fault, program):
            return replace(met, kind="unsupported"), []
        if found := recognise(fault, program, self.known()):
            return replace(met, variant_id=found.variant_id), self._leftovers(found)
        self.examiner.sandbox.retire(TRIAGE_LANE)
        if not self._confirm(fault, program, 1)[1]:
            program = replace(program, earlier=tuple(history[-MAX_EARLIER_PROGRAMS:]))
            if not (history and self._confirm(fault, program, 2)[1]):
                return replace(met, kind="unconfirmed"), []
        conclusion, rest = self._reduce_and_study(fault, program, met)
        if (
            conclusion.kind == "unconfirmed"
            and not fault.flaky
            and self._confirm(fault, program, 1)[1]
        ):
            fault.flaky = True  # The shared process misled us; do it all again in fresh ones.
            conclusion, rest = self._reduce_and_study(fault, program, met)
        return conclusion, rest

    def _reduce_and_study(
        self, fault: Fault, program: ProgramConfig, met: Conclusion
    ) -> tuple[Conclusion, list[ProgramConfig]]:
        fault.assign_blame(program, thorough=False)
        reducer = Reducer(fault, program, self.effort.reduction_seconds)
        reducer.reduce_ops()
        for earlier in reducer.program.earlier:  # One that fails by itself is the whole fault.
            verdict = self.examiner.trial(earlier, fault.pipeline, fresh=True)
            if verdict.wrong:
                return self._conclude(Fault(self.examiner, fault.pipeline, verdict), earlier, ())
        rest = [*self._rest(program, reducer.program), *fault.strays.values()]
        fault.strays.clear()
        if self._plain_kernel_is_wrong(fault, reducer.program):
            fault.pipeline, fault.cure = "reference", ()
            fault.verdict = fault.trial(reducer.program)
        changed = len(reducer.program.ops) < len(program.ops) or fault.pipeline != met.pipeline
        found = recognise(fault, reducer.program, self.known()) if changed else None
        if not found:
            reducer.reduce_details()
            found = recognise(fault, reducer.program, self.known())
        if found:
            self._learn_form(found, program, reducer.program)
            return replace(met, variant_id=found.variant_id), rest + self._leftovers(found)
        reducer.reduce_data()
        small = reducer.program
        rest += self._explored(fault.strays.values())
        if self._is_unsupported(fault, small):
            return replace(met, kind="unsupported"), rest
        if not self._reference_is_steady(small):
            return replace(met, kind="inconclusive"), rest
        attempts, reproductions = self._confirm(fault, small, CONFIRMATIONS)
        if not reproductions:
            return replace(met, kind="unconfirmed"), []
        study = Study(fault, small)
        if variant_id := self._covering_variant(study):
            return replace(met, variant_id=variant_id), rest
        study.widen()
        diagnosis = diagnose(study, attempts, reproductions)
        if not diagnosis:
            fault.flaky = True  # So that it is not all done over.
            return replace(met, kind="unconfirmed"), []
        return replace(met, kind="diagnosed", diagnosis=diagnosis), rest

    def _learn_form(self, found: Recognition, program: ProgramConfig, small: ProgramConfig) -> None:
        """The trigger showed only once the ops between its own were taken out."""
        outputs = [op.outputs for op in program.ops]
        indices = [outputs.index(small.ops[index].outputs) for index in found.indices]
        if form := forms.stretched(found.cause, program, indices):
            self.known().add_form(found.variant_id, form)

    def _leftovers(self, found: Recognition) -> list[ProgramConfig]:
        return found.rest + self._explored(found.hidden)

    def _explored(self, altered: Iterable[ProgramConfig]) -> list[ProgramConfig]:
        return list(altered) if self.effort.explores else []

    def _confirm(self, fault: Fault, program: ProgramConfig, wanted: int) -> tuple[int, int]:
        """How many fresh processes ran it, and in how many it failed."""
        attempts = failures = 0
        while attempts < wanted:
            verdict = self.examiner.trial(
                program, fault.pipeline, fresh=True, patience=HANG_PATIENCE
            )
            attempts += 1
            if verdict.wrong:
                failures += 1
                fault.verdict = verdict
            if verdict.symptom == "hang":
                break
            if not verdict.wrong or verdict.symptom == "crash":
                wanted = max(wanted, DOUBTFUL_CONFIRMATIONS if failures else CONFIRMATIONS)
        fault.flaky |= 0 < failures < attempts
        return attempts, failures

    def _is_unsupported(self, fault: Fault, program: ProgramConfig) -> bool:
        """PIR runs our programs through a translator, which old ops are not meant to pass."""
        if fault.pipeline != "pir" or fault.verdict.outcome.stage != "load":
            return False
        return self.examiner.trial(program, "pir-cpu").outcome.stage == "load"

    def _plain_kernel_is_wrong(self, fault: Fault, program: ProgramConfig) -> bool:
        """NumPy sides with the pipeline under test, against the reference."""
        outcome, truth = fault.verdict.outcome, self.examiner.truth(program)
        return (
            fault.pipeline != "reference"
            and outcome.completed
            and truth.judge(truth.plain, REFERENCE).wrong
            and truth.judge(outcome, REFERENCE).status == "right"
        )

    def _reference_is_steady(self, program: ProgramConfig) -> bool:
        """A reference that reads unwritten memory is no yardstick."""
        calls = self.examiner.truth(program).plain.calls
        again = self.examiner.sandbox.run(program, REFERENCE, fresh=True, poison=True).calls
        return len(again) == len(calls) and all(
            np.array_equal(first, second, equal_nan=first.dtype.kind == "f")
            for ours, theirs in zip(calls, again, strict=True)
            for first, second in zip(ours, theirs, strict=True)
        )

    def _covering_variant(self, study: Study) -> int | None:
        known, cause = self.known(), study.cause
        for variant_id, other in known.causes.items():
            if grouping.same_variant(other, cause):
                return known.stored_id(variant_id)
        for variant_id, other in known.causes.items():
            full = known.variant_counts[known.findings[variant_id]] >= MAX_VARIANTS
            if (
                full
                and study.fault.pipeline in other.culprits
                and grouping.same_cause(other, cause)
            ):
                known.add_form(variant_id, forms.with_any_neighbours(cause))
                return known.stored_id(variant_id)
        return None

    def _rest(self, program: ProgramConfig, small: ProgramConfig) -> list[ProgramConfig]:
        """The program without the ops that fail."""
        guilty = [op.outputs for op in small.ops]
        kept = {index for index, op in enumerate(program.ops) if op.outputs not in guilty}
        rest = kept and edits.keep_ops(program, kept, self.examiner.truth(program).tensors)
        return list(valid(program, [rest])) if rest else []
