"""Finds which ops of a minimal program could be others."""

from fuzzsvc.ir.program import ProgramConfig
from fuzzsvc.ops.catalog import DECLARATIONS
from fuzzsvc.transform import edits
from fuzzsvc.transform.reshaping import valid
from fuzzsvc.triage.fault import Fault
from fuzzsvc.triage.locate import Place
from fuzzsvc.triage.records.cause import TriggerOp, family_of

SIBLINGS = 3  # Enough to tell a fault of one op from one of its family.


def trigger_ops(fault: Fault, program: ProgramConfig, place: Place) -> list[TriggerOp]:
    ops, slots = [], edits.slots_of(program)
    for index, producers in enumerate(edits.producers_of(program)):
        op_type = program.ops[index].type
        declared = op_type in DECLARATIONS
        incidental = index != place.focus and (
            place.handover
            or index in place.incidental
            or (
                declared
                and (DECLARATIONS[op_type].quantizes or _could_be_relu(fault, program, index))
            )
        )
        siblings = _with_siblings(fault, program, index) if declared and not incidental else {}
        failing = [name for name, each in siblings.items() if fault.shows_in(each, alike=True)]
        ops.append(
            TriggerOp(
                types=[op_type, *failing],
                producers=producers,
                slots=slots[index],
                incidental=incidental,
                singled_out=any(_is_rewritten_rightly(fault, each) for each in siblings.values()),
            )
        )
    return ops


def _could_be_relu(fault: Fault, program: ProgramConfig, index: int) -> bool:
    """Any pass or kernel should be able to live with one. In its own family it proves nothing."""
    if family_of(program.ops[index].type) == family_of("relu"):
        return False
    changed = edits.with_activation(program, index, fault.experiments.reference(program).tensors[0])
    return any(fault.shows_in(each, alike=True) for each in valid(program, filter(None, [changed])))


def _with_siblings(fault: Fault, program: ProgramConfig, index: int) -> dict[str, ProgramConfig]:
    """Those most like it are tried: with a oneDNN kernel if it has one."""
    op, kernels = program.ops[index], fault.experiments.sandbox.inventory.kernels
    siblings = sorted(
        edits.siblings_of(op.type), key=lambda name: (name in kernels) != (op.type in kernels)
    )
    return {
        sibling: swapped
        for sibling in siblings[:SIBLINGS]
        for swapped in valid(program, [edits.with_sibling(program, index, sibling)])
    }


def _is_rewritten_rightly(fault: Fault, program: ProgramConfig) -> bool:
    verdict = fault.run(program)
    return verdict.status == "right" and not set(fault.passes).isdisjoint(verdict.outcome.passes)
