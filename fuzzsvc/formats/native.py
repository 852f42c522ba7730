"""A program as Paddle 3 would hold it: each op with its form, and shapes as a model states them."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple
from weakref import WeakKeyDictionary

from fuzzsvc.ir.blocks import needed, regions
from fuzzsvc.ir.errors import InvalidProgram
from fuzzsvc.ir.program import OpConfig, ProgramConfig, While
from fuzzsvc.ops.declaration import Node, Signature
from fuzzsvc.ops.dynamic import as_saved, opened
from fuzzsvc.ops.forms import Form, form_of
from fuzzsvc.ops.inference import infer_op, node_of
from fuzzsvc.ops.validity import validate


class NoNativeForm(ValueError):
    """No Layer made of public calls exports to this program."""


class Step(NamedTuple):
    op: OpConfig
    node: Node
    form: Form


@dataclass(frozen=True, slots=True)
class NativeProgram:
    """As in an export, whatever no output depends on is left out."""

    ops: Sequence[OpConfig]
    steps: Sequence[Step]  # Of those that are not verbatim.
    inputs: Sequence[str]
    weights: Sequence[str]
    signatures: Mapping[str, Signature]  # Of the first run. Open dimensions are Dynamic.


_known: WeakKeyDictionary[ProgramConfig, NativeProgram | str] = WeakKeyDictionary()


def has_native_form(program: ProgramConfig) -> bool:
    """Its `earlier` programs and `others` are models of their own, and do not count."""
    return not why_not_native(program)


def why_not_native(program: ProgramConfig) -> str | None:
    try:
        native(program)
    except NoNativeForm as error:
        return str(error)
    return None


def native(program: ProgramConfig) -> NativeProgram:
    """Raises NoNativeForm."""
    if program not in _known:
        try:
            _known[program] = _native(program)
        except (NoNativeForm, InvalidProgram) as error:
            _known[program] = str(error)
    found = _known[program]
    if isinstance(found, str):
        raise NoNativeForm(found)
    return found


def _native(program: ProgramConfig) -> NativeProgram:
    runs = validate(program)
    ops, names = needed(program.ops, program.outputs)
    inputs = [name for name in program.inputs if name in names]
    weights = [name for name in program.weights if name in names]
    signatures = {name: runs[0][name] for name in (*inputs, *weights)}
    for name in inputs:
        if any(run[name].lod for run in runs):
            raise NoNativeForm(f"the input {name!r} has LoD offsets")
        axes = [axis for axis, size in enumerate(program.inputs[name].shape) if size == -1]
        signatures[name] = signatures[name]._replace(shape=opened(signatures[name].shape, axes))
    steps = []
    for op in ops:
        if op.verbatim:
            signatures |= infer_op(op, signatures)
            continue
        node = node_of(op, signatures)
        form = form_of(node)
        if not form or not _holds_weights(form, node, program):
            index = [each.outputs for each in program.ops].index(op.outputs)
            raise NoNativeForm(f"no public call makes op {index} ({op.type})")
        steps.append(Step(op, node, form))
        signatures |= _results(steps[-1], signatures, runs)
    _check_outputs(program, signatures)
    _check_blocks(ops, signatures)
    return NativeProgram(ops, steps, inputs, weights, signatures)


def _holds_weights(form: Form, node: Node, program: ProgramConfig) -> bool:
    held = form.parameters(node).values() if form.parameters else ()
    return all(each.name in program.weights for each in held)


def _results(
    step: Step, signatures: Mapping[str, Signature], runs: Sequence[Mapping[str, Signature]]
) -> dict[str, Signature]:
    op, node, form = step
    if any(as_saved(signatures[name].shape) != list(runs[0][name].shape) for name in op.reads()):
        inferred = infer_op(op, signatures)
    else:
        slots = form.declaration.output_slots
        names = (name for slot in op.outputs if "?" not in slots[slot] for name in op.outputs[slot])
        inferred = {name: runs[0][name] for name in names}
    results = {}
    for name, (shape, dtype, *_) in inferred.items():
        if form.saved_shape:
            shape = tuple(form.saved_shape(node, shape))
        elif any(each.slot in node and "int" in each.kind for each in form.operands):
            shape = opened(shape)  # A tensor holds its sizes or its axis.
        for run in runs[1:]:
            if len(run[name].shape) != len(shape):
                raise NoNativeForm(f"the rank of {name!r} changes between runs")
            pairs = enumerate(zip(runs[0][name].shape, run[name].shape, strict=True))
            shape = opened(shape, [axis for axis, (first, size) in pairs if first != size])
        results[name] = Signature(shape, dtype, (), None, node, name)
    return results


def _check_blocks(ops: Sequence[OpConfig], signatures: Mapping[str, Signature]) -> None:
    """Where these differ, an export opens dimensions that the ops' own types leave fixed."""
    for block, _, _ in regions(ops):
        pairs = block.carried if isinstance(block, While) else block.alternatives
        for first, second in pairs.items():
            if as_saved(signatures[first].shape) != as_saved(signatures[second].shape):
                raise NoNativeForm(f"{first!r} and {second!r} differ in their dynamic dimensions")


def _check_outputs(program: ProgramConfig, signatures: Mapping[str, Signature]) -> None:
    if len(set(program.outputs)) < len(program.outputs):
        raise NoNativeForm("an export fetches no tensor twice")
    for name in program.outputs:
        if name in program.inputs or name in program.weights:
            raise NoNativeForm(f"the output {name!r} is an input or weight")
        if not (node := signatures[name].producer):
            continue
        # `paddle.jit.save` takes such an op for a copy whatever its bias, and fetches its operand.
        by_one = node.type == "scale" and node.attrs["scale"] == 1 and "ScaleTensor" not in node
        if by_one and node["X"].source:
            raise NoNativeForm(f"an export drops the scale op that writes {name!r}")
