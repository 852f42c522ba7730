"""Writes the standalone scripts: a Layer for the public API, or else a saved model."""

import ast
import base64
import json
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

from fuzzsvc.formats.pir_json import format_version, to_model
from fuzzsvc.formats.pir_schema import VERSION
from fuzzsvc.formats.python_source import to_source
from fuzzsvc.ir.life_cycle import called_runs, plainly_used, programs_of
from fuzzsvc.ir.pipelines import REFERENCE, Pipeline
from fuzzsvc.ir.program import Call, Load, ProgramConfig
from fuzzsvc.oracles.values import Values
from fuzzsvc.report.reproduction.excerpts import excerpt
from fuzzsvc.report.reproduction.rendering import render
from fuzzsvc.runner.configuration import statements
from fuzzsvc.runner.encoding import description, with_plain_names
from fuzzsvc.runner.sandbox import POISON
from fuzzsvc.runner.steps import Statement, step_statements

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
    own, *others = sources = list(map(to_source, programs_of(program)))
    parts = list(dict.fromkeys(helper for each in sources for helper in each.helpers))
    for number, each in enumerate(others, start=1):
        parts.append(each.layer.replace("Net", f"Net{number}", 1))
        data = (text.replace(" =", f"_{number} =", 1) for text in (each.specs, each.runs))
        parts.append("\n".join(data))
    parts += [own.layer, f"{own.specs}\n{own.runs}"]
    steps = step_statements(program, on_disk=True)
    plain = steps == step_statements(plainly_used(program), on_disk=True)
    return _script(
        "layer",
        program,
        claim,
        [] if plain else steps,
        [f"{CALLS}:call"] * plain,
        ["import tempfile", *(line for each in sources for line in each.imports)],
        parts=parts,
        suffixes=["", *(f"_{number}" for number in range(1, len(sources)))],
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
        [],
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
    onednn, program = pipelines[0].onednn, with_plain_names(program)
    models = {
        f"MODEL_{number}" if number else "MODEL": _model(each, onednn)
        for number, each in enumerate(programs_of(program))
    }
    loaded = list(models)
    if (plain := _model(program, onednn=False))["ops"] != models["MODEL"]["ops"]:
        models["WITHOUT_ONEDNN"] = plain  # An op's own switch would override the Config's.
    names = {each: each.name.replace("-", "_") for each in (REFERENCE, *pipelines)}
    return _script(
        "legacy",
        program,
        claim,
        step_statements(program, on_disk=False),
        [f"{MODEL}:build", f"{MODEL}:legacy_config"],
        ["import numpy as np"],
        models=models,
        loaded=loaded,
        plain_model="WITHOUT_ONEDNN" if "WITHOUT_ONEDNN" in models else "MODEL",
        plain_steps=step_statements(_one_at_a_time(program), on_disk=False),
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
    steps: list[Statement],
    functions: list[str],
    imports: list[str],
    **values: Any,
) -> str:
    def by_call(rows: Sequence[Sequence[Any]]) -> list[Any]:
        return [each for run in called_runs(program) for each in rows[run]]

    functions += [PASS_NAMES] * (program.settings.pir_passes is not None)
    every = (*steps, *values.get("plain_steps", ()))
    called = (node for step in every for node in ast.walk(ast.parse(step.code)))
    functions += dict.fromkeys(
        f"{CALLS}:{node.id}" for node in called if isinstance(node, ast.Name)
    )
    imports += ["import contextlib"] * (len(programs_of(program)) > 1)
    shared = excerpt(*functions, *COMPARING)
    return render(
        template,
        program=program,
        claim=claim,
        imports=[*imports, *shared.imports],
        steps=steps,
        called_runs=called_runs(program),
        definitions=shared.definitions,
        by_call=by_call,
        preamble=PREAMBLE,
        main_guard=MAIN_GUARD,
        poison=hex(POISON),
        time_limit=TIME_LIMIT,
        **values,
    )


def _one_at_a_time(program: ProgramConfig) -> ProgramConfig:
    """Plainly used, but with a result for each that is judged."""
    calls = (Call(("plain",), run) for run in called_runs(program))
    return replace(plainly_used(program), steps=(Load("plain"), *calls))


def _model(program: ProgramConfig, onednn: bool) -> dict[str, Any]:
    return description(program, onednn) | {"feeds": program.feeds()}
