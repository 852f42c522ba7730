"""A program as the built-in types that a sandbox child takes."""

import re
from collections.abc import Callable, Collection
from itertools import count
from typing import Any

from fuzzsvc.formats.pir_json import format_version, has_native_form, to_model
from fuzzsvc.ir.names import renamed, tensor_names
from fuzzsvc.ir.pipelines import ModelFormat, Pipeline
from fuzzsvc.ir.program import OpConfig, ProgramConfig
from fuzzsvc.ops.catalog import DECLARATIONS
from fuzzsvc.runner.wire import pack

# On an op, these override the predictor's switch, and would bring oneDNN into the reference.
ONEDNN_SWITCHES = ("use_mkldnn", "use_onednn")
# Paddle gives `feed`, `fetch` and names with `@` meanings of their own.
is_plain_name: Callable[[str], object] = re.compile(
    r"(?!(feed|fetch)\Z)[A-Za-z][A-Za-z0-9_.]*"
).fullmatch


def with_plain_names(program: ProgramConfig) -> ProgramConfig:
    names = tensor_names(program)
    odd = [name for name in names if not is_plain_name(name)]
    if not odd:
        return program
    spare = (name for number in count() if (name := f"tensor_{number}") not in names)
    return renamed(program, dict(zip(odd, spare, strict=False)))


def attributes(op: OpConfig, onednn: bool = True) -> dict[str, Any]:
    declaration = DECLARATIONS.get(op.type)
    attrs = {**declaration.defaults, **op.attrs} if declaration else dict(op.attrs)
    return attrs if onednn else attrs | {name: False for name in ONEDNN_SWITCHES if name in attrs}


def model_format(program: ProgramConfig, pipeline: Pipeline) -> ModelFormat:
    if not pipeline.pir:
        return "legacy"
    return "native" if not pipeline.translated and has_native_form(program) else "translated"


def encode(program: ProgramConfig, pipeline: Pipeline, release: str) -> dict[str, Any]:
    """For the Paddle of this version, since releases differ in the native models that they read."""
    version = model_format(program, pipeline) == "native" and format_version(release)
    program = with_plain_names(program)
    onednn, plain = pipeline.onednn, not pipeline.optimised
    settings = program.settings
    return {
        "native": tuple(to_model(program, version)) if version else None,
        "program": None if version else _description(program, onednn),
        "runs": [
            (
                {
                    name: (pack(tensor.values(name)), tensor.lod)
                    for name, tensor in program.run_inputs(run).items()
                },
                run.fresh_thread and not plain,
            )
            for run in program.runs
        ],
        "pir": pipeline.pir,
        "onednn": onednn,
        "optimised": pipeline.optimised,
        "deleted": spellings(pipeline.deleted_passes),
        "statement": pipeline.statement,
        "predictors": 1 if plain else program.predictors,
        "precision": program.precision,
        "cache_capacity": settings.cache_capacity,
        "math_threads": settings.math_threads,
        "memory_optimization": settings.memory_optimization,
        "instruction_set": settings.instruction_set if onednn else None,
        "passes": settings.passes,
        "extra_passes": settings.extra_passes,
        "pir_passes": settings.pir_passes,
    }


def _description(program: ProgramConfig, onednn: bool) -> dict[str, Any]:
    """What the child makes a `ProgramDesc` of."""
    first = program.run_inputs(program.runs[0])
    return {
        "inputs": {
            name: (tensor.shape, tensor.dtype, len(first[name].lod))
            for name, tensor in program.inputs.items()
        },
        "weights": {name: pack(each.values(name)) for name, each in program.weights.items()},
        "ops": [
            (op.type, dict(op.inputs), dict(op.outputs), attributes(op, onednn))
            for op in program.ops
        ],
        "dtypes": {name: each for op in program.ops for name, each in op.output_dtypes.items()},
        "outputs": program.outputs,
    }


def spellings(passes: Collection[str]) -> list[str]:
    """Releases differ in these two words, and `delete_pass` ignores names that it does not know."""
    swaps = (("mkldnn", "onednn"), ("onednn", "mkldnn"))
    return sorted({name.replace(*swap) for name in passes for swap in swaps})
