"""Turns a small program into work worth measuring: of a realistic size, and called many times."""

import math
from collections import defaultdict
from collections.abc import Collection
from dataclasses import replace
from functools import partial

import numpy as np

from fuzzsvc.formats.native import has_native_form
from fuzzsvc.ir.errors import InvalidProgram
from fuzzsvc.ir.program import OpConfig, ProgramConfig, RunConfig
from fuzzsvc.ir.tensor import DEFAULT_RANGE, TensorConfig, is_float
from fuzzsvc.ops.validity import validate
from fuzzsvc.runner.workload import continued
from fuzzsvc.transform import edits
from fuzzsvc.transform.reshaping import holds_sizes, with_shape, with_tensors

MANY_RUNS = 8  # A program with as many says that its predictor stays in use.
MIDDLE_CALL = 20
POSITIVE = (0.5, 1.0)  # In the domain of nearly any op.
FEW_VALUES = 8  # Up to as many may be sizes or scales.
MAX_OVERSHOOT = 8  # Times the elements that were asked for, in any tensor.


def largest_tensor(program: ProgramConfig) -> int:
    """The elements of an input or a result, in the first run."""
    tensors = edits.signatures_of(program)[0].items()
    return max(
        (math.prod(x.shape) for name, x in tensors if name not in program.weights), default=0
    )


def has_own_runs(program: ProgramConfig) -> bool:
    """Whether its runs differ in their shapes or values."""
    return any(run.inputs for run in program.runs)


def first_run(program: ProgramConfig) -> ProgramConfig:
    """With fixed shapes."""
    return replace(program, inputs=program.run_inputs(program.runs[0]), runs=(RunConfig(),))


def with_drawn_values(program: ProgramConfig) -> ProgramConfig:
    """Time and memory hardly depend on values, and written out they would fill megabytes."""

    def drawn(_: str, old: TensorConfig) -> TensorConfig:
        if old.data is None or old.data.size <= FEW_VALUES or not is_float(old.dtype):
            return old
        finite = old.data[np.isfinite(old.data)]
        positive = finite.min(initial=0) >= 0
        return TensorConfig(old.shape, old.dtype, range=POSITIVE if positive else DEFAULT_RANGE)

    return with_tensors(program, edits.leaves_of(program), drawn)


def readable(program: ProgramConfig) -> ProgramConfig:
    """Renaming writes the values out."""
    return with_drawn_values(edits.readable(program))


def part(program: ProgramConfig, kept: Collection[int]) -> ProgramConfig | None:
    """Only these ops. Cut edges get drawn values."""
    blanks = [
        {
            name: np.broadcast_to(np.zeros((), each.dtype), each.shape)
            for name, each in run.items()
            if is_float(each.dtype)
        }
        for run in edits.signatures_of(program)
    ]
    if not (cut := edits.keep_ops(program, kept, blanks)):
        return None
    edges = edits.leaves_of(cut).keys() - edits.leaves_of(program).keys()
    return _if_native(
        with_tensors(cut, edges, lambda _, old: TensorConfig(old.shape, old.dtype, range=POSITIVE))
    )


def enlarged(program: ProgramConfig, elements: int, long: bool = False) -> ProgramConfig | None:
    """Its first run, with an input or result of about this size, or more if it has that already.

    All dimensions grow by one factor, so that those which were equal stay so, and a short axis
    makes up the rest. Dimensions of 1, windows, and tensors with written-out values do not grow.
    If it is to be `long`, only its longest axis grows, which some more then hardly change.
    """
    small = _if_native(with_drawn_values(first_run(program)))
    if not small or not (size := largest_tensor(small)):
        return None
    shapes = (each.shape for each in edits.signatures_of(small)[0].values())
    growing = max(sum(each > 1 for each in shape) for shape in shapes)
    factor = 1 if long else max(int((elements / size) ** (1 / max(growing, 1))), 1)
    for large in filter(None, (_if_native(_scaled(small, each)) for each in (factor, factor + 1))):
        rest = elements / (largest_tensor(large) or 1)
        stretched = (
            with_tensors(large, names, partial(_with_size, axis, math.ceil(length * rest)))
            for length, axis, names in sorted(_axes(large), reverse=long)
        )
        for candidate in filter(None, map(_if_native, stretched if rest > 1 else [large])):
            sizes = (math.prod(x.shape) for x in edits.signatures_of(candidate)[0].values())
            if largest_tensor(candidate) >= elements and max(sizes) <= MAX_OVERSHOOT * elements:
                return candidate
    return None


def _scaled(program: ProgramConfig, factor: int) -> ProgramConfig:
    leaves = edits.leaves_of(program)
    filters = {name for op in program.ops for name in op.inputs.get("Filter", ())}

    def grown(size: int) -> int:
        return size * factor if size > 1 else size

    def tensor(name: str, old: TensorConfig) -> TensorConfig:
        growing = 2 if name in filters else len(old.shape)
        return replace(old, shape=(*map(grown, old.shape[:growing]), *old.shape[growing:]))

    def with_attributes(op: OpConfig) -> OpConfig:
        sizes = [name for name in op.attrs if holds_sizes(op.type, name) and name != "ksize"]
        own = (leaves[name] for name in op.inputs.get("Filter", ()) if name in leaves)
        is_depthwise = "groups" in op.attrs and any(each.shape[1] == 1 for each in own)
        attrs = dict(op.attrs)
        for name in sizes + ["groups"] * is_depthwise:
            value = attrs[name]
            attrs[name] = list(map(grown, value)) if isinstance(value, list) else grown(value)
        return replace(op, attrs=attrs)

    drawn = [name for name, each in leaves.items() if each.data is None]
    ops = tuple(map(with_attributes, program.ops))
    return replace(with_tensors(program, drawn, tensor), ops=ops)


def repeated(program: ProgramConfig) -> ProgramConfig:
    """Its first run, again and again."""
    return replace(first_run(program), runs=(RunConfig(),) * MANY_RUNS)


def on_one_shape(program: ProgramConfig) -> ProgramConfig:
    """Of a series, a shape from the middle of a measurement. The first may be too small to tell."""
    start, growth = continued(program)

    def grown(name: str, old: TensorConfig) -> TensorConfig:
        sizes = zip(old.shape, growth[name], strict=True)
        return with_shape(name, old, tuple(size + MIDDLE_CALL * more for size, more in sizes))

    return repeated(_if_native(with_tensors(first_run(start), growth, grown)) or start)


def on_new_shapes(program: ProgramConfig) -> ProgramConfig | None:
    """Of a program with one run: its longest axis that may vary is one longer in each run."""
    for length, axis, names in sorted(_axes(program), reverse=True):
        opened, *runs = (
            {name: _with_size(axis, size, name, program.inputs[name]) for name in names}
            for size in (-1, *range(length, length + MANY_RUNS))
        )
        inputs = {**program.inputs, **opened}
        if series := _if_native(replace(program, inputs=inputs, runs=tuple(map(RunConfig, runs)))):
            return series
    return None


def _axes(program: ProgramConfig) -> list[tuple[int, int, list[str]]]:
    """Each length and axis, counted from the end, with the inputs that have it."""
    holders = defaultdict(list)
    for name, tensor in program.inputs.items():
        for axis, length in enumerate(tensor.shape, start=-len(tensor.shape)):
            if length > 1 and tensor.data is None:
                holders[length, axis].append(name)
    return [(*place, names) for place, names in holders.items()]


def _with_size(axis: int, size: int, _: str, tensor: TensorConfig) -> TensorConfig:
    shape = list(tensor.shape)
    shape[axis] = size
    return replace(tensor, shape=tuple(shape))


def _if_native(program: ProgramConfig) -> ProgramConfig | None:
    try:
        validate(program)
    except InvalidProgram:
        return None
    return program if has_native_form(program) else None
