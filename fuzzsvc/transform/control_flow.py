"""Changes to a program's blocks. What they yield is valid."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace

import numpy as np

from fuzzsvc.ir.blocks import (
    Region,
    has_blocks,
    regions,
    renamed_blocks,
    with_blocks,
    without_blocks,
    without_loose_ends,
    written,
)
from fuzzsvc.ir.names import renamed_ops, unused_name
from fuzzsvc.ir.program import Block, If, OpConfig, ProgramConfig, Scope, While
from fuzzsvc.ir.tensor import Array, TensorConfig
from fuzzsvc.ir.unrolling import unrolled
from fuzzsvc.transform import edits
from fuzzsvc.transform.reshaping import Programs


def fewer_blocks(program: ProgramConfig) -> Programs:
    """A loop gives way to its first trip, an `if` to one branch, or all blocks to their ops."""
    for region in regions(program.ops):
        sides = (False, True) if isinstance(region.block, If) else (False,)
        yield from _if_valid(_inlined(program, region, is_else) for is_else in sides)
    yield from _if_valid([unrolled(program)] * has_blocks(program))


def simpler_blocks(program: ProgramConfig) -> Programs:
    """With fewer trips, less to carry, or an op moved out."""
    for region in regions(program.ops):
        loops = _simpler_loops(region.block) if isinstance(region.block, While) else ()
        yield from _if_valid(edits.tidied(_with_block(program, region.block, new)) for new in loops)
        ends = (region.ops[0], region.ops[-1]) if len(region.ops) > 1 else ()
        yield from _if_valid(_moved_out(program, region, op) for op in ends)


def rearrangements(program: ProgramConfig) -> Programs:
    """The same ops in the same order, in simpler blocks, the other kind of block, or none."""
    changed = [*simpler_blocks(program), *fewer_blocks(program)]
    for region in regions(program.ops):
        if isinstance(region.block, While):
            changed.append(_as_choice(program, region))
        else:
            changed.append(edits.tidied(_with_scope(program, region, (Scope(While(1)),))))
    changed.append(edits.tidied(without_blocks(program)))
    results = [op.outputs for op in program.ops]
    return (each for each in _if_valid(changed) if [op.outputs for op in each.ops] == results)


def named_as_taken(program: ProgramConfig, values: Mapping[str, Array]) -> Programs:
    """The same `if`, but later ops read its results by their names in the branch that ran.

    That branch is then seen to feed them, and the other can be cut away.
    """
    for region in regions(program.ops):
        choice = region.block
        if isinstance(choice, If) and choice.condition in values:
            own = written(region.branch(is_else=not values[choice.condition].all()))
            swaps = {name: other for name, other in choice.alternatives.items() if other in own}
            pairs = {name: other for name, other in choice.alternatives.items() if other not in own}
            pairs |= {other: name for name, other in swaps.items()}
            ops = with_blocks(region.ops, {choice: replace(choice, alternatives=pairs)})
            if swaps and own.keys().isdisjoint(pairs.values()):
                yield from _if_valid([_replaced(program, region, ops, swaps)])


def with_blocks_of(model: ProgramConfig, program: ProgramConfig) -> ProgramConfig:
    """For the same ops with other names and shapes, which may then need repair."""
    names, ops = dict[str, str](), []
    for old, new in zip(model.ops, program.ops, strict=True):
        for ours, theirs in ((old.inputs, new.inputs), (old.outputs, new.outputs)):
            for slot in ours.keys() & theirs.keys():
                names.update(zip(ours[slot], theirs[slot], strict=False))
        ops.append(replace(new, within=old.within))
    inputs, leaves = dict(program.inputs), edits.leaves_of(model)
    for block, _, _ in regions(model.ops):
        if isinstance(block, If) and block.condition in leaves:
            names[block.condition] = name = f"{unused_name(program, 'condition')}{len(inputs)}"
            inputs[name] = leaves[block.condition].with_data(block.condition)
    ops = renamed_blocks(ops, lambda name: names.get(name, ""))
    known: dict[Block, Block] = {
        block: replace(block, alternatives={k: v for k, v in block.alternatives.items() if v})
        for block, _, _ in regions(ops)
        if isinstance(block, If)
    }
    ops = without_loose_ends(with_blocks(ops, known), program.outputs)
    return edits.with_alternatives(replace(program, ops=tuple(ops), inputs=inputs), program)


def _if_valid(programs: Iterable[ProgramConfig]) -> Programs:
    """No repair is tried, since these edits change no shape."""
    return (each for each in programs if edits.signatures_of(each)[0])


def _simpler_loops(loop: While) -> Iterator[While]:
    yield from (replace(loop, trips=trips) for trips in range(1, min(loop.trips, 4)))
    for gone in loop.carried:
        yield replace(loop, carried={old: new for old, new in loop.carried.items() if old != gone})


def _inlined(program: ProgramConfig, region: Region, is_else: bool) -> ProgramConfig:
    ops = [_rescoped(op, region.depth, ()) for op in region.branch(is_else)]
    names = {}
    if isinstance(region.block, If):
        names = dict(zip(region.block.alternatives, region.yields(is_else), strict=True))
    return edits.tidied(_replaced(program, region, ops, names))


def _replaced(
    program: ProgramConfig, region: Region, ops: Sequence[OpConfig], names: dict[str, str]
) -> ProgramConfig:
    """Whoever needs the region's results afterwards reads them by these new names."""
    start = program.ops.index(region.ops[0])
    # The blocks around it are renamed too, and must stay those of its ops.
    anchor = replace(
        region.ops[0], inputs={}, outputs={}, within=region.ops[0].within[: region.depth]
    )
    rest = (*program.ops[:start], anchor, *program.ops[start + len(region.ops) :])
    rest = renamed_ops(rest, names)
    ops = [replace(op, within=rest[start].within + op.within[region.depth :]) for op in ops]
    return replace(
        program,
        ops=(*rest[:start], *ops, *rest[start + 1 :]),
        outputs=tuple(dict.fromkeys(names.get(name, name) for name in program.outputs)),
    )


def _moved_out(program: ProgramConfig, region: Region, moved: OpConfig) -> ProgramConfig:
    """A branch may then let out other results, which get new alternatives."""
    block = region.block
    outside = replace(moved, within=moved.within[: region.depth])
    ops = [outside if op is moved else op for op in program.ops]
    if isinstance(block, If):
        own = written([op for op in region.ops if op is not moved])
        pairs = {name: other for name, other in block.alternatives.items() if name in own}
        ops = with_blocks(ops, {block: replace(block, alternatives=pairs)})
    return edits.with_alternatives(replace(program, ops=tuple(ops)), program)


def _as_choice(program: ProgramConfig, region: Region) -> ProgramConfig:
    condition = unused_name(program, "condition")
    changed = _with_scope(program, region, (Scope(If(condition, {})),))
    inputs = {**program.inputs, condition: TensorConfig.of(np.array(True))}
    return edits.with_alternatives(replace(changed, inputs=inputs), program)


def _with_block(program: ProgramConfig, old: Block, new: Block) -> ProgramConfig:
    return replace(program, ops=tuple(with_blocks(program.ops, {old: new})))


def _with_scope(program: ProgramConfig, region: Region, new: tuple[Scope, ...]) -> ProgramConfig:
    ops = (_rescoped(op, region.depth, new) if op in region.ops else op for op in program.ops)
    return replace(program, ops=tuple(ops))


def _rescoped(op: OpConfig, depth: int, new: tuple[Scope, ...]) -> OpConfig:
    return replace(op, within=(*op.within[:depth], *new, *op.within[depth + 1 :]))
