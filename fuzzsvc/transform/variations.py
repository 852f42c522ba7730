"""Programs that differ a little from a given one, with the same ops in the same order."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import fields, replace
from functools import partial
from itertools import chain, count, islice
from typing import Any, TypeVar

import numpy as np

from fuzzsvc.ir.names import tensor_names
from fuzzsvc.ir.program import OpConfig, ProgramConfig, RunConfig, Settings
from fuzzsvc.ir.tensor import Shape, TensorConfig, is_float
from fuzzsvc.ops.catalog import DECLARATIONS
from fuzzsvc.transform import control_flow, edits
from fuzzsvc.transform.life_cycle import plainer_steps
from fuzzsvc.transform.reshaping import (
    LARGE,
    Programs,
    size_of,
    valid,
    with_shapes,
    with_size,
    with_size_replaced,
    with_tensors,
)

Item = TypeVar("Item")


def simpler_histories(program: ProgramConfig) -> Programs:
    runs, earlier = program.runs, program.earlier
    for kept in shorter(earlier, may_be_empty=True):
        yield replace(program, earlier=kept)
    if len(earlier) < 3:
        yield from (replace(program, earlier=each) for each in _with_one_simpler(earlier))
    yield from plainer_steps(program)
    for kept_runs in () if program.steps else shorter(runs):
        yield replace(program, runs=kept_runs)
    for predictors in range(1, min(program.predictors, 3)):
        yield replace(program, predictors=predictors)
    if any(run.fresh_thread for run in runs):
        yield replace(program, runs=tuple(RunConfig(run.inputs) for run in runs))
    if len(runs) > 1 and any(run.inputs for run in runs):
        same = tuple(replace(run, inputs={}) for run in runs)
        if not any(tensor.dynamic for tensor in program.inputs.values()):
            yield replace(program, runs=same)
        else:
            for model in (runs[0], runs[-1]):
                if any(run.inputs is not model.inputs for run in runs):
                    yield replace(
                        program, runs=tuple(replace(run, inputs=model.inputs) for run in runs)
                    )
    for field in fields(Settings):
        if getattr(program.settings, field.name) != field.default:
            settings = replace(program.settings, **{field.name: field.default})  # type: ignore[arg-type]
            yield replace(program, settings=settings)
    if program.precision != "fp32":
        yield replace(program, precision="fp32")
    fixed = {
        name: edits.declared_for([program.run_inputs(run)[name] for run in runs])
        for name in program.inputs
    }
    if any(fixed[name].shape != tensor.shape for name, tensor in program.inputs.items()):
        yield replace(program, inputs=fixed)
    if len(runs) == 1 and runs[0].inputs:
        yield replace(program, inputs=fixed, runs=(replace(runs[0], inputs={}),))
    yield from (replace(program, others=each) for each in _with_one_simpler(program.others))


def _with_one_simpler(programs: tuple[ProgramConfig, ...]) -> Iterator[tuple[ProgramConfig, ...]]:
    for position, program in enumerate(programs):
        for simpler in _simpler_company(program):
            yield (*programs[:position], simpler, *programs[position + 1 :])


def _simpler_company(program: ProgramConfig) -> Programs:
    """Only what it leaves behind counts, so the values at a cut edge are drawn anew."""
    indices = tuple(range(len(program.ops)))
    yield from filter(None, (edits.without_dependants(program, gone) for gone in shorter(indices)))
    yield from control_flow.fewer_blocks(program)
    values = [
        {name: TensorConfig(each.shape, each.dtype).values(name) for name, each in run.items()}
        for run in edits.signatures_of(program)
    ]
    cut = (edits.keep_ops(program, kept, values) for kept in shorter(indices))
    yield from valid(program, chain(filter(None, cut), simpler_ops(program)))
    smaller = valid(program, smaller_shapes(program))
    yield from (each for each in smaller if size_of(each) < size_of(program))


def with_weight(program: ProgramConfig) -> ProgramConfig:
    """With a last op of its own, which adds a weight to a new input."""
    taken = tensor_names(program)
    x, weight, y = islice((name for n in count() if (name := f"extra{n}") not in taken), 3)
    return replace(
        program,
        ops=(*program.ops, OpConfig("elementwise_add", {"X": (x,), "Y": (weight,)}, {"Out": (y,)})),
        inputs={**program.inputs, x: TensorConfig((2, 3))},
        weights={**program.weights, weight: TensorConfig((2, 3))},
        outputs=(*program.outputs, y),
    )


def shorter(items: tuple[Item, ...], may_be_empty: bool = False) -> Iterator[tuple[Item, ...]]:
    """Without halves, then quarters, down to single items."""
    size = len(items) if may_be_empty else len(items) // 2
    while size:
        for start in range(0, len(items), size):
            yield items[:start] + items[start + size :]
        size //= 2


def simpler_ops(program: ProgramConfig) -> Programs:
    yield from simpler_results(program)
    yield from usual_types(program)
    for index in range(len(program.ops)):
        yield from simpler_op(program, index)


def simpler_results(program: ProgramConfig) -> Programs:
    """Fetched once, from an op's main slot, and computed at run time."""
    for name in program.outputs:
        fewer = replace(program, outputs=tuple(each for each in program.outputs if each != name))
        if fewer.outputs and len(edits.tidied(fewer).ops) == len(program.ops):
            yield fewer
    for op in program.ops:
        if op.inputs and set(op.reads()) <= program.weights.keys():
            yield edits.with_role(program, next(op.reads()), weight=False)
        main = dict.fromkeys(op.writes(), (*edits.main_results(op), "")[0])
        if any(name in main and name not in edits.main_results(op) for name in program.outputs):
            yield replace(
                program,
                outputs=tuple(dict.fromkeys(main.get(name, name) for name in program.outputs)),
            )


def usual_types(program: ProgramConfig) -> Programs:
    leaves = edits.leaves_of(program)
    if sequences := [name for name, tensor in leaves.items() if tensor.lod]:
        yield with_tensors(program, sequences, lambda _, tensor: replace(tensor, lod=()))
    for dtype in dict.fromkeys(tensor.dtype for tensor in leaves.values()):
        names = [name for name, tensor in leaves.items() if tensor.dtype == dtype]
        wanted = () if dtype == "float32" else ("float32", "int64")[: 1 + (dtype == "int32")]
        yield from (with_tensors(program, names, partial(_converted, each)) for each in wanted)


def _converted(dtype: str, name: str, tensor: TensorConfig) -> TensorConfig:
    values = (
        np.clip(tensor.values(name), -1e30, 1e30) if is_float(tensor.dtype) else tensor.values(name)
    )
    return TensorConfig.of(np.asarray(values).astype(dtype), tensor.lod)


def simpler_op(program: ProgramConfig, index: int) -> Programs:
    op = program.ops[index]
    if op.verbatim:  # Nothing says which other values its attributes may have.
        return
    declaration = DECLARATIONS.get(op.type)
    declared = declaration.attributes if declaration else {}
    signatures = edits.signatures_of(program)[0]
    first = signatures.get(next(op.reads(), ""))
    result = signatures.get(next(iter(edits.main_results(op)), ""))
    for name, value in op.attrs.items():
        if name not in declared:
            rest = {other: each for other, each in op.attrs.items() if other != name}
            yield edits.with_op(program, index, attrs=rest)
        elif value != declared[name].default:
            usual = edits.with_attribute(program, index, name, declared[name].default)
            if declared[name].layout and first and first.source:
                yield with_shapes(usual, [first.name], _channels_first)
            if isinstance(value, bool):  # It may have said how to read an operand.
                for operand in filter(edits.leaves_of(program).__contains__, op.reads()):
                    yield with_shapes(usual, [operand], _transposed)
            if not declared[name].required or isinstance(value, str | bool):
                yield usual
            if first and result:
                for plainer in _plainer_values(name, value, first.shape, result.shape):
                    if plainer != value:
                        yield edits.with_attribute(program, index, name, plainer)
    for slot, names in op.inputs.items():
        marks = declaration.input_slots.get(slot, "") if declaration else ""
        for kept in shorter(names, may_be_empty="?" in marks) if marks else ():
            inputs = {each: own for each, own in {**op.inputs, slot: kept}.items() if own}
            changed = edits.tidied(edits.with_op(program, index, inputs=inputs))
            if len(changed.ops) == len(program.ops):
                yield changed


def _plainer_values(name: str, value: Any, operand: Shape, result: Shape) -> Iterator[Any]:
    """Sizes written out; axes counted from the front, in order, and alone."""
    if name == "shape":
        yield from (
            [result[n] if size == gone else size for n, size in enumerate(value)]
            for gone in (0, -1)
            if len(value) == len(result)
        )
    if edits.is_axis(name):
        rank = max(len(operand), len(result))
        yield np.where(np.less(value, 0), np.add(value, rank), value).tolist()
        if isinstance(value, list) and len(value) > 1:
            yield from (sorted(value), list(range(len(value))))
            yield from map(list, shorter(tuple(value)))


def other_choices(program: ProgramConfig, index: int) -> Programs:
    op = program.ops[index]
    for name, attribute in DECLARATIONS[op.type].attributes.items():
        value = op.attrs.get(name, attribute.default)
        for choice in attribute.choices if not attribute.fixed else ():
            if choice != value:
                yield edits.with_attribute(program, index, name, choice)


def other_roles(program: ProgramConfig, index: int) -> Programs:
    """With one of the op's weights fed, or one of its inputs a weight."""
    for name in filter(edits.leaves_of(program).__contains__, program.ops[index].reads()):
        yield edits.with_role(program, name, weight=name not in program.weights)


def _transposed(shape: Shape) -> Shape:
    return (*shape[:-2], *shape[:-3:-1])


def _channels_first(shape: Shape) -> Shape:
    return (*shape[:1], *shape[-1:], *shape[1:-1]) if len(shape) > 2 else shape


def unshared(program: ProgramConfig) -> Programs:
    readers = Counter(name for op in program.ops for name in op.reads())
    signatures = edits.signatures_of(program)[0]
    for index, op in enumerate(program.ops):
        changed = program  # One operand after another, until the op shares none.
        for slot, names in op.inputs.items():
            for position, name in enumerate(names):
                if readers[name] > 1 and (known := signatures.get(name)):
                    drawn = TensorConfig(known.shape, known.dtype, range=(0.5, 1), lod=known.lod)
                    tensor = (known.source or drawn).with_data(name)
                    changed = edits.with_own_operand(changed, index, slot, position, tensor)
                    yield changed


def ordinary_shapes(program: ProgramConfig) -> Programs:
    leaves = edits.leaves_of(program)
    signatures = edits.signatures_of(program)[0]
    shapes = [tensor.shape for run in program.runs for tensor in program.run_inputs(run).values()]
    used = {
        size for shape in (*shapes, *(each.shape for each in leaves.values())) for size in shape
    }
    # A size that stands nowhere else cannot agree with another by chance.
    spare = next((size for size in (3, 2, 5, 4, 6, 7) if size not in used), 3)
    # With room to spare, so that a larger window does not leave an output of one element.
    roomy = with_shapes(
        program, leaves, lambda shape: tuple(size + 3 * (size > 1) for size in shape)
    )
    for name, tensor in leaves.items():
        if 1 in tensor.shape and len(leaves) > 1:
            yield with_size_replaced(roomy, 1, 2, [name])
    yield _batched(program, spare)
    for small in used & {0, 1}:
        yield with_size_replaced(program, small, spare)
    for name, tensor in leaves.items():
        for axis, size in enumerate(tensor.shape):
            if size < 2:
                yield with_size(program, name, axis, spare)
        if 1 in tensor.shape:
            yield with_size_replaced(program, 1, spare, [name])
        for insert in (lambda shape: (spare, *shape), lambda shape: (*shape, spare)):
            if len(tensor.shape) < 4:
                yield with_shapes(program, [name], insert)
    for rank in {len(tensor.shape) for tensor in leaves.values()} & {0, 1}:
        alike = [name for name, tensor in leaves.items() if len(tensor.shape) == rank]
        yield with_shapes(
            program, alike, lambda shape: (spare, 2, *shape)[: 2 - len(shape)] + shape
        )
    for index, op in enumerate(program.ops):
        others = [
            signatures[name].shape for name in (*op.reads(), *op.writes()) if name in signatures
        ]
        for name in (name for name in op.reads() if name in leaves):
            own = leaves[name].shape
            for full in (each for each in others[:2] if len(each) > len(own)):
                for axis in range(len(full)):  # One value for each place along an axis, as a bias.
                    bias = tuple(size if n == axis else 1 for n, size in enumerate(full))
                    yield with_shapes(program, [name], lambda _, shape=bias: shape)  # type: ignore[misc]
            for shape in dict.fromkeys((*others, *((*each[:-2], *own[-2:]) for each in others))):
                if shape != own and len(shape) >= len(own):
                    changed = with_shapes(program, [name], lambda _, shape=shape: shape)  # type: ignore[misc]
                    yield changed
                    if op.attrs.get("axis", -1) != -1:
                        yield edits.with_attribute(changed, index, "axis", -1)


def _batched(program: ProgramConfig, size: int) -> ProgramConfig:
    """With one more dimension in front of the inputs, and each op on the axes that it had."""
    for index, op in enumerate(program.ops):
        defaults = DECLARATIONS[op.type].defaults if op.type in DECLARATIONS else {}
        for name, value in {**defaults, **op.attrs}.items():
            if edits.is_axis(name):
                moved = np.where(np.less(value, 0), value, np.add(value, 1)).astype(int).tolist()
                program = edits.with_attribute(program, index, name, moved)
    return with_shapes(program, program.inputs, lambda shape: (size, *shape))


def much_smaller_shapes(program: ProgramConfig) -> Programs:
    """Every large size at once, and then one at a time."""
    sizes = {size for tensor in edits.leaves_of(program).values() for size in tensor.shape}
    large = sorted(size for size in sizes if size > LARGE)
    free = [size for size in range(3, 3 + len(sizes) * 2) if size not in sizes]
    for smaller in (free, [size // 4 for size in large]):
        changed = program
        for old, new in zip(large, smaller, strict=False):
            changed = with_size_replaced(changed, old, min(old, new))
        yield changed
    for old in reversed(large):
        yield from (with_size_replaced(program, old, new) for new in (free[0], old // 4, old // 2))


def smaller_shapes(program: ProgramConfig, merge: bool = False) -> Programs:
    """Unless told to `merge`, sizes that differ stay different, so axes can be told apart."""
    leaves = edits.leaves_of(program)
    every_run = [each for run in program.runs for each in program.run_inputs(run).values()]
    sizes = {size for tensor in (*leaves.values(), *every_run) for size in tensor.shape}
    for old in sorted(sizes, reverse=True):
        free = [size for size in range(2, min(old, LARGE)) if merge or size not in sizes]
        for new in dict.fromkeys((*free[:2], LARGE, old // 2, old * 3 // 4)):
            if 2 <= new < old and (merge or new not in sizes):
                yield with_size_replaced(program, old, new)
        # A reshape may have merged this axis with another.
        if multiples := [size for size in sizes if size > old > 2 and not size % old]:
            changed = with_size_replaced(program, old, new := (*free, 2)[0])
            for size in sorted(multiples):
                changed = with_size_replaced(changed, size, size // old * new)
            yield changed
    for rank in sorted({len(tensor.shape) for tensor in leaves.values()} - {0}, reverse=True):
        alike = [name for name, tensor in leaves.items() if len(tensor.shape) == rank]
        for axis in range(rank):
            for names in (alike, *([name] for name in alike if len(alike) > 1)):
                yield with_shapes(program, names, partial(_without_axis, axis))
    for name, tensor in leaves.items():
        for axis, size in enumerate(tensor.shape):
            for new in dict.fromkeys((2, size // 2)):
                if 2 <= new < size and (merge or size > LARGE):
                    yield with_size(program, name, axis, new)


def _without_axis(axis: int, shape: Shape) -> Shape:
    return shape[:axis] + shape[axis + 1 :]


def rounder_data(program: ProgramConfig) -> Programs:
    floats = [name for name, each in edits.leaves_of(program).items() if is_float(each.dtype)]
    steps = (1, 0.5, 0.1, 0.01, 0.001)
    return valid(program, (with_tensors(program, floats, partial(_rounded, n)) for n in steps))


def _rounded(step: float, name: str, tensor: TensorConfig) -> TensorConfig:
    """Away from zero, which keeps divisors and signs as they were."""
    values = tensor.values(name).astype(float)
    rounded = np.sign(values) * np.ceil(np.abs(values) / step - 1e-3) * step
    # Values that become equal would leave the reader unable to tell which went where.
    if len(np.unique(rounded)) < min(len(np.unique(values)), 6):
        rounded = _rounded(step / 10, name, tensor).values(name) if step > 1e-3 else values
    with np.errstate(over="ignore"):
        return TensorConfig.of(np.asarray(np.round(rounded, 12)).astype(tensor.dtype), tensor.lod)
