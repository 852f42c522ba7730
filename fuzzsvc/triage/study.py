"""Takes a reduced failure to its cause: blame, trigger, siblings and the other pipelines."""

from dataclasses import replace

from fuzzsvc.ir.pipelines import (
    BY_NAME,
    PIPELINES,
)
from fuzzsvc.ir.program import ProgramConfig
from fuzzsvc.transform import edits
from fuzzsvc.triage.blame import Fault
from fuzzsvc.triage.cause import Cause, Culprit, TriggerOp
from fuzzsvc.triage.conditions import PROGRAM
from fuzzsvc.triage.trigger import find_siblings, find_trigger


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
            self.program, BY_NAME[pipeline]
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
