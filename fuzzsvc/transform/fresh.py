"""Programs with the same ops in the same order as a given one, but other shapes and attributes."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from itertools import cycle, islice
from random import Random

import numpy as np

from fuzzsvc.ir.blocks import has_blocks
from fuzzsvc.ir.errors import InvalidProgram
from fuzzsvc.ir.program import OpConfig, ProgramConfig, RunConfig
from fuzzsvc.ir.tensor import TensorConfig
from fuzzsvc.ops.builder import Builder, Value
from fuzzsvc.ops.catalog import DECLARATIONS
from fuzzsvc.ops.draws import Draws
from fuzzsvc.transform import control_flow, edits
from fuzzsvc.transform.reshaping import (
    ROOM,
    Programs,
    repaired,
    size_of,
    valid,
    with_shape,
    with_shapes,
    with_size,
    with_size_replaced,
    with_tensors,
)

Draw = Callable[[ProgramConfig, Random], ProgramConfig | None]

ATTEMPTS = 100
QUICK_REPAIR = 12  # Attempts, where another draw will do as well. Few repairs take more.
LARGE_VALUE = 8.0  # Beyond relu6's bound, and far from overflow.
SIZES = (2, 3, 4, 5, 6, 7, 8, 9, 16, 17)  # Small, and around the width of a vector.


def like(program: ProgramConfig, random: Random) -> Programs:
    """Resizing keeps a pattern that a pass matches; drawing anew reaches other ranks and axes."""
    yield from valid(program, _other_runs(program))
    yield from _distinct(program, (regrown, regrown, regrown, resized), random)


def resizings(program: ProgramConfig, random: Random) -> Programs:
    return _distinct(program, (resized,), random)


def _distinct(model: ProgramConfig, draws: Sequence[Draw], random: Random) -> Programs:
    seen = {frozenset(edits.outline(model))}
    for draw in islice(cycle(draws), ATTEMPTS):
        program = draw(model, random)
        if program and size_of(program) <= max(ROOM, size_of(model)):
            outline = frozenset(edits.outline(program))
            if outline not in seen:
                seen.add(outline)
                yield _with_larger_values(program) if len(seen) % 2 else program


def resized(program: ProgramConfig, random: Random) -> ProgramConfig | None:
    """After a few changes of a size, a rank or the order of the runs."""
    draws = Draws(random)
    for _ in range(draws.integer(2, 4)):
        if len(program.runs) > 1 and draws.chance(0.3):
            changed: ProgramConfig | None = draws.pick(list(_other_runs(program)))
        elif draws.chance(0.2):
            changed = _with_other_rank(program, draws)
        else:
            changed = with_other_size(program, draws, draws.pick(SIZES))
        program = (changed and repaired(changed, program, QUICK_REPAIR)) or program
    return program


def _other_runs(program: ProgramConfig) -> Programs:
    """What a first run leaves behind may be too large or too small, by a whole factor or not."""
    if len(program.runs) > 1:
        yield replace(program, runs=program.runs[::-1])
    dynamic = {name: each.shape for name, each in program.inputs.items() if each.dynamic}
    if len(program.runs) != 2 or not dynamic:
        return
    first, second = program.runs
    for factor, addend in ((2, 0), (1, 2)):
        inputs = dict(second.inputs)
        for name, declared in dynamic.items():
            tensor = program.run_inputs(first)[name]
            sizes = zip(declared, tensor.shape, strict=True)
            shape = tuple(factor * size + addend if each == -1 else size for each, size in sizes)
            inputs[name] = with_shape(name, tensor, shape)
        larger = replace(second, inputs=inputs)
        yield from (replace(program, runs=each) for each in ((first, larger), (larger, first)))


def with_other_size(program: ProgramConfig, draws: Draws, size: int) -> ProgramConfig | None:
    """One dimension gets this size, alone or with all that equal it. It may need repair."""
    tensors = {**program.run_inputs(draws.pick(program.runs)), **program.weights}
    places = [
        (name, axis, old) for name, each in tensors.items() for axis, old in enumerate(each.shape)
    ]
    if not places:
        return None
    # A size of 1 is the likeliest to be there by accident.
    units = [place for place in places if place[2] == 1]
    name, axis, old = draws.pick(units if units and draws.chance(0.3) else places)
    if old and draws.chance():
        return with_size_replaced(program, old, size, [name] if old == 1 else None)
    return with_size(program, name, axis, size)


def _with_larger_values(program: ProgramConfig) -> ProgramConfig:
    """A threshold that small values never reach would make whatever enlarges them seem needed."""

    def enlarged(name: str, old: TensorConfig) -> TensorConfig:
        values = old.values(name)
        factor = max(LARGE_VALUE / (float(np.abs(values).max(initial=0)) or 1), 1)
        return TensorConfig.of(np.asarray(values * factor, values.dtype), old.lod)

    declarations = [DECLARATIONS.get(op.type) for op in program.ops]
    if not all(each and not (each.domain or each.quantizes) for each in declarations):
        return program
    first = next(program.ops[0].reads(), "")
    is_float = first in program.inputs and program.inputs[first].dtype == "float32"
    return with_tensors(program, [first], enlarged) if is_float else program


def _with_other_rank(program: ProgramConfig, draws: Draws) -> ProgramConfig:
    leaves = edits.leaves_of(program)
    rank = max((len(each.shape) for each in leaves.values()), default=0)
    names = [name for name, each in leaves.items() if len(each.shape) == rank]
    more = (draws.integer(2, 3),) if draws.chance() else None
    return with_shapes(
        program,
        names if draws.chance() else names[:1],
        lambda shape: (*more, *shape) if more else shape[1:],
    )


def regrown(program: ProgramConfig, random: Random) -> ProgramConfig | None:
    """Each op drawn anew by its declaration, in a program with the same runs and settings."""
    if any(op.type not in DECLARATIONS or DECLARATIONS[op.type].quantizes for op in program.ops):
        return None
    builder, leaves = Builder(random), edits.leaves_of(program)
    builder.appetite = random.choice((0, 0, 2))
    made: dict[str, Value] = {}
    try:
        for position, op in enumerate(program.ops, start=1):
            first = next(
                iter(op.inputs.get(next(iter(DECLARATIONS[op.type].input_slots), ""), ())), ""
            )
            if all(name in leaves or name == first for name in op.reads()):
                result = builder.grow(op.type, made.get(first))
            else:
                slots = {slot: [made[name] for name in names] for slot, names in op.inputs.items()}
                result = builder.add(op.type, op.attrs, **slots)
            if len(builder.ops) != position:
                return None
            made.update(dict.fromkeys(edits.main_results(op)[:1], result))
    except (InvalidProgram, KeyError):  # A KeyError is wiring that a chain of draws cannot have.
        return None
    builder.fetch(*(made[name] for name in program.outputs if name in made))
    drawn = builder.finish()
    ops = (
        drawn.ops
        if random.random() < 0.3
        else tuple(map(_with_switches_of, program.ops, drawn.ops))
    )
    runs = tuple(
        RunConfig(
            {name: replace(each, seed=number) for name, each in drawn.inputs.items() if number},
            run.fresh_thread,
        )
        for number, run in enumerate(program.runs)
    )
    parts = {"inputs": drawn.inputs, "weights": drawn.weights, "outputs": drawn.outputs}
    changed = repaired(replace(program, ops=ops, runs=runs, **parts), drawn)  # type: ignore[arg-type]
    if changed and has_blocks(program):
        return repaired(control_flow.with_blocks_of(program, changed), changed)
    return changed


def _with_switches_of(model: OpConfig, op: OpConfig) -> OpConfig:
    """With the model's attributes, but for those that depend on its shapes."""
    attrs = dict(op.attrs)
    for name, attribute in DECLARATIONS[op.type].attributes.items():
        if attribute.choices and not edits.is_axis(name):
            attrs[name] = model.attrs.get(name, attribute.default)
    return replace(op, attrs=attrs)
