"""A program as the built-in types that a sandbox child takes."""

import re
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import replace
from itertools import count
from pathlib import Path
from typing import Any, Literal, NamedTuple

from fuzzsvc.formats.pir_json import format_version, has_native_form, to_model
from fuzzsvc.ir.life_cycle import plainly_used, programs_of
from fuzzsvc.ir.names import renamed, tensor_names
from fuzzsvc.ir.pipelines import ModelFormat, Pipeline
from fuzzsvc.ir.program import OpConfig, ProgramConfig, RunConfig
from fuzzsvc.ir.tensor import Array
from fuzzsvc.ir.unrolling import unrolled
from fuzzsvc.ops.catalog import DECLARATIONS
from fuzzsvc.runner.configuration import statements
from fuzzsvc.runner.steps import step_statements
from fuzzsvc.runner.wire import Packed, pack

# On an op, these override the predictor's switch, and would bring oneDNN into the reference.
ONEDNN_SWITCHES = ("use_mkldnn", "use_onednn")
# Paddle gives `feed`, `fetch` and names with `@` meanings of their own.
is_plain_name: Callable[[str], object] = re.compile(
    r"(?!(feed|fetch)\Z)[A-Za-z][A-Za-z0-9_.]*"
).fullmatch


def with_plain_names(program: ProgramConfig) -> ProgramConfig:
    if program.earlier or program.others:
        earlier, others = (
            map(with_plain_names, each) for each in (program.earlier, program.others)
        )
        program = replace(program, earlier=tuple(earlier), others=tuple(others))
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
    if program.has_verbatim_ops and has_native_form(program):
        return "native"  # For the reference too.
    if not pipeline.pir:
        return "legacy"
    return "native" if not pipeline.translated and has_native_form(program) else "translated"


def encode(program: ProgramConfig, pipeline: Pipeline, release: str) -> dict[str, Any]:
    """For the Paddle of this version, since releases differ in the native models that they read."""
    plain = not pipeline.optimised
    program = with_plain_names(plainly_used(program) if plain else program)
    deleted = spellings(pipeline.deleted_passes)
    programs = [
        _model(
            each, program if each in program.others else each, pipeline.without(deleted), release
        )
        for each in programs_of(program)
    ]
    return {
        "programs": programs,
        "steps": _steps(program, on_disk=all(each["native"] for each in programs)),
        "pir": pipeline.pir,
        "deleted": [] if plain else deleted,
        "statement": pipeline.statement,
        "instruction_set": program.settings.instruction_set if pipeline.onednn else None,
    }


def _model(
    program: ProgramConfig, configured_as: ProgramConfig, pipeline: Pipeline, release: str
) -> dict[str, Any]:
    saved_as = model_format(program, pipeline)
    version = saved_as == "native" and format_version(release)
    legacy = None if version else description(program, pipeline.onednn)
    return {
        "native": tuple(to_model(program, version)) if version else None,
        "program": legacy and legacy | {"weights": _packed(legacy["weights"])},
        "runs": list(map(_packed, program.feeds())),
        "configuration": "\n".join(statements(configured_as, pipeline, saved_as)),
    }


def _steps(program: ProgramConfig, on_disk: bool) -> list[tuple[Any, ...]]:
    return list(map(tuple, step_statements(program, on_disk)))


class SavedRuns(NamedTuple):
    """A model that is on disk already, so that its weights need not travel."""

    format: Literal["native", "legacy"]
    graph: Path
    weights: Path
    runs: Sequence[Mapping[str, Array]]

    def loaded_as(self, pipeline: Pipeline) -> ModelFormat:
        return "translated" if pipeline.pir and self.format == "legacy" else self.format


def encode_saved(saved: SavedRuns, pipeline: Pipeline) -> dict[str, Any]:
    untouched = ProgramConfig((), {}, {}, (), (RunConfig(),) * len(saved.runs))
    model = {
        "files": [str(saved.graph), str(saved.weights)],
        "runs": list(map(_packed, saved.runs)),
        "configuration": "\n".join(statements(untouched, pipeline, saved.loaded_as(pipeline))),
    }
    return {
        "programs": [model],
        "steps": _steps(untouched, on_disk=True),
        "pir": pipeline.pir,
        "deleted": spellings(pipeline.deleted_passes),
        "statement": pipeline.statement,
        "instruction_set": None,
    }


def description(program: ProgramConfig, onednn: bool) -> dict[str, Any]:
    """What the child makes a `ProgramDesc` of. Only a native model holds blocks."""
    program = unrolled(program)
    first = program.run_inputs(program.runs[0])
    return {
        "inputs": {
            name: (tensor.shape, tensor.dtype, len(first[name].lod))
            for name, tensor in program.inputs.items()
        },
        "weights": {name: each.values(name) for name, each in program.weights.items()},
        "ops": [
            (op.type, dict(op.inputs), dict(op.outputs), attributes(op, onednn))
            for op in program.ops
        ],
        "dtypes": {name: each for op in program.ops for name, each in op.output_dtypes.items()},
        "outputs": program.outputs,
    }


def _packed(arrays: Mapping[str, Array]) -> dict[str, Packed]:
    return {name: pack(each) for name, each in arrays.items()}


def spellings(passes: Collection[str]) -> list[str]:
    """Releases differ in these two words, and `delete_pass` ignores names that it does not know."""
    swaps = (("mkldnn", "onednn"), ("onednn", "mkldnn"))
    return sorted({name.replace(*swap) for name in passes for swap in swaps})
