"""Puts other ops in the place of one that fails, to tell a bad reader from a bad result."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any, NamedTuple

from fuzzsvc.ir.names import unused_name
from fuzzsvc.ir.program import OpConfig, ProgramConfig
from fuzzsvc.ir.tensor import TensorConfig
from fuzzsvc.ops.catalog import DECLARATIONS
from fuzzsvc.transform import edits
from fuzzsvc.transform.reshaping import Programs, valid


class Probe(NamedTuple):
    connected: ProgramConfig  # The other op reads the result.
    beside: ProgramConfig  # It reads an input of its own, and the result is only fetched.
    alone: ProgramConfig


def _readers(
    program: ProgramConfig, operand: str, rank: int, other_than: str
) -> Iterator[OpConfig]:
    """Ops with oneDNN kernels that share no code, and depend on layout in different ways."""
    attributes: dict[str, dict[str, Any]] = {
        "softmax": {"axis": -1},
        "transpose2": {"axis": list(range(rank))[::-1]},
        "reduce_sum": {"dim": [-1]},
        "reshape2": {"shape": [-1]},
        "scale": {"scale": 2.0},
        "tanh": {},
    }
    attributes.pop(other_than, None)
    for op_type, attrs in attributes.items():
        slots = DECLARATIONS[op_type].output_slots
        outputs = {slot: (unused_name(program, f"probe_{slot}"),) for slot in slots}
        yield OpConfig(op_type, {"X": (operand,)}, outputs, attrs)


def instead_of(program: ProgramConfig) -> Programs:
    """Each of them alone on the first operand of a program's only op."""
    op = program.ops[0]
    for operand in list(op.reads())[:1]:
        rank = len(edits.leaves_of(program)[operand].shape)
        for reader in _readers(program, operand, rank, op.type):
            alone = edits.tidied(replace(program, ops=(reader,), outputs=reader.outputs["Out"]))
            yield from (each for each in valid(program, [alone]) if each is alone)


def in_place_of(program: ProgramConfig, index: int) -> Iterator[Probe]:
    """For the op's first operand that another op computes."""
    op, leaves = program.ops[index], edits.leaves_of(program)
    operand = next(name for name in op.reads() if name not in leaves)
    before = edits.tidied(replace(program, outputs=(operand,)))
    if not (known := edits.signatures_of(program)[0].get(operand)):
        return
    own = unused_name(program, "probe")
    inputs = {own: TensorConfig(known.shape, known.dtype, lod=known.lod)}
    for reader in _readers(program, own, known.rank, op.type):
        result = reader.outputs["Out"]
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
