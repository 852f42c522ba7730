"""Runs a reproduction script with its own data, configuration and judgement, on the stand-in."""

import ast
from contextlib import redirect_stdout
from io import StringIO
from types import SimpleNamespace

import numpy as np

from fuzzsvc.ir.program import OpConfig, ProgramConfig, RunConfig
from fuzzsvc.ir.tensor import TensorConfig
from tests.standin.config import PADDLE, Config


def run_script(script, predict):
    """`predict` takes the place of the script's child process, which is its way into Paddle."""
    module = ast.parse(script)
    module.body = [each for each in module.body if isinstance(each, ast.Assign | ast.FunctionDef)]
    names = {
        "np": np,
        "paddle": PADDLE,
        "inference": SimpleNamespace(Config=Config),
        "os": SimpleNamespace(environ={}),
    }
    exec(compile(module, "reproduce.py", "exec"), names)
    program = _program(names["PROGRAM"])

    def in_child(pipeline):
        outcome = predict(program, names["make_config"](pipeline))
        if not outcome.completed:
            return "hang" if outcome.hung else "crash" if outcome.signal else "error"
        per_run = len(outcome.calls) // len(program.runs)
        return [(call // per_run, outputs) for call, outputs in enumerate(outcome.calls)]

    names["in_child"] = in_child
    with redirect_stdout(StringIO()) as output:
        return names["main"](), output.getvalue()


def _program(table):
    def slots(given):
        return {slot: tuple(names) for slot, names in given.items()}

    def run(number, feeds):
        lods = table["lods"][number] if "lods" in table else {}
        inputs = {
            name: TensorConfig.of(each, tuple(map(tuple, lods.get(name, ()))))
            for name, each in feeds.items()
        }
        return RunConfig(inputs, "fresh_threads" in table and table["fresh_threads"][number])

    return ProgramConfig(
        ops=tuple(OpConfig(kind, slots(i), slots(o), attrs) for kind, i, o, attrs in table["ops"]),
        inputs={
            name: TensorConfig(tuple(s), dtype) for name, (s, dtype) in table["inputs"].items()
        },
        weights={name: TensorConfig.of(each) for name, each in table["weights"].items()},
        outputs=tuple(table["outputs"]),
        runs=tuple(run(*each) for each in enumerate(table["runs"])),
        predictors=table.get("predictors", 1),
    )
