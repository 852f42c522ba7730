"""Stands in for the skip marks of Paddle's `op_test`, where that module is out of reach."""

import unittest
from typing import Any

from paddle.base import core


class OpTestTool:
    skip_if = staticmethod(unittest.skipIf)

    @staticmethod
    def skip_if_not_cpu() -> Any:
        return lambda test: test

    @staticmethod
    def skip_if_not_cpu_bf16() -> Any:
        return unittest.skipUnless(core.supports_bfloat16(), "this CPU has no bf16")
