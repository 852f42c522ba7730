"""Stands in for Paddle2ONNX's `onnxbase`, as far as its auto-scan files use it."""

import unittest
from collections.abc import Sequence
from typing import Any, TypeVar

import numpy as np

Method = TypeVar("Method")


def randtool(dtype: str, low: Any, high: Any, shape: Sequence[int]) -> Any:
    """Uniform values in [low, high). `dtype` is "float", "int" or "bool"."""
    if dtype == "float":
        return np.random.uniform(low, high, shape)
    whole_numbers = np.random.randint(low, high, shape)
    return whole_numbers != 0 if dtype == "bool" else whole_numbers


def _test_with_pir(method: Method) -> Method:
    """The job chooses the pipelines, so these marks change nothing."""
    return method


_test_only_pir = _test_with_pir


def APIOnnx(*_arguments: object, **_keywords: object) -> None:
    """Some auto-scan files import this without using it."""
    raise unittest.SkipTest("it converts to ONNX by itself")
