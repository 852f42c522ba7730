"""Takes a reduced failure to its cause, and the cause to a full diagnosis."""

import base64
from collections.abc import Iterator
from dataclasses import replace
from itertools import islice

import numpy as np

from fuzzsvc.ir.case import PIPELINES
from fuzzsvc.ir.program import InstructionSet, ProgramConfig
from fuzzsvc.ir.writing import to_json
from fuzzsvc.triage import edits, wording
from fuzzsvc.triage.blame import Fault
from fuzzsvc.triage.cause import Cause, Culprit, TriggerOp
from fuzzsvc.triage.conditions import CHANNELS_LAST, PROGRAM
from fuzzsvc.triage.diagnosis import Blame, Diagnosis, Environment
from fuzzsvc.triage.evidence import gather_evidence
from fuzzsvc.triage.oracle import Values, distance
from fuzzsvc.triage.reshaping import size_of
from fuzzsvc.triage.script import TIME_LIMIT, write_script
from fuzzsvc.triage.trigger import find_siblings, find_trigger
from fuzzsvc.triage.variations import Plainer, valid

LOWER_CAPS: tuple[InstructionSet, ...] = ("AVX2", "SSE41")
SCRIPT_ATTEMPTS = 30  # For a fault that comes and goes.


class Study:
    def __init__(self, fault: Fault, program: ProgramConfig) -> None:
        self.fault, self.program = fault, program
        self.sandbox = fault.examiner.sandbox
        fault.assign_blame(program)
        self.trigger = find_trigger(fault, program)
        self.faults = [fault]
        self.innocent = self._fails_without_onednn()

    def widen(self) -> None:
        """Learn which other pipelines and sibling ops have the same fault."""
        find_siblings(self.fault, self.trigger)
        for pipeline in PIPELINES:
            if pipeline != self.fault.pipeline and (other := self._counterpart(pipeline)):
                self.faults.append(other)
        self.faults.sort(key=lambda each: ("reference", *PIPELINES).index(each.pipeline))

    @property
    def cause(self) -> Cause:
        def texts(index: int) -> list[str]:
            return sorted(each.text for each in self.trigger.cures if each.op == index)

        program, siblings = self.trigger.program, self.trigger.siblings
        return Cause(
            ops=[
                TriggerOp(
                    types=[self.program.ops[index].type, *(siblings[index] if siblings else ())],
                    conditions=texts(index),
                    implied=sorted(each.text for each in self.trigger.implied if each.op == index),
                    producers=producers,
                    incidental=index in self.trigger.incidental,
                )
                for index, producers in enumerate(edits.producers_of(program))
            ],
            conditions=texts(PROGRAM),
            culprits={
                each.pipeline: Culprit(
                    passes=[*each.cure, *each.alternatives],
                    cure=list(each.cure),
                    signature=each.verdict.signature,
                    while_loading=each.verdict.while_loading,
                )
                for each in self.faults
            },
            onednn_innocent=self.innocent,
        )

    def _fails_without_onednn(self) -> bool:
        fault = self.fault
        if fault.pipeline not in ("legacy", "pir"):
            return True
        plain = replace(fault, pipeline=f"{fault.pipeline}-cpu", strays={})
        verdict = plain.trial(self.program)
        if not verdict.wrong or verdict.signature != fault.verdict.signature:
            return False
        return (
            not plain.trial(self.program, fault.cure).wrong
            if fault.cure
            else plain.blame_holds(self.program, verdict)
        )

    def _counterpart(self, pipeline: str) -> Fault | None:
        """The fault on another pipeline, if it fails there and the same change cures it."""
        if self.fault.pipeline == "reference" or self.sandbox.inventory.obstacle(
            self.program, pipeline
        ):
            return None
        if pipeline == "legacy-cpu" and not self.innocent:
            return None
        other = replace(self.fault, pipeline=pipeline, strays={})
        other.verdict = other.trial(self.program)
        if not other.verdict.wrong:
            return None
        other.assign_blame(self.program)
        if self.innocent:  # Without oneDNN, only the two legacy pipelines have code in common.
            shared = "pir" not in (pipeline, self.fault.pipeline)
            return other if shared and other.cure == self.fault.cure else None
        cures = [each for each in self.trigger.cures.values() if each]
        alike = other.verdict.symptom == self.fault.verdict.symptom
        if bool(other.cure) != bool(self.fault.cure):
            return None
        if cures:
            return other if all(not other.trial(each).wrong for each in cures) else None
        return other if alike else None

    def diagnose(self, attempts: int, reproductions: int) -> Diagnosis | None:
        """None if the standalone script does not show the fault."""
        program, first, trigger = self.program, self.faults[0], self.trigger
        guilty_ops = self._guilty_ops()
        evidence = [gather_evidence(each, program, guilty_ops) for each in self.faults]
        pipelines = [each.pipeline for each in self.faults]
        # A switch that the reducer could not turn off names the mode that the fault lives in.
        switches = [each for each in trigger.implied if each.text.endswith(" is set")]
        essential = [*trigger.cures, *switches, *trigger.remarks]
        clauses = [wording.clause(program, each) for each in essential]
        title = wording.title(program, evidence[0].symptom, first.cure, essential, self._side())
        if not trigger.cures and evidence[0].symptom == "error":
            title += f": {wording.brief(evidence[0].summary)}"
        truth = first.examiner.truth(program)
        script = write_script(
            program,
            title=title,
            version=self.sandbox.environment["paddle_version"],
            pipelines=pipelines,
            allowed=self._simple_bounds(truth.allowed(first.pipeline), truth.right(first.pipeline)),
            expected=truth.by_numpy if first.pipeline == "reference" else None,
            workarounds=list(dict.fromkeys(filter(None, (each.workaround for each in evidence)))),
            attempts=SCRIPT_ATTEMPTS if first.flaky or evidence[0].symptom == "crash" else 1,
        )
        status, output = self.sandbox.run_script(script, 4 * TIME_LIMIT)
        if status != 1 or "FAULT: " not in output:
            return None
        passes = list(dict.fromkeys(name for each in self.faults for name in each.cure))
        model, parameters = (
            base64.b64encode(each).decode() for each in self.sandbox.model(program)
        )
        nearest, change = self._nearest_passing()
        return Diagnosis(
            title=title,
            symptoms=list(dict.fromkeys(each.symptom for each in evidence)),
            pipelines=pipelines,
            blame=Blame(
                passes=passes, ops=[] if passes else guilty_ops, onednn_innocent=self.innocent
            ),
            program=to_json(program),
            script=script,
            saved_model={"model.pdmodel": model, "model.pdiparams": parameters},
            cause=self.cause,
            trigger=clauses,
            affected_ops=list(dict.fromkeys(name for op in self.cause.ops for name in op.types)),
            nearest_passing=to_json(nearest) if nearest else None,
            nearest_passing_change=change,
            evidence=evidence,
            environment=Environment(
                **self.sandbox.environment, threads=program.settings.math_threads
            ),
            attempts=attempts,
            reproductions=reproductions,
            curing_instruction_set=self._curing_instruction_set(),
        )

    def _side(self) -> str:
        if self.fault.pipeline == "reference":
            return " on the plain CPU"
        return " even without oneDNN" if self.innocent else ""

    def _guilty_ops(self) -> list[str]:
        """Among ops with a oneDNN kernel, those that the trigger is about."""
        ops = self.program.ops
        kernels = self.sandbox.inventory.kernels
        suspects = [
            index
            for index, op in enumerate(ops)
            if (op.type in kernels or self.innocent) and index not in self.trigger.incidental
        ]
        marked = [
            index for index in suspects if any(each.op == index for each in self.trigger.cures)
        ]
        marked = [each.op for each in self.trigger.cures if each.text == CHANNELS_LAST] or marked
        return list(
            dict.fromkeys(ops[index].type for index in marked or suspects or range(len(ops)))
        )

    def _simple_bounds(self, allowed: Values, right: Values) -> Values:
        """One number for each output, where the fault is beyond it. That keeps the script short."""
        simple = [[np.asarray(each.max(initial=0)) for each in run] for run in allowed]
        for verdict in (each.verdict for each in self.faults):
            if verdict.symptom == "wrong-value" and verdict.place:
                call, run, output = verdict.place
                error = distance(verdict.outcome.calls[call][output], right[run][output])
                if not error.max() > 1.2 * allowed[run][output].max():
                    simple[run][output] = allowed[run][output]
        return simple

    def _nearest_passing(self) -> tuple[ProgramConfig | None, str | None]:
        for nearest, change in self._neighbours():
            if self.fault.trial(nearest).status == "right":
                return nearest, change
        return None, None

    def _neighbours(self) -> Iterator[tuple[ProgramConfig, str]]:
        program, plainer = self.program, Plainer(self.program)
        for condition, cure in (self.trigger.cures or self.trigger.remarks).items():
            change = f"It is no longer true that {wording.clause(program, condition)}."
            nearby = sorted(
                (each for each, _ in islice(plainer.without(condition), 6)), key=size_of
            )
            yield from ((each, change) for each in (*nearby[:3], cure) if each)
        for index, sibling in self.trigger.harmless.items():
            for swapped in valid(program, [edits.with_sibling(program, index, sibling)]):
                yield swapped, f"{sibling} stands in place of {program.ops[index].type}."

    def _curing_instruction_set(self) -> str | None:
        program, fault = self.program, self.faults[0]
        if self.innocent or program.settings.instruction_set or program.precision != "fp32":
            return None
        for cap in LOWER_CAPS:
            capped = replace(program, settings=replace(program.settings, instruction_set=cap))
            able = not self.sandbox.inventory.obstacle(capped, fault.pipeline)
            if able and fault.trial(capped).status == "right":
                return cap
        return None
