"""Where a valid program may still be one on which two right kernels disagree."""

from fuzzsvc.ir.program import OpConfig, ProgramConfig
from fuzzsvc.ir.tensor import is_float
from fuzzsvc.ir.unrolling import unrolled
from fuzzsvc.ops.declaration import DECLARATIONS
from fuzzsvc.ops.draft import Draft
from fuzzsvc.ops.intervals import contains
from fuzzsvc.ops.shapes import type_named


def has_steps(op: OpConfig) -> bool:
    """Whether a rounding error in an operand can change its result by a whole step."""
    if op.type == "cast":
        return not is_float(type_named(op.attrs["out_dtype"]))
    return DECLARATIONS[op.type].discontinuous


def count_hazards(program: ProgramConfig) -> int:
    """Operands that may leave their op's domain, and rounded ones that meet a discontinuity.

    Bounds are rough, so a target may know better. An edit should only not add to the count.
    Raises InvalidProgram for what the Builder would refuse.
    """
    program, draft = unrolled(program), Draft()
    draft.load(program)
    values = {value.name: value for value in draft.values}
    count = 0
    for op in program.ops:
        declaration = DECLARATIONS[op.type]
        for slot, domain in declaration.domain.items():
            count += sum(not contains(domain, values[name].interval) for name in op.inputs[slot])
        if has_steps(op):
            count += sum(not values[name].exact for name in op.reads())
    return count
