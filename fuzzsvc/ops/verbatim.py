"""The shape rule of an op that has no declaration, and is kept as a user's model has it."""

from collections.abc import Mapping

from fuzzsvc.ir.program import OpConfig
from fuzzsvc.ops.declaration import Signature, require
from fuzzsvc.ops.dynamic import Dynamic, as_saved


def is_as_saved(op: OpConfig, signatures: Mapping[str, Signature]) -> bool:
    """Whether its operands have the shapes that they have in the model. Raises InvalidProgram."""
    assert op.verbatim
    same = True
    for slot, names in op.inputs.items():
        types = op.verbatim.types[slot]
        require(len(names) == len(types), "slots", f"it takes {len(types)} tensors as {slot}")
        for name, (shape, dtype) in zip(names, types, strict=True):
            operand = signatures[name]
            alike = (operand.rank, operand.dtype) == (len(shape), dtype)
            require(alike, "data-type", f"{name!r} must be {dtype}, of rank {len(shape)}")
            same &= all(
                old in (-1, new) for old, new in zip(shape, as_saved(operand.shape), strict=True)
            )
    return same


def infer_verbatim(op: OpConfig, signatures: Mapping[str, Signature]) -> dict[str, Signature]:
    """As in the model, or else all open. Only the plain run can tell an open size: 1 stands in."""
    assert op.verbatim
    same = is_as_saved(op, signatures)
    return {
        name: Signature(
            tuple(n if same and n >= 0 else Dynamic(1) for n in shape), dtype, name=name
        )
        for slot, names in op.outputs.items()
        for name, (shape, dtype) in zip(names, op.verbatim.types[slot], strict=True)
    }
