"""One op against its declaration: its slots, and the shapes and types of what it writes."""

from collections.abc import Mapping, Sequence
from difflib import get_close_matches

from fuzzsvc.ir.errors import InvalidProgram
from fuzzsvc.ir.program import OpConfig, Slots
from fuzzsvc.ops.declaration import DECLARATIONS, Declaration, Node, Signature
from fuzzsvc.ops.verbatim import infer_verbatim


def declaration_of(op_type: str) -> Declaration:
    if op_type not in DECLARATIONS:
        near = get_close_matches(op_type.lower(), DECLARATIONS, cutoff=0.75)
        hint = f"; did you mean {' or '.join(near)}?" if near else ""
        raise InvalidProgram("undeclared-op", f"{op_type!r} is not a declared compute op{hint}")
    return DECLARATIONS[op_type]


def node_of(op: OpConfig, signatures: Mapping[str, Signature]) -> Node:
    operands = {slot: [signatures[name] for name in names] for slot, names in op.inputs.items()}
    return Node(op.type, operands, {**DECLARATIONS[op.type].defaults, **op.attrs})


def infer_op(op: OpConfig, signatures: Mapping[str, Signature]) -> dict[str, Signature]:
    """What a declared op writes, by name, without its by-products."""
    if op.verbatim:
        return infer_verbatim(op, signatures)
    node = node_of(op, signatures)
    written = {}
    for slot, results in infer_node(node).items():
        names = op.outputs.get(slot, ())
        if len(names) != len(results):
            raise InvalidProgram(
                "slots", f"it writes {len(results)} tensors to {slot}, but names {len(names)}"
            )
        for name, result in zip(names, results, strict=True):
            written[name] = Signature(result.shape, result.dtype, result.lod, None, node, name)
    return written


def infer_node(node: Node) -> dict[str, Sequence[Signature]]:
    """The results by slot, without by-products."""
    declaration = DECLARATIONS[node.type]
    first = first_operand(node)
    if first:
        _check_first_operand(first, declaration)
    inferred = declaration.infer(node)
    if not isinstance(inferred, tuple):
        return {
            slot: [results] if isinstance(results, Signature) else results
            for slot, results in inferred.items()
            if "?" not in declaration.output_slots[slot]
        }
    if not isinstance(inferred, Signature):
        assert first, "an op without operands must infer a whole signature"
        lod = first.lod if first.lod and inferred[:1] == first.shape[:1] else ()
        inferred = Signature(inferred, first.dtype, lod)
    return {next(iter(declaration.output_slots)): [inferred]}


def first_operand(node: Node) -> Signature | None:
    for slot, marks in DECLARATIONS[node.type].input_slots.items():
        return None if "?" in marks else node[slot]
    return None


def _check_first_operand(first: Signature, declaration: Declaration) -> None:
    dtypes = declaration.dtypes + declaration.rare_dtypes
    if first.dtype not in dtypes:
        raise InvalidProgram("data-type", f"it takes {' or '.join(dtypes)}, not {first.dtype}")
    least, most = declaration.ranks
    if not least <= len(first.shape) <= most:
        wanted = least if least == most else f"{least} to {most}"
        raise InvalidProgram("rank", f"it takes rank {wanted}, not {len(first.shape)}")


def check_slots(given: Slots, declared: Mapping[str, str], side: str) -> None:
    for slot, names in given.items():
        if slot not in declared:
            raise InvalidProgram(
                "slots", f"it has no {side} {slot!r}; its {side}s are {', '.join(declared)}"
            )
        if len(names) != 1 and not (names and "*" in declared[slot]):
            raise InvalidProgram("slots", f"its {side} {slot} cannot hold {len(names)} tensors")
    for slot, marks in declared.items():
        if slot not in given and "?" not in marks:
            raise InvalidProgram("slots", f"its {side} {slot} is missing")
