"""Paddle's dialect for one op, in the new spelling, on both pipelines."""

import unittest

import hypothesis.strategies as st
import numpy as np
from auto_scan_test import OnednnAutoScanTest, PirOnednnAutoScanTest
from hypothesis import given
from program_config import OpConfig, ProgramConfig, TensorConfig


class TestSoftmax(OnednnAutoScanTest):
    def is_program_valid(self, program_config):
        return program_config.ops[0].attrs["axis"] < len(program_config.inputs["x"].shape)

    def sample_program_configs(self, shape, axis):
        softmax = OpConfig("softmax", {"X": ["x"]}, {"Out": ["y"]}, axis=np.int64(axis))
        x = TensorConfig(data_gen=lambda: np.random.random(shape).astype(np.float32))
        yield ProgramConfig(ops=[softmax], weights={}, inputs={"x": x}, outputs=["y"])

    def sample_predictor_configs(self, program_config):
        yield self.create_inference_config(use_onednn=True), (1e-5, 1e-4)

    @given(shape=st.sampled_from([[3, 5], [2, 3, 4]]), axis=st.integers(0, 2))
    def test(self, **drawn):
        self.run_test(**drawn)


class TestSoftmaxOnPir(PirOnednnAutoScanTest, TestSoftmax):
    pass


if __name__ == "__main__":
    unittest.main()
