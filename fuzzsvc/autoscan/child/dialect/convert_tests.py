"""The base classes of Paddle2ONNX's tests. A net is traced to legacy ops, and never converted."""

import copy
import itertools
import unittest
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import paddle
from hypothesis.errors import HypothesisException

from fuzzsvc.autoscan.child.conversion import Unrepresentable
from fuzzsvc.autoscan.child.dialect.onnxbase import randtool
from fuzzsvc.autoscan.child.failures import describe
from fuzzsvc.autoscan.child.tracing import Tracer, tracing
from fuzzsvc.autoscan.child.turns import Draw, Unusable, running_test
from fuzzsvc.ir.case import Case
from fuzzsvc.ir.program import Tolerance
from fuzzsvc.ir.tensor import Array

DEFAULT_TOLERANCE = 1e-5
Config = dict[str, Any]


class BaseNet(paddle.nn.Layer):  # type: ignore[misc]
    def __init__(self, config: Config) -> None:
        super().__init__()
        self.config = copy.copy(config)  # Files change one config to build several nets.


class OPConvertAutoScanTest(unittest.TestCase):
    sample_convert_config: Callable[[Any], tuple[Config, Any]]  # A test file defines it.

    def run_and_statis(self, *_arguments: Any, **_keywords: Any) -> None:
        """The job's budget replaces the file's."""

        def hand_over(draws: list[Draw]) -> None:
            for draw in draws:
                running_test().hand_over(draw)

        running_test().for_each_example(self._draws, hand_over)

    run_and_statistics = run_and_statis

    def _draws(self, draw: Any) -> list[Draw]:
        """All of them at once: Paddle's current program is global, and other tests take turns."""
        with tracing(running_test().new_seed()) as tracer:
            try:
                config, nets = self.sample_convert_config(draw)
                return [
                    _trace(tracer, net, config, dtypes)
                    for net in (nets if isinstance(nets, list | tuple) else [nets])
                    for dtypes in _type_combinations(config)
                ]
            except HypothesisException:
                raise
            except Exception as error:
                return [_rejected(error)]


def _trace(tracer: Tracer, net: Any, config: Config, dtypes: Sequence[str]) -> Draw:
    shapes = config["test_data_shapes"]
    data = [_input_data(shape, dtypes[index]) for index, shape in enumerate(shapes)]
    tolerance = (float(config.get(key, DEFAULT_TOLERANCE)) for key in ("delta", "rtol"))
    try:
        program = tracer.trace(net, data, config.get("input_spec_shape") or [])
    except Unrepresentable as error:
        return error.draw
    except Exception as error:
        return _rejected(error)
    return Case(replace(program, tolerance=Tolerance(*tolerance)))


def _rejected(error: Exception) -> Unusable:
    """Paddle checks a net's arguments as it is built, and may refuse only some of the draws."""
    reason = f"building its net raised {describe(error)}"
    return Unusable(f"net-raised-{type(error).__name__}", reason, broken=True)


def _type_combinations(config: Config) -> Iterator[Sequence[str]]:
    count = len(config["test_data_shapes"])
    choices = [[each] if isinstance(each, str) else each for each in config["test_data_types"]]
    if len(choices) == 1 and count > 1:  # A single list gives one type for each input.
        choices = [[dtype] for dtype in choices[0]]
    return itertools.product(*(choices[:count] or [["float32"]] * count))


def _input_data(shape: Sequence[int] | Callable[[], Any], dtype: str) -> Array:
    if callable(shape):
        values = shape()
    elif "int" in dtype:
        values = randtool("int", -20, 20, shape)
    else:
        values = randtool("bool" if dtype == "bool" else "float", -2, 2, shape)
    return np.asarray(values).astype(dtype)
