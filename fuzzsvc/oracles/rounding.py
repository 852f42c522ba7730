"""Estimates how much error a program itself allows.

The plain CPU runs it many times with noise of rounding size on every input, weight and
intermediate, and once in float64. Cancellation and discontinuities then show as spread.
"""

import math
from collections.abc import Callable, Mapping
from dataclasses import replace

import numpy as np

from fuzzsvc.ir.names import tensor_names
from fuzzsvc.ir.program import OpConfig, ProgramConfig, RunConfig
from fuzzsvc.ir.tensor import TYPE_CODES, Array, TensorConfig
from fuzzsvc.ops.catalog import DECLARATIONS
from fuzzsvc.oracles.values import Values, bounds_for, distance, largest, magnitudes

Tensors = Mapping[str, Array]
RunPlain = Callable[[ProgramConfig], Values]  # Empty if Paddle refuses.

# Noise comes in opposite pairs, so a value on an edge crosses it in nearly every pair.
PAIRS = 8
LARGE_PAIRS = 2  # For programs of over LARGE_ELEMENTS, whose many elements even out the estimate.
LARGE_ELEMENTS = 200_000
# A few samples underestimate the worst case. Coarse types cannot afford as much room.
FP32_MARGIN, COARSE_MARGIN = 2, 4
# In fp32 most of that room goes into the noise, or a relu would hide what stops just short of zero.
FP32_GAIN = 4
INT8_STEP = 1 / 127


@np.errstate(all="ignore")
def spread(
    program: ProgramConfig, right: Values, tensors: list[dict[str, Array]], run_plain: RunPlain
) -> Values | None:
    """For each element of each output of each run. None if it cannot be estimated.

    `tensors` holds the plain values of the intermediates in each run.
    """
    fine = bounds_for(program).rounding < 1e-4 and not is_quantised(program)
    margin = FP32_MARGIN if fine else COARSE_MARGIN
    others = [run_plain(_in_float64(program))] if fine else []
    if is_quantised(program):
        others.append(run_plain(_without_quantisation(program)))
    estimates = []
    for position, run in enumerate(program.runs):
        samples = _samples(program, run, tensors[position], right[position], run_plain)
        if not samples:
            return None
        twins = [other[position] for other in others if other]
        row = []
        for output, expected in enumerate(right[position]):
            errors = [distance(sample[output], expected) for sample in samples]
            estimate = margin * np.max(errors, axis=0).astype(float)
            estimate = np.maximum(estimate, _typical_spread(estimate, expected))
            for twin in twins:
                if twin[output].shape == expected.shape:
                    estimate = estimate + _twin_error(twin[output], expected, fine)
            row.append(np.asarray(estimate))
        estimates.append(row)
    return estimates


def is_quantised(program: ProgramConfig) -> bool:
    return any(map(is_quantiser, program.ops))


def is_quantiser(op: OpConfig) -> bool:
    """By its name, since test files use more of these than we declare."""
    return "quantize" in op.type


def _typical_spread(estimate: Array, expected: Array) -> float:
    """A few samples miss some elements altogether, above all those that a relu holds at zero.

    Where the errors of a deep chain have spread over the whole tensor, those may move as well.
    """
    live = estimate[(expected != 0) | (estimate > 0)]
    if expected.dtype.kind != "f" or not live.size:
        return 0.0
    return float(np.quantile(live, 0.5, method="lower"))


def _twin_error(twin: Array, expected: Array, fine: bool) -> Array:
    """The reference may be lucky in one element, so its typical error counts everywhere."""
    error = distance(twin, expected).astype(float)
    typical = np.median(error) if error.size else 0
    return np.asarray((4 if fine else 1) * (error + typical))


def _samples(
    program: ProgramConfig,
    run: RunConfig,
    tensors: Tensors,
    right: list[Array],
    run_plain: RunPlain,
) -> Values:
    leaves = {**program.run_inputs(run), **program.weights}
    values = {name: tensor.values(name) for name, tensor in leaves.items()} | dict(tensors)
    noise = _amplitudes(program, values, leaves)
    # A float operand may hold a size or a scale factor, which noise would turn into another shape.
    firsts = {next(op.reads(), "") for op in program.ops}
    cautious = {name: each for name, each in noise.items() if name in firsts or name not in leaves}
    for amplitudes in (noise, cautious):
        samples = run_plain(_noisy(program, leaves, values, amplitudes))
        shapes = [each.shape for each in right]
        if samples and all([each.shape for each in sample] == shapes for sample in samples):
            return samples
    return []


def _amplitudes(
    program: ProgramConfig, values: Tensors, leaves: Mapping[str, TensorConfig]
) -> dict[str, Array]:
    rounding, quantised = bounds_for(program).rounding, is_quantised(program)
    coarse = rounding > 1e-4 or quantised
    floats = {name: each for name, each in values.items() if each.dtype.kind == "f" and each.size}
    amplitudes: dict[str, Array] = {}
    for op in program.ops:
        declaration = DECLARATIONS.get(op.type)
        if declaration and declaration.exact and not coarse:
            continue
        operands = [name for name in op.reads() if name in floats]
        for name in operands:
            amplitudes.setdefault(name, rounding * magnitudes(floats[name]))
        for name in op.writes():
            if name in leaves or name not in floats:
                continue
            size = magnitudes(floats[name])
            terms = max((floats[each].size for each in operands), default=1) / size.size
            amplitude = rounding * size * max(1, math.sqrt(terms) / 4)
            approximation = declaration.approximation_error if declaration else 1
            if approximation:  # In float32, whatever the precision.
                reach = max((largest(floats[each]) for each in operands), default=0)
                amplitude = amplitude + 2.0**-23 * max(2, reach) * approximation
            amplitudes[name] = amplitude + quantised * INT8_STEP * largest(size)
    return amplitudes if coarse else {name: FP32_GAIN * each for name, each in amplitudes.items()}


def _noisy(
    program: ProgramConfig,
    leaves: Mapping[str, TensorConfig],
    values: Tensors,
    amplitudes: Tensors,
) -> ProgramConfig:
    """One run per sample. Noise is added to a leaf's data, and fed to an op after a result."""
    prefix = "noise_" + "_" * max(map(len, tensor_names(program)))
    fed = {name: name if name in leaves else prefix + name for name in amplitudes}
    ops = []
    for op in program.ops:
        exact = {name: f"{prefix}_{name}" for name in op.writes() if fed.get(name, name) != name}
        outputs = {
            slot: tuple(exact.get(n, n) for n in names) for slot, names in op.outputs.items()
        }
        dtypes = {exact.get(name, name): dtype for name, dtype in op.output_dtypes.items()}
        ops.append(replace(op, outputs=outputs, output_dtypes=dtypes))
        ops += [
            OpConfig("elementwise_add", {"X": (clean,), "Y": (fed[name],)}, {"Out": (name,)})
            for name, clean in exact.items()
        ]
    generator = np.random.default_rng(0)
    large = sum(each.size for each in values.values()) > LARGE_ELEMENTS
    runs = []
    for _ in range(LARGE_PAIRS if large else PAIRS):
        # Away from zero, so that every element gets a push.
        draws = {
            name: generator.random(each.shape, np.float32) - 0.5
            for name, each in amplitudes.items()
        }
        pushes = {
            name: (draw + np.copysign(0.5, draw)) * amplitudes[name] for name, draw in draws.items()
        }
        for sign in (1, -1):
            feeds = {}
            for name, push in pushes.items():
                base, lod = (values[name], leaves[name].lod) if name in leaves else (0, ())
                data = np.asarray(base + sign * push).astype(values[name].dtype)
                feeds[fed[name]] = TensorConfig.of(data, lod)
            runs.append(RunConfig(feeds))
    inputs = {name: tensor.with_data(name) for name, tensor in leaves.items()}
    return ProgramConfig(tuple(ops), {**inputs, **runs[0].inputs}, {}, program.outputs, tuple(runs))


def _in_float64(program: ProgramConfig) -> ProgramConfig:
    def widened(tensors: Mapping[str, TensorConfig]) -> dict[str, TensorConfig]:
        return {
            name: replace(
                each,
                dtype="float64",
                data=each.values(name).astype(float) if not each.dynamic else None,
            )
            if each.dtype == "float32"
            else each
            for name, each in tensors.items()
        }

    single, double = TYPE_CODES["float32"], TYPE_CODES["float64"]
    return replace(
        program,
        ops=tuple(
            replace(
                op,
                attrs={
                    **op.attrs,
                    **{
                        name: double
                        for name in op.attrs
                        if name.endswith("dtype") and op.attrs[name] == single
                    },
                },
            )
            for op in program.ops
        ),
        inputs=widened(program.inputs),
        weights=widened(program.weights),
        runs=tuple(replace(run, inputs=widened(run.inputs)) for run in program.runs),
    )


def _without_quantisation(program: ProgramConfig) -> ProgramConfig:
    """Passes delete simulated quantisation by design, so its rounding and clipping are no fault."""
    ops = []
    for op in program.ops:
        if is_quantiser(op) and "X" in op.inputs:
            weight = program.weights.get(op.inputs["X"][0])
            result = op.outputs.get("Y") or op.outputs.get("Out")
            if result and not (op.type.startswith("dequantize") and weight):
                op = OpConfig("assign", {"X": op.inputs["X"]}, {"Out": result})
        ops.append(op)
    return replace(program, ops=tuple(ops))
