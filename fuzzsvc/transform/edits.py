"""Changes to a program's graph. Each returns a new program, which may be invalid."""

from collections.abc import Collection, Mapping
from dataclasses import replace
from typing import Any

from fuzzsvc.ir import blocks
from fuzzsvc.ir.errors import InvalidProgram
from fuzzsvc.ir.names import renamed, renamed_ops, renamed_slots, tensor_names, unused_name
from fuzzsvc.ir.program import Block, If, OpConfig, ProgramConfig
from fuzzsvc.ir.tensor import Array, TensorConfig
from fuzzsvc.ops.catalog import DECLARATIONS
from fuzzsvc.ops.declaration import Signature
from fuzzsvc.ops.validity import validate


def results_of(program: ProgramConfig) -> list[list[str]]:
    """For each op, what it writes that another op reads or the program fetches."""
    wanted = {*program.outputs, *(name for op in program.ops for name in op.needs())}
    leaves = leaves_of(program)
    return [
        [name for name in op.writes() if name in wanted and name not in leaves]
        for op in program.ops
    ]


def _writers(program: ProgramConfig) -> dict[str, int]:
    return {name: index for index, names in enumerate(results_of(program)) for name in names}


def producers_of(program: ProgramConfig) -> list[list[int]]:
    """For each op, the ops whose results it reads."""
    writer = _writers(program)
    return [sorted({writer[name] for name in op.reads() if name in writer}) for op in program.ops]


def slots_of(program: ProgramConfig) -> list[dict[int, int]]:
    """For each op and each of its producers, the position of the first slot that reads it."""
    writer = _writers(program)
    found: list[dict[int, int]] = []
    for op in program.ops:
        slots = DECLARATIONS[op.type].input_slots if op.type in DECLARATIONS else op.inputs
        found.append({})
        for position, slot in enumerate(slots):
            for name in filter(writer.__contains__, op.inputs.get(slot, ())):
                found[-1].setdefault(writer[name], position)
    return found


def main_results(op: OpConfig) -> tuple[str, ...]:
    slots = DECLARATIONS[op.type].output_slots if op.type in DECLARATIONS else op.outputs
    return op.outputs.get(next(iter(slots), ""), ())


def is_axis(attribute: str) -> bool:
    return "axis" in attribute or attribute in ("axes", "dim")


def leaves_of(program: ProgramConfig) -> dict[str, TensorConfig]:
    """Inputs, as the first run gives them, and weights."""
    return {**program.run_inputs(program.runs[0]), **program.weights}


def signatures_of(program: ProgramConfig) -> list[dict[str, Signature]]:
    """Empty for a program that we cannot vouch for but Paddle may still run."""
    try:
        return validate(program, allow_undeclared=True)
    except InvalidProgram:
        return [{} for _ in program.runs]


def tidied(program: ProgramConfig) -> ProgramConfig:
    """Without the ops and tensors that no output depends on."""
    if blocks.has_blocks(program):
        kept, needed = blocks.needed(program.ops, program.outputs)
        return _with_leaves(replace(program, ops=tuple(kept)), needed)
    needed = set(program.outputs)
    ops = []
    for op in reversed(program.ops):
        if not needed.isdisjoint(set(op.writes()) - set(op.reads())) or needed >= set(op.writes()):
            ops.append(op)
            needed.update(op.reads())
    return _with_leaves(replace(program, ops=tuple(reversed(ops))), needed)


def _with_leaves(program: ProgramConfig, needed: Collection[str]) -> ProgramConfig:
    def kept(tensors: Mapping[str, TensorConfig]) -> dict[str, TensorConfig]:
        return {name: tensor for name, tensor in tensors.items() if name in needed}

    runs = tuple(replace(run, inputs=kept(run.inputs)) for run in program.runs)
    return replace(program, inputs=kept(program.inputs), weights=kept(program.weights), runs=runs)


def keep_ops(
    program: ProgramConfig, kept: Collection[int], values: list[dict[str, Array]]
) -> ProgramConfig | None:
    """Only these ops. A cut edge is fed the value that it had, and a loose end is fetched."""
    ops = tuple(op for index, op in enumerate(program.ops) if index in kept)
    results = results_of(program)
    written = [name for index in sorted(kept) for name in results[index]]
    read = dict.fromkeys(name for op in ops for name in op.reads())
    outputs = tuple(name for name in written if name in program.outputs or name not in read)
    if blocks.has_blocks(program):
        chosen = {name for op in ops for name in op.needs()}.difference(blocks.carried(ops))
        outputs = tuple(name for name in outputs if name in program.outputs or name not in chosen)
        ops = tuple(blocks.without_loose_ends(ops, outputs))
        read = dict.fromkeys(name for op in ops for name in op.needs())
    leaves = leaves_of(program)
    cut = [name for name in read if name not in leaves and name not in written]
    if not outputs or any(name not in values[0] for name in cut):
        return None
    constants = set(program.weights)
    for op in program.ops:
        if op.inputs and constants.issuperset(op.reads()):
            constants.update(op.writes())
    signatures = signatures_of(program) if cut else []
    inputs, weights = dict(program.inputs), dict(program.weights)
    runs = [dict(run.inputs) for run in program.runs]
    for name in cut:
        tensors = [
            TensorConfig.of(run[name], known[name].lod if name in known else ())
            for run, known in zip(values, signatures, strict=True)
        ]
        if name in constants:
            weights[name] = tensors[0]
        elif len(tensors) == 1:
            inputs[name] = tensors[0]
        elif len({len(each.shape) for each in tensors}) > 1:
            return None
        else:
            inputs[name] = declared_for(tensors)
            for run, tensor in zip(runs, tensors, strict=True):
                run[name] = tensor
    new_runs = tuple(replace(run, inputs=own) for run, own in zip(program.runs, runs, strict=True))
    changed = replace(
        program, ops=ops, inputs=inputs, weights=weights, outputs=outputs, runs=new_runs
    )
    return with_alternatives(_with_leaves(changed, read), program)


def with_alternatives(program: ProgramConfig, model: ProgramConfig) -> ProgramConfig:
    """Whatever now leaves a branch gets a new input for an alternative, if it has none.

    `model` is a valid program that has those tensors too.
    """
    for position in reversed(range(len(list(blocks.regions(program.ops))))):
        region = list(blocks.regions(program.ops))[position]
        if isinstance(choice := region.block, If):
            wanted = blocks.wanted_after(region, program.ops, program.outputs)
            alternatives = dict(choice.alternatives)
            for name in sorted(wanted.difference(alternatives)):
                alternatives[name] = unused_name(program, "otherwise")
                program = _with_input_like(program, alternatives[name], name, signatures_of(model))
            changed: dict[Block, Block] = {choice: replace(choice, alternatives=alternatives)}
            program = replace(program, ops=tuple(blocks.with_blocks(program.ops, changed)))
    return program


def _with_input_like(
    program: ProgramConfig, name: str, model: str, runs: list[dict[str, Signature]]
) -> ProgramConfig:
    """Its values are in the domain of nearly any op."""
    tensors = [TensorConfig(*run.get(model, Signature(()))[:2], range=(0.5, 1)) for run in runs]
    declared = (
        declared_for(tensors) if len({len(each.shape) for each in tensors}) == 1 else tensors[0]
    )
    own = (
        replace(run, inputs={**run.inputs, name: tensor}) if declared.dynamic else run
        for run, tensor in zip(program.runs, tensors, strict=True)
    )
    return replace(program, inputs={**program.inputs, name: declared}, runs=tuple(own))


def declared_for(tensors: list[TensorConfig]) -> TensorConfig:
    """The input that can take each of these in turn."""
    axes = zip(*(each.shape for each in tensors), strict=True)
    shape = tuple(sizes[0] if len(set(sizes)) == 1 else -1 for sizes in axes)
    return replace(tensors[0], shape=shape, data=None) if -1 in shape else tensors[0]


def without_dependants(program: ProgramConfig, removed: Collection[int]) -> ProgramConfig | None:
    """Without these ops and all that needs them, so that no value has to be known."""
    gone = set(removed)
    for index, producers in enumerate(producers_of(program)):
        if not gone.isdisjoint(producers):
            gone.add(index)
    return keep_ops(program, set(range(len(program.ops))) - gone, [{}])


def bypass(program: ProgramConfig, index: int, operand: str) -> ProgramConfig:
    """Without one op: whoever read its result reads this operand instead."""
    names = dict.fromkeys(results_of(program)[index], operand)
    ops = renamed_ops((*program.ops[:index], *program.ops[index + 1 :]), names)
    outputs = tuple(dict.fromkeys(names.get(name, name) for name in program.outputs))
    return with_alternatives(tidied(replace(program, ops=ops, outputs=outputs)), program)


def with_op(program: ProgramConfig, index: int, **changes: Any) -> ProgramConfig:
    ops = (*program.ops[:index], replace(program.ops[index], **changes), *program.ops[index + 1 :])
    return replace(program, ops=ops)


def with_attribute(program: ProgramConfig, index: int, name: str, value: Any) -> ProgramConfig:
    return with_op(program, index, attrs={**program.ops[index].attrs, name: value})


def siblings_of(op_type: str) -> list[str]:
    family = DECLARATIONS[op_type].family
    return [
        name for name, each in DECLARATIONS.items() if each.family == family and name != op_type
    ]


def with_sibling(program: ProgramConfig, index: int, sibling: str) -> ProgramConfig:
    """One name may mean different things to two siblings, as alpha does to elu and leaky_relu."""
    op = program.ops[index]
    old, new = DECLARATIONS[op.type], DECLARATIONS[sibling]
    attrs = {
        new_name: op.attrs[old_name]
        for old_name, ours in old.attributes.items()
        for new_name, theirs in new.attributes.items()
        if old_name in op.attrs
        and (ours.alias or old_name) == (theirs.alias or new_name)
        and replace(ours, alias=None) == replace(theirs, alias=None)
    }
    outputs = {slot: names for slot, names in op.outputs.items() if slot in new.output_slots}
    return with_op(program, index, type=sibling, attrs=attrs, outputs=outputs)


def with_activation(
    program: ProgramConfig, index: int, values: dict[str, Array], op_type: str = "relu"
) -> ProgramConfig | None:
    """With an activation in one op's place, which any pass or kernel should live with."""
    op, results = program.ops[index], results_of(program)[index]
    if len(results) != 1 or results[0] not in values:
        return None
    inner = [name for name in op.reads() if name in values]
    fields = {"type": op_type, "outputs": {"Out": (results[0],)}, "attrs": {}, "verbatim": None}
    changed = with_op(program, index, inputs={"X": (*inner, results[0])[:1]}, **fields)
    if not inner:
        changed = with_own_operand(changed, index, "X", 0, TensorConfig.of(values[results[0]]))
    changed = tidied(changed)
    return changed if len(changed.ops) == len(program.ops) else None


def with_role(program: ProgramConfig, name: str, weight: bool) -> ProgramConfig:
    """Turn an input into a weight, or a weight into an input."""
    moved = {name: leaves_of(program)[name]}
    rest = _with_leaves(program, leaves_of(program).keys() - moved)
    if weight:
        return replace(rest, weights={**rest.weights, **moved})
    return replace(rest, inputs={**rest.inputs, **moved})


def with_own_operand(
    program: ProgramConfig, index: int, slot: str, position: int, tensor: TensorConfig
) -> ProgramConfig:
    """One operand of one op becomes a new input, which nothing else reads."""
    op = program.ops[index]
    name = unused_name(program, "own")
    names = (*op.inputs[slot][:position], name, *op.inputs[slot][position + 1 :])
    old = op.inputs[slot][position]
    in_place = renamed_slots(op.outputs, {old: name}) if old in leaves_of(program) else op.outputs
    changed = with_op(program, index, inputs={**op.inputs, slot: names}, outputs=in_place)
    changed = replace(changed, inputs={**changed.inputs, name: tensor})
    changed = with_role(changed, name, old in program.weights)
    read = {each for other in changed.ops for each in other.needs()}
    loose = [each for names in results_of(program) for each in names if each not in read]
    return _with_leaves(
        replace(changed, outputs=tuple(dict.fromkeys((*changed.outputs, *loose)))), read
    )


def readable(program: ProgramConfig) -> ProgramConfig:
    """With short names that tell each tensor's role, and no attribute that is at its default."""
    read = [name for op in program.ops for name in op.needs()]
    written = [name for op in program.ops for name in op.writes()]
    inner = [name for names in results_of(program) for name in names]
    names: dict[str, str] = {}
    for stem, members in (
        ("x", [name for name in read if name in program.inputs]),
        ("w", [name for name in read if name in program.weights]),
        ("out", [name for name in written if name in program.outputs]),
        ("t", inner),
        ("unused", list(tensor_names(program))),
    ):
        fresh = [name for name in dict.fromkeys(members) if name not in names]
        for number, name in enumerate(fresh, start=1):
            names[name] = f"{stem}{number}" if len(fresh) > 1 else stem
    ops = tuple(replace(op, attrs=_unusual_attributes(op)) for op in program.ops)
    return renamed(replace(program, ops=ops), names)


def _unusual_attributes(op: OpConfig) -> dict[str, Any]:
    declared = DECLARATIONS[op.type].attributes if op.type in DECLARATIONS else {}
    return {
        name: value
        for name, value in op.attrs.items()
        if name not in declared or declared[name].required or value != declared[name].default
    }


def outline(program: ProgramConfig) -> set[str]:
    """Everything about it but its data, to tell whether and where two programs differ."""
    facts = {repr((program.predictors, program.precision, program.settings, program.outputs))}
    facts.add(repr([id(each) for each in (*program.earlier, *program.others)]))
    facts.add(repr(program.steps))
    facts.add(repr([run.fresh_thread for run in program.runs]))
    groups = (program.inputs, program.weights, *(run.inputs for run in program.runs))
    for group, tensors in enumerate(groups):
        facts.update(repr((group, name, each.shape, each.dtype)) for name, each in tensors.items())
    for op in program.ops:
        facts.update(repr((op.outputs, each)) for each in (*op.attrs.items(), *op.inputs.items()))
        facts.update(repr((op.outputs, each)) for each in op.within)
    return facts
