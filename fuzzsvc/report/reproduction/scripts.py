"""Writes the standalone scripts: a Layer for the public API, or else a saved model."""

import base64
import json
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from fuzzsvc.formats.pir_json import format_version, to_model
from fuzzsvc.formats.pir_schema import VERSION
from fuzzsvc.formats.python_source import to_source
from fuzzsvc.ir.pipelines import REFERENCE, Pipeline
from fuzzsvc.ir.program import ProgramConfig
from fuzzsvc.oracles.values import Values
from fuzzsvc.report.reproduction.excerpts import excerpt
from fuzzsvc.report.reproduction.rendering import render
from fuzzsvc.runner.configuration import statements
from fuzzsvc.runner.encoding import description, runs_of, with_plain_names
from fuzzsvc.runner.sandbox import POISON

TIME_LIMIT = 10  # Seconds, before the script calls it a hang.
MAIN_GUARD = 'if __name__ == "__main__":'
# Before the imports, which may fail too. Python's own status would be 1, which means a fault here.
PREAMBLE = "sys.excepthook = lambda *error: (traceback.print_exception(*error), sys.exit(2))"

COMPARING = "fuzzsvc.oracles.values:wrong_form", "fuzzsvc.oracles.values:distance"
PASS_NAMES = "fuzzsvc.runner.child.pir_passes:registered_name"
CALLS, MODEL = "fuzzsvc.runner.child.calls", "fuzzsvc.runner.child.model"


@dataclass(frozen=True)
class Claim:
    """What a script says of its program, and how it judges."""

    title: str
    version: str
    allowed: Sequence[Sequence[Any]]  # By run, then by output: a number, or one for each element.
    expected: Values | None  # NumPy's, if the plain kernels are on trial.
    attempts: int


def layer_script(program: ProgramConfig, pipeline: Pipeline, claim: Claim) -> str:
    """Exports the Layer, and holds the predictor to eager mode. Raises NoNativeForm."""
    sources = [to_source(each) for each in (program, *program.earlier)]
    parts = list(dict.fromkeys(helper for each in sources for helper in each.helpers))
    for number, each in enumerate(sources[1:], start=1):
        parts.append(each.layer.replace("Net", f"Earlier{number}", 1))
        data = (text.replace(" =", f"_{number} =", 1) for text in (each.specs, each.runs))
        parts.append("\n".join(data))
    parts += [sources[0].layer, f"{sources[0].specs}\n{sources[0].runs}"]
    plain = program.predictors == 1 and not (
        program.earlier or any(run.fresh_thread for run in program.runs)
    )
    return _script(
        "layer",
        program,
        claim,
        [f"{CALLS}:call", *[f"{CALLS}:in_fresh_thread"] * (not plain)],
        ["import tempfile", *(line for each in sources for line in each.imports)],
        parts=parts,
        plain=plain,
        earlier=program.earlier,
        threads=_threads,
        statements=statements(program, pipeline, "native"),
    )


def saved_script(program: ProgramConfig, pipeline: Pipeline, claim: Claim) -> str:
    """Writes the `.json`, for ops that no known call makes, and holds it to the plain CPU run."""
    program = with_plain_names(program)
    model, parameters = to_model(program, format_version(claim.version) or VERSION)
    content = json.loads(model)
    return _script(
        "saved",
        program,
        claim,
        [f"{CALLS}:call"],
        [
            "import base64",
            "import json",
            "import tempfile",
            "from pathlib import Path",
            "import numpy as np",
        ],
        header=content["base_code"],
        ops=content["program"]["regions"][0]["blocks"][0]["ops"],
        parameters=base64.b64encode(parameters).decode(),
        runs=program.feeds(),
        plain_statements=statements(program, REFERENCE, "native"),
        statements=statements(program, pipeline, "native"),
    )


def legacy_script(program: ProgramConfig, pipelines: Sequence[Pipeline], claim: Claim) -> str:
    """Builds the `.pdmodel`, and holds each pipeline to the plain CPU run."""
    pipelines = sorted(pipelines, key=lambda each: each.pir)
    earlier = {f"EARLIER_{n}": each for n, each in enumerate(program.earlier, start=1)}
    onednn = pipelines[0].onednn
    models = {name: _model(each, onednn) for name, each in {**earlier, "MODEL": program}.items()}
    if (plain := _model(program, onednn=False))["ops"] != models["MODEL"]["ops"]:
        models["WITHOUT_ONEDNN"] = plain  # An op's own switch would override the Config's.
    names = {each: each.name.replace("-", "_") for each in (REFERENCE, *pipelines)}
    return _script(
        "legacy",
        program,
        claim,
        [f"{MODEL}:build", f"{MODEL}:legacy_config", f"{CALLS}:call_all"],
        ["import numpy as np"],
        models=models,
        earlier=list(earlier),
        plain_model=list(models)[-1],
        configurations={
            name: statements(program, each, "translated" if each.pir else "legacy")
            for each, name in names.items()
        },
        tried=[names[each] for each in pipelines],
        needs_pir=pipelines[-1].pir,
    )


def _script(
    template: str,
    program: ProgramConfig,
    claim: Claim,
    functions: list[str],
    imports: list[str],
    **values: Any,
) -> str:
    def by_call(rows: Sequence[Sequence[Any]]) -> list[Any]:
        return [each for row in rows for _ in range(program.predictors) for each in row]

    functions += [PASS_NAMES] * (program.settings.pir_passes is not None)
    shared = excerpt(*functions, *COMPARING)
    return render(
        template,
        program=program,
        claim=claim,
        imports=[*imports, *shared.imports, *["import contextlib"] * bool(program.earlier)],
        definitions=shared.definitions,
        by_call=by_call,
        preamble=PREAMBLE,
        main_guard=MAIN_GUARD,
        poison=hex(POISON),
        time_limit=TIME_LIMIT,
        **values,
    )


def _threads(program: ProgramConfig) -> str:
    """For each run, the function that makes its calls."""
    return (
        f"[{', '.join('in_fresh_thread' if run.fresh_thread else 'list' for run in program.runs)}]"
    )


def _model(program: ProgramConfig, onednn: bool) -> dict[str, Any]:
    program = with_plain_names(program)
    more = {"runs": runs_of(program), "predictors": program.predictors}
    return description(program, onednn) | more
