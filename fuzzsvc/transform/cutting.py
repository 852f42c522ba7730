"""Valid programs with fewer ops or outputs."""

from collections.abc import Collection, Iterator
from dataclasses import replace

from fuzzsvc.ir.program import ProgramConfig
from fuzzsvc.ir.tensor import Array
from fuzzsvc.ops.catalog import DECLARATIONS
from fuzzsvc.transform import edits
from fuzzsvc.transform.reshaping import Programs, valid
from fuzzsvc.transform.variations import shorter

Values = list[dict[str, Array]]  # Of the results, in each run.


def part(program: ProgramConfig, kept: Collection[int], values: Values) -> ProgramConfig | None:
    changed = edits.keep_ops(program, kept, values)
    return next(valid(program, [changed] if changed else []), None)


def fewer_ops(program: ProgramConfig, values: Values, wrong_output: str | None) -> Programs:
    return filter(None, (part(program, kept, values) for kept in _subsets(program, wrong_output)))


def _subsets(program: ProgramConfig, wrong_output: str | None) -> Iterator[tuple[int, ...]]:
    indices = tuple(range(len(program.ops)))
    if wrong_output:
        needed = [op.outputs for op in edits.tidied(replace(program, outputs=(wrong_output,))).ops]
        if 0 < len(needed) < len(indices):
            yield tuple(index for index in indices if program.ops[index].outputs in needed)
    yield from shorter(indices)
    # Some ops are valid only in pairs, such as quantize_linear and dequantize_linear.
    for index, producers in enumerate(edits.producers_of(program)):
        if len(producers) == 1 and len(indices) > 2:
            yield tuple(each for each in indices if each not in (index, *producers))


def fewer_outputs(program: ProgramConfig) -> Programs:
    kept = shorter(program.outputs)
    return valid(program, (edits.tidied(replace(program, outputs=each)) for each in kept))


def fewer_operands(program: ProgramConfig) -> Programs:
    """With a shorter list of operands, and without the ops that computed the others."""
    for index, op in enumerate(program.ops):
        for slot, names in op.inputs.items():
            for kept in shorter(names):
                changed = edits.with_op(program, index, inputs={**op.inputs, slot: kept})
                yield from valid(program, [edits.tidied(changed)] * (len(kept) > 1))


def bypasses(program: ProgramConfig) -> Programs:
    """Cutting an op out of the middle parts its neighbours; this joins them."""
    leaves, producers = edits.leaves_of(program), edits.producers_of(program)
    for index, op in enumerate(program.ops):
        operands = list(op.reads())
        if op.type in DECLARATIONS and DECLARATIONS[op.type].quantizes:  # And its partner.
            operands += [next(program.ops[each].reads(), "") for each in producers[index]]
        for operand in dict.fromkeys(operands):
            if operand not in leaves:
                yield from valid(program, [edits.bypass(program, index, operand)])
