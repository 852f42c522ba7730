"""Gives a program a history and settings: more runs, predictors, threads, caps and precision."""

import math
from collections.abc import Callable, Mapping
from dataclasses import replace
from random import Random
from typing import Any, get_args

from fuzzsvc.formats.native import has_native_form
from fuzzsvc.ir.blocks import has_blocks
from fuzzsvc.ir.errors import InvalidProgram
from fuzzsvc.ir.program import InstructionSet, ProgramConfig, RunConfig
from fuzzsvc.ir.tensor import Shape, TensorConfig
from fuzzsvc.ops.draft import MAX_ELEMENTS
from fuzzsvc.ops.draws import Draws
from fuzzsvc.ops.hazards import has_steps
from fuzzsvc.ops.validity import validate
from fuzzsvc.search.generate.life_cycle import with_drawn_steps
from fuzzsvc.transform.fresh import with_other_size

Change = Callable[[ProgramConfig, Draws], ProgramConfig]
Shapes = Mapping[str, Shape]

EMPTY_SHARE = 0.04
RESIZE_ATTEMPTS = 10


def vary(program: ProgramConfig, random: Random) -> ProgramConfig:
    """A valid program with one or two changes. They do not depend on this machine's CPU."""
    draws = Draws(random)
    for change in random.choices(list(CHANGES), list(CHANGES.values()), k=1 + draws.chance(0.3)):
        changed = change(program, draws)
        if is_generable(changed):
            program = changed
    return program


def with_new_shapes(program: ProgramConfig, random: Random) -> ProgramConfig | None:
    changed = _new_shapes(program, Draws(random))
    return changed if is_generable(changed) else None


def is_generable(program: ProgramConfig) -> bool:
    """Whether it is valid, and the Builder would allow each of its ops in each run."""
    try:
        runs = validate(program)
    except InvalidProgram:
        return False
    if has_blocks(program) and not has_native_form(program):
        return False  # It would only ever run unrolled.
    # In bf16 even an op that only moves values rounds them.
    if program.precision == "bf16" and any(map(has_steps, program.ops)):
        return False
    return all(math.prod(tensor.shape) <= MAX_ELEMENTS for run in runs for tensor in run.values())


def _redrawn(program: ProgramConfig, draws: Draws, shapes: Shapes | None = None) -> RunConfig:
    """Like the first run, with new values. Data that are written out hold sizes, and stay."""
    seed, first = draws.integer(1, 2**24), program.runs[0]
    drawn = {
        name: replace(tensor, seed=seed, shape=(shapes or {}).get(name, tensor.shape))
        for name, tensor in program.run_inputs(first).items()
        if tensor.data is None
    }
    return RunConfig({**first.inputs, **drawn})


def _more_runs(program: ProgramConfig, draws: Draws) -> ProgramConfig:
    more = [_redrawn(program, draws) for _ in range(draws.integer(1, 2))]
    return replace(program, runs=(*program.runs, *more))


def _with_dynamic(program: ProgramConfig, axes: Mapping[str, set[int]]) -> ProgramConfig:
    inputs: dict[str, TensorConfig] = dict(program.inputs)
    for name, chosen in axes.items():
        shape = tuple(
            -1 if axis in chosen else size for axis, size in enumerate(inputs[name].shape)
        )
        inputs[name] = replace(inputs[name], shape=shape, data=None)
    fixed = {name: program.inputs[name] for name in axes}
    runs = tuple(replace(run, inputs={**fixed, **run.inputs}) for run in program.runs)
    return replace(program, inputs=inputs, runs=runs)


def _resizable(program: ProgramConfig) -> Shapes:
    return {
        name: tensor.shape
        for name, tensor in program.run_inputs(program.runs[0]).items()
        if tensor.shape and tensor.data is None and not tensor.lod
    }


def _dynamic_dimensions(program: ProgramConfig, draws: Draws) -> ProgramConfig:
    """Passes then see -1 where they might expect a size."""
    batch_only = draws.chance()
    # Several ops refuse a dynamic number of channels, as do most models.
    channels = 1 if draws.chance(0.8) else None
    axes = {
        name: {0}
        if batch_only
        else {axis for axis in range(len(shape)) if axis != channels and draws.chance(0.7)}
        for name, shape in _resizable(program).items()
    }
    return _with_dynamic(program, axes)


def resized(program: ProgramConfig, draws: Draws) -> ProgramConfig | None:
    """It may need repair."""
    return with_other_size(program, draws, 0 if draws.chance(EMPTY_SHARE) else draws.dimension())


def _new_shapes(program: ProgramConfig, draws: Draws) -> ProgramConfig:
    first = shapes = _resizable(program)
    wanted = len(program.runs) + draws.integer(1, 3)
    for _ in range(RESIZE_ATTEMPTS if first else 0):
        # Runs share their weights and attributes, so only the inputs can change.
        inputs = {name: TensorConfig(shape) for name, shape in shapes.items()}
        other = resized(ProgramConfig((), inputs, {}, ()), draws)
        candidate = _resizable(other) if other else shapes
        if candidate == shapes:
            continue
        axes = {
            name: {axis for axis, size in enumerate(shape) if size != first[name][axis]}
            for name, shape in candidate.items()
        }
        changed = _with_dynamic(program, axes)
        run = _redrawn(program, draws, candidate)
        if is_generable(replace(changed, runs=(run,))):
            program, shapes = replace(changed, runs=(*changed.runs, run)), candidate
        if len(program.runs) == wanted:
            break
    # Coming back to the first shape finds what a cache kept of it.
    return _more_runs(program, draws) if shapes is first or draws.chance(0.3) else program


def _cache_capacity(program: ProgramConfig, draws: Draws) -> ProgramConfig:
    return _new_shapes(_with_settings(program, cache_capacity=draws.pick((1, 1, 2, 10))), draws)


def _with_settings(program: ProgramConfig, **settings: Any) -> ProgramConfig:
    return replace(program, settings=replace(program.settings, **settings))


def _served(program: ProgramConfig, draws: Draws) -> ProgramConfig:
    """The calls with which PaddleOCR and PaddleX serve a model, on inputs of changing shape."""
    program = _with_settings(
        program,
        cache_capacity=10,
        math_threads=draws.pick((1, 2, 4)),
        memory_optimization=draws.chance(),
        optimization_level=draws.pick((None, 3)),
    )
    program = _new_shapes(program, draws)
    return with_drawn_steps(program, draws) if draws.chance(0.3) else program


def _steps(program: ProgramConfig, draws: Draws) -> ProgramConfig:
    if draws.chance(0.3):
        program = _with_settings(program, shared_inputs=True)
    return with_drawn_steps(draws.pick((_more_runs, _new_shapes))(program, draws), draws)


def _predictors(program: ProgramConfig, draws: Draws) -> ProgramConfig:
    program = replace(_more_runs(program, draws), predictors=draws.pick((2, 2, 3)))
    return _fresh_threads(program, draws) if draws.chance() else program


def _fresh_threads(program: ProgramConfig, draws: Draws) -> ProgramConfig:
    runs = program.runs if len(program.runs) > 1 else _more_runs(program, draws).runs
    return replace(
        program, runs=tuple(replace(run, fresh_thread=draws.chance(0.8)) for run in runs)
    )


def _math_threads(program: ProgramConfig, draws: Draws) -> ProgramConfig:
    return _with_settings(program, math_threads=draws.pick((2, 3, 4)))


def _memory_optimization(program: ProgramConfig, draws: Draws) -> ProgramConfig:
    return _more_runs(_with_settings(program, memory_optimization=True), draws)


def _instruction_set(program: ProgramConfig, draws: Draws) -> ProgramConfig:
    if program.precision != "fp32":  # bf16 needs AVX-512, and int8 may saturate without VNNI.
        return program
    cap: InstructionSet = "AVX2" if draws.chance(0.3) else draws.pick(get_args(InstructionSet))
    return _with_settings(program, instruction_set=cap)


def _bf16(program: ProgramConfig, draws: Draws) -> ProgramConfig:
    free = program.precision == "fp32" and not program.settings.instruction_set
    return replace(program, precision="bf16") if free else program


# A cap on the instruction set needs a process of its own, so it is rare.
CHANGES: Mapping[Change, float] = {
    _new_shapes: 26,
    _bf16: 24,
    _dynamic_dimensions: 12,
    _more_runs: 9,
    _steps: 6,
    _predictors: 6,
    _cache_capacity: 4,
    _served: 3,
    _memory_optimization: 5,
    _fresh_threads: 3,
    _math_threads: 3,
    _instruction_set: 3,
}
