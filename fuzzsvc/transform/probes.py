"""Puts other ops in the place of one that fails, to tell a bad reader from a bad result."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any, NamedTuple

from fuzzsvc.ir.names import unused_name
from fuzzsvc.ir.program import OpConfig, ProgramConfig
from fuzzsvc.ir.tensor import TensorConfig
from fuzzsvc.ops.catalog import DECLARATIONS
from fuzzsvc.transform import edits
from fuzzsvc.transform.reshaping import valid


class Probe(NamedTuple):
    connected: ProgramConfig  # The other op reads the result.
    beside: ProgramConfig  # It reads an input of its own, and the result is only fetched.
    alone: ProgramConfig


def _readers(rank: int) -> dict[str, dict[str, Any]]:
    """Ops with oneDNN kernels that share no code, and depend on layout in different ways."""
    return {
        "softmax": {"axis": -1},
        "transpose2": {"axis": list(range(rank))[::-1]},
        "reduce_sum": {"dim": [-1]},
        "reshape2": {"shape": [-1]},
        "scale": {"scale": 2.0},
    }


def in_place_of(program: ProgramConfig, index: int) -> Iterator[Probe]:
    """For the op's first operand that another op computes."""
    op, leaves = program.ops[index], edits.leaves_of(program)
    operand = next(name for name in op.reads() if name not in leaves)
    before = edits.tidied(replace(program, outputs=(operand,)))
    if not (known := edits.signatures_of(program)[0].get(operand)):
        return
    own = unused_name(program, "probe")
    inputs = {own: TensorConfig(known.shape, known.dtype, lod=known.lod)}
    for op_type, attrs in _readers(known.rank).items():
        if op_type == op.type:
            continue
        outputs = {slot: (f"{own}_{slot}",) for slot in DECLARATIONS[op_type].output_slots}
        reader, result = OpConfig(op_type, {"X": (own,)}, outputs, attrs), outputs["Out"]
        connected = replace(reader, inputs={"X": (operand,)})
        beside = replace(
            before,
            ops=(*before.ops, reader),
            inputs={**before.inputs, **inputs},
            outputs=(operand, *result),
        )
        three = [
            replace(before, ops=(*before.ops, connected), outputs=result),
            beside,
            edits.tidied(replace(beside, outputs=result)),
        ]
        if list(valid(program, three)) == three:
            yield Probe(*three)
