"""Runs a reproduction script with its own data, configuration and judgement, on the stand-in."""

import ast
import contextlib
import functools
from io import StringIO
from types import FunctionType, SimpleNamespace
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

    def in_child(_, steps, configure, *models):
        outcome = predict(_program(models[0], **_use(steps, names, models)), configure(models[0]))
        if not outcome.completed:
            return "hang" if outcome.hung else "crash" if outcome.signal else "error"
        return [each for outputs in outcome.calls for each in outputs]

    names |= {"in_child": in_child, "build": lambda _: (), "legacy_config": Config}
    with contextlib.redirect_stdout(StringIO()) as output:
        return names["main"](), output.getvalue()


def _use(steps, names, models):
    """The runs and the number of predictors, as the script's steps make them."""
    made, runs, lods, thread = [], [], {}, [False]

    def call(predictor, feeds):
        if predictor is made[-1]:
            inputs = {name: TensorConfig.of(x, lods.pop(name, ())) for name, x in feeds.items()}
            runs.append(RunConfig(inputs, thread[0]))
        return []

    def in_fresh_thread(answers):
        thread[0] = True
        answered, thread[0] = list(answers), False
        return answered

    def create_predictor(number):
        predictor = Mock()
        made.extend([predictor] * (not number))
        return predictor

    fakes = {
        "paddle": SimpleNamespace(inference=SimpleNamespace(create_predictor=create_predictor)),
        "contextlib": contextlib,
        "call": call,
        "in_fresh_thread": in_fresh_thread,
        "set_offsets": lambda _, name, lod: lods.update({name: tuple(map(tuple, lod))}),
    }
    FunctionType(steps.__code__, names | fakes)(int, [each["feeds"] for each in models])
    return {"runs": tuple(runs), "predictors": len(made)}


def _program(table, **use):
    def slots(given):
        return {slot: tuple(names) for slot, names in given.items()}

    return ProgramConfig(
        ops=tuple(OpConfig(kind, slots(i), slots(o), attrs) for kind, i, o, attrs in table["ops"]),
        inputs={
            name: TensorConfig(tuple(s), dtype) for name, (s, dtype, _) in table["inputs"].items()
        },
        weights={name: TensorConfig.of(each) for name, each in table["weights"].items()},
        outputs=tuple(table["outputs"]),
        **use,
    )
