"""Changes to the shapes in a program, and the repair of whatever they put out of step."""

import math
from collections import deque
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from dataclasses import replace
from functools import lru_cache
from itertools import islice
from random import Random

import numpy as np

from fuzzsvc.ir.blocks import regions, without_blocks
from fuzzsvc.ir.errors import InvalidProgram
from fuzzsvc.ir.program import ProgramConfig, While
from fuzzsvc.ir.tensor import Array, Shape, TensorConfig
from fuzzsvc.ops.builder import Builder
from fuzzsvc.ops.catalog import DECLARATIONS
from fuzzsvc.ops.validity import validate
from fuzzsvc.transform.edits import (
    declared_for,
    is_axis,
    leaves_of,
    signatures_of,
    with_attribute,
    with_op,
)

Programs = Iterator[ProgramConfig]

LARGE = 8  # Below a vector's width, kernels take one path whatever the size.
REPAIR_ATTEMPTS = 40
GROWTH = 64  # Of one dimension, at most.
ROOM = 20_000  # Elements that a repair may grow a smaller program to.


def size_of(program: ProgramConfig) -> int:
    """The elements of its weights and of every run's inputs, with each 0 taken for 1."""
    inputs = (each for run in program.runs for each in program.run_inputs(run).values())
    return sum(math.prod(filter(None, each.shape)) for each in (*inputs, *program.weights.values()))


def with_tensors(
    program: ProgramConfig,
    names: Collection[str],
    change: Callable[[str, TensorConfig], TensorConfig],
) -> ProgramConfig:
    """Change some inputs or weights, in every run."""
    inputs, weights = dict(program.inputs), dict(program.weights)
    runs = [dict(run.inputs) for run in program.runs]
    for name in names:
        if name in weights:
            weights[name] = change(name, weights[name])
            continue
        old = inputs[name]
        tensors = [change(name, run.get(name, old)) for run in runs]
        inputs[name] = declared_for(tensors)
        if old.dynamic:  # Its dynamic axes stay dynamic, as far as they can be told.
            same_rank = len(old.shape) == len(tensors[0].shape)
            shape = tuple(
                -1 if (old.shape[axis] == -1 if same_rank else axis == 0) else size
                for axis, size in enumerate(inputs[name].shape)
            )
            inputs[name] = replace(inputs[name], shape=shape, data=None) if shape else inputs[name]
        if inputs[name].dynamic or any(name in run for run in runs):
            for run, tensor in zip(runs, tensors, strict=True):
                run[name] = tensor
    changed = tuple(replace(run, inputs=own) for run, own in zip(program.runs, runs, strict=True))
    return replace(program, inputs=inputs, weights=weights, runs=changed)


def with_shapes(
    program: ProgramConfig, names: Collection[str], change: Callable[[Shape], Shape]
) -> ProgramConfig:
    return with_tensors(program, names, lambda name, old: with_shape(name, old, change(old.shape)))


def with_shape(name: str, tensor: TensorConfig, shape: Shape) -> TensorConfig:
    """New values come from the old range or from among the old ones, to stay in an op's domain."""
    if shape == tensor.shape:
        return tensor
    lod = tensor.lod
    if lod and shape[:1] != tensor.shape[:1]:
        lod = (
            ((*(offset for offset in lod[-1][:-1] if offset < shape[0]), shape[0]),)
            if shape
            else ()
        )
    if tensor.data is None:
        return replace(tensor, shape=shape, lod=lod)
    old = tensor.data.ravel()
    count = math.prod(shape)
    if not old.size:
        old = TensorConfig((count,), tensor.dtype, range=(0, 1)).values(name)
    if count > max(old.size, ROOM) and old.dtype.kind == "f" and np.isfinite(old).all():
        # Most of this size are never run, so their values are left to be drawn.
        bounds = float(old.min()), float(old.max())
        return TensorConfig(shape, tensor.dtype, range=bounds, lod=lod)
    values = old[:count]
    if count > old.size:
        picks, nudges = _growth(count - old.size)
        more = old[picks % old.size]
        # Repeats could hide a misplaced element, so floats are also nudged towards zero.
        more = more * nudges if old.dtype.kind == "f" else more
        values = np.concatenate([old, more], dtype=old.dtype)
    return TensorConfig(shape, tensor.dtype, values.reshape(shape), lod=lod)


@lru_cache(maxsize=32)
def _growth(count: int) -> tuple[Array, Array]:
    return np.random.default_rng(0).integers(2**31, size=count), np.linspace(0.97, 0.6, count)


def with_size(program: ProgramConfig, name: str, axis: int, size: int) -> ProgramConfig:
    return with_shapes(program, [name], lambda shape: (*shape[:axis], size, *shape[axis + 1 :]))


def with_size_replaced(
    program: ProgramConfig, old: int, new: int, names: Collection[str] | None = None
) -> ProgramConfig:
    """Wherever it stands: in the named tensors, or in all tensors and attributes."""

    def swapped(sizes: Sequence[int]) -> Shape:
        return tuple(new if size == old else size for size in sizes)

    if names is None:
        for index, op in enumerate(program.ops):
            for name, value in op.attrs.items():
                if holds_sizes(op.type, name):
                    changed = (
                        list(swapped(value)) if isinstance(value, list) else swapped((value,))[0]
                    )
                    program = with_attribute(program, index, name, changed)
    return with_shapes(program, leaves_of(program) if names is None else names, swapped)


def holds_sizes(op_type: str, name: str) -> bool:
    attributes = DECLARATIONS[op_type].attributes if op_type in DECLARATIONS else {}
    return name in attributes and attributes[name].holds_sizes


def valid(program: ProgramConfig, variations: Iterable[ProgramConfig]) -> Programs:
    return filter(None, (repaired(variation, program) for variation in variations))


def repaired(
    changed: ProgramConfig, original: ProgramConfig, attempts: int = REPAIR_ATTEMPTS
) -> ProgramConfig | None:
    """The nearest valid program that keeps the change, found from the sizes that clash."""
    lenient, room = _is_foreign(original), max(size_of(original), ROOM)
    before = _shapes(original)
    kept = {name: shape for name, shape in _shapes(changed).items() if before.get(name) != shape}
    faults: deque[tuple[ProgramConfig, InvalidProgram]] = deque()

    def candidates() -> Iterator[ProgramConfig]:
        """Breadth first, and each made only when its turn comes, since most never get one."""
        yield changed
        seen = set()
        while faults:
            for repair in _repairs(*faults.popleft()):
                shapes = _shapes(repair)
                key = repr((shapes, [op.attrs for op in repair.ops]))
                if key not in seen and not any(shapes[name] == before.get(name) for name in kept):
                    seen.add(key)
                    yield repair

    for candidate in islice(candidates(), attempts):
        try:
            validate(candidate, lenient)
        except InvalidProgram as error:
            if size_of(candidate) <= room:
                faults.append((candidate, error.with_traceback(None)))
        else:
            return candidate
    return None


@lru_cache(maxsize=4)
def _is_foreign(program: ProgramConfig) -> bool:
    """Whether it holds what only test files may: undeclared ops, slots or attributes."""
    try:
        validate(program)
    except InvalidProgram:
        return True
    return False


def _shapes(program: ProgramConfig) -> dict[str, Shape]:
    return {name: tensor.shape for name, tensor in leaves_of(program).items()}


def _repairs(program: ProgramConfig, error: InvalidProgram) -> Iterator[ProgramConfig]:
    if error.op_index is None:
        yield from _matched_pairs(program) if error.rule == "block" else ()
        return
    index, op = error.op_index, program.ops[error.op_index]
    leaves = leaves_of(program)
    # Later operands first: a filter should follow its input, not the other way round.
    own = [name for name in dict.fromkeys(op.reads()) if name in leaves][::-1]
    if "index" in error.rule:
        whole = [name for name in own if leaves[name].dtype.startswith("int")][:1]
        yield with_tensors(
            program, whole, lambda name, old: TensorConfig.of(old.values(name) % 2, old.lod)
        )
    for old, new in (error.clash, error.clash[::-1]) if error.clash else ():
        if new > GROWTH * max(old, 1):
            continue
        if len(own) > 1 and new <= 8 * max(old, 1):
            yield with_size_replaced(
                program, old, new, own[:-1] if own[-1] == next(op.reads()) else own
            )
        for name in own:
            for axis, size in enumerate(leaves[name].shape):
                if size == old:
                    yield with_size(program, name, axis, new)
    earlier = replace(program, ops=program.ops[:index], outputs=tuple(leaves)[:1])
    known = signatures_of(earlier)[0] if index else leaves
    shapes = dict.fromkeys(known[name].shape for name in op.reads() if name in known)
    for name in own:
        for shape in shapes:
            yield with_shapes(program, [name], lambda _, shape=shape: shape)  # type: ignore[misc]
    for name, value in op.attrs.items():
        if holds_sizes(op.type, name) and isinstance(value, list) and -1 not in value:
            for position in range(len(value)):
                free = [*value[:position], -1, *value[position + 1 :]]
                yield with_attribute(program, index, name, free)
        elif error.clash and type(value) is int and value in error.clash:
            yield with_attribute(program, index, name, sum(error.clash) - value)
    if len(shapes) == len(op.inputs) == 1 and op.type in DECLARATIONS and not error.clash:
        yield from _redrawn(program, index, next(iter(shapes)))


def _matched_pairs(program: ProgramConfig) -> Programs:
    """An alternative follows its result, and a result follows what it is fed back for.

    The other way round, a loop's tensor would shrink until its ops have nothing left to change.
    """
    runs, leaves = signatures_of(without_blocks(program)), leaves_of(program)
    shapes = {name: each.shape for name, each in runs[0].items()}
    for block, ops, _ in regions(program.ops):
        pairs = block.carried if isinstance(block, While) else block.alternatives
        for first, second in pairs.items():
            if first not in shapes or second not in shapes or shapes[first] == shapes[second]:
                continue
            if not isinstance(block, While):
                if second in leaves:
                    yield with_shapes(program, [second], lambda _, new=shapes[first]: new)  # type: ignore[misc]
                return
            sizes = zip(shapes[second], shapes[first], strict=False)
            old, new = next(((old, new) for old, new in sizes if old != new), (0, 0))
            others = [name for op in ops for name in op.reads() if name in leaves and name != first]
            yield with_size_replaced(program, old, new, dict.fromkeys(others))
            for name in others:
                axes = (axis for axis, size in enumerate(leaves[name].shape) if size == old)
                yield from (with_size(program, name, axis, new) for axis in axes)
            return


def _redrawn(program: ProgramConfig, index: int, operand: Shape) -> Programs:
    """Axes that no longer fit the operand's rank are drawn anew, as the op's declaration would."""
    op, builder = program.ops[index], Builder(Random(0))
    builder.appetite = 0
    if builder.attempt(lambda: builder.grow(op.type, builder.input(operand))):
        axes = {name: each for name, each in builder.ops[-1].attrs.items() if is_axis(name)}
        if axes and len(builder.ops) == 1:
            yield with_op(program, index, attrs={**op.attrs, **axes})
