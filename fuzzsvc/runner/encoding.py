"""A program as the built-in types that a sandbox child takes."""

import re
from collections.abc import Callable, Collection, Mapping, Sequence
from itertools import count
from pathlib import Path
from typing import Any, Literal, NamedTuple

from fuzzsvc.formats.pir_json import format_version, has_native_form, to_model
from fuzzsvc.ir.names import renamed, tensor_names
from fuzzsvc.ir.pipelines import ModelFormat, Pipeline
from fuzzsvc.ir.program import OpConfig, ProgramConfig
from fuzzsvc.ir.tensor import Array, Lod
from fuzzsvc.ir.unrolling import unrolled
from fuzzsvc.ops.catalog import DECLARATIONS
from fuzzsvc.runner.configuration import statements
from fuzzsvc.runner.wire import Packed, pack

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
    if program.has_verbatim_ops and has_native_form(program):
        return "native"  # For the reference too.
    if not pipeline.pir:
        return "legacy"
    return "native" if not pipeline.translated and has_native_form(program) else "translated"


def encode(program: ProgramConfig, pipeline: Pipeline, release: str) -> dict[str, Any]:
    """For the Paddle of this version, since releases differ in the native models that they read."""
    saved_as = model_format(program, pipeline)
    version = saved_as == "native" and format_version(release)
    program = with_plain_names(program)
    onednn, plain = pipeline.onednn, not pipeline.optimised
    legacy = None if version else description(program, onednn)
    deleted = spellings(pipeline.deleted_passes)
    return {
        "native": tuple(to_model(program, version)) if version else None,
        "program": legacy and legacy | {"weights": _packed(legacy["weights"])},
        "runs": [
            (_packed(feeds), lods, fresh_thread and not plain)
            for feeds, lods, fresh_thread in runs_of(program)
        ],
        "configuration": "\n".join(statements(program, pipeline.without(deleted), saved_as)),
        "pir": pipeline.pir,
        "deleted": [] if plain else deleted,
        "statement": pipeline.statement,
        "predictors": 1 if plain else program.predictors,
        "instruction_set": program.settings.instruction_set if onednn else None,
    }


class SavedRuns(NamedTuple):
    """A model that is on disk already, so that its weights need not travel."""

    format: Literal["native", "legacy"]
    graph: Path
    weights: Path
    runs: Sequence[Mapping[str, Array]]

    def loaded_as(self, pipeline: Pipeline) -> ModelFormat:
        return "translated" if pipeline.pir and self.format == "legacy" else self.format


def encode_saved(saved: SavedRuns, pipeline: Pipeline) -> dict[str, Any]:
    untouched = ProgramConfig((), {}, {}, ())
    return {
        "files": [str(saved.graph), str(saved.weights)],
        "runs": [(_packed(feeds), {}, False) for feeds in saved.runs],
        "configuration": "\n".join(statements(untouched, pipeline, saved.loaded_as(pipeline))),
        "pir": pipeline.pir,
        "deleted": spellings(pipeline.deleted_passes),
        "statement": pipeline.statement,
        "predictors": 1,
        "instruction_set": None,
    }


def runs_of(program: ProgramConfig) -> list[tuple[dict[str, Array], dict[str, Lod], bool]]:
    """For each run its values, its LoD offsets, and whether it has a thread of its own."""
    return [
        (
            feeds,
            {name: each.lod for name, each in program.run_inputs(run).items() if each.lod},
            run.fresh_thread,
        )
        for feeds, run in zip(program.feeds(), program.runs, strict=True)
    ]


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
