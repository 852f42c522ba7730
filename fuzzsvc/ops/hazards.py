"""Where a valid program may still be one on which two right kernels disagree."""

from random import Random

from fuzzsvc.ir.program import ProgramConfig
from fuzzsvc.ops.builder import Builder
from fuzzsvc.ops.declaration import DECLARATIONS
from fuzzsvc.ops.intervals import contains


def count_hazards(program: ProgramConfig, random: Random) -> int:
    """Operands that may leave their op's domain, and rounded ones that meet a discontinuity.

    Bounds are rough, so a target may know better. An edit should only not add to the count.
    Raises InvalidProgram for what the Builder would refuse.
    """
    values = {value.name: value for value in Builder.resume(program, random).values}
    count = 0
    for op in program.ops:
        declaration = DECLARATIONS[op.type]
        for slot, domain in declaration.domain.items():
            count += sum(not contains(domain, values[name].interval) for name in op.inputs[slot])
        if declaration.discontinuous:
            count += sum(not values[name].exact for name in op.reads())
    return count
