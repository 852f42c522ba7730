"""Runs a reproduction script with its own data, configuration and judgement, on the stand-in."""

import ast
import functools
from contextlib import redirect_stdout
from io import StringIO
from types import SimpleNamespace
from unittest.mock import Mock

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
        "os": SimpleNamespace(environ={}),
        "sys": SimpleNamespace(),
        "core": Mock(),
        "functools": functools,
    }
    exec(compile(module, "reproduce.py", "exec"), names)

    def in_child(_, configure, model, earlier=()):
        outcome = predict(_program(model), configure(model))
        if not outcome.completed:
            return "hang" if outcome.hung else "crash" if outcome.signal else "error"
        return [each for outputs in outcome.calls for each in outputs]

    names |= {"in_child": in_child, "build": lambda _: (), "legacy_config": Config}
    with redirect_stdout(StringIO()) as output:
        return names["main"](), output.getvalue()


def _program(table):
    def slots(given):
        return {slot: tuple(names) for slot, names in given.items()}

    def run(feeds, lods, fresh_thread):
        inputs = {
            name: TensorConfig.of(each, tuple(map(tuple, lods.get(name, ()))))
            for name, each in feeds.items()
        }
        return RunConfig(inputs, fresh_thread)

    return ProgramConfig(
        ops=tuple(OpConfig(kind, slots(i), slots(o), attrs) for kind, i, o, attrs in table["ops"]),
        inputs={
            name: TensorConfig(tuple(s), dtype) for name, (s, dtype, _) in table["inputs"].items()
        },
        weights={name: TensorConfig.of(each) for name, each in table["weights"].items()},
        outputs=tuple(table["outputs"]),
        runs=tuple(run(*each) for each in table["runs"]),
        predictors=table["predictors"],
    )
