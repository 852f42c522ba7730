"""Paddle's dialect for a pass, in the old spelling."""

import hypothesis.strategies as st
from auto_scan_test import PassAutoScanTest
from program_config import ProgramConfig, TensorConfig

import paddle.inference  # isort: skip


class TestConvRelu(PassAutoScanTest):
    def sample_program_config(self, draw):
        channels = draw(st.integers(2, 4))
        ops = self.generate_op_config(
            [
                {
                    "op_type": "conv2d",
                    "op_inputs": {"Input": ["image"], "Filter": ["filter"]},
                    "op_outputs": {"Output": ["features"]},
                    "op_attrs": {"strides": (1, draw(st.integers(1, 2))), "data_format": "NCHW"},
                },
                {
                    "op_type": "relu",
                    "op_inputs": {"X": ["features"]},
                    "op_outputs": {"Out": ["result"]},
                    "op_attrs": {},
                },
            ]
        )
        weights = {"filter": TensorConfig(shape=[4, channels, 3, 3])}
        inputs = {"image": TensorConfig(shape=[2, channels, 6, 6])}
        return ProgramConfig(ops, weights, inputs, ["result"])

    def sample_predictor_configs(self, program_config):
        yield self.create_inference_config(use_mkldnn=True), ["fused_conv2d"], (1e-5, 1e-5)
        yield self.create_inference_config(use_gpu=True), ["conv2d", "relu"], (1e-2, 1e-2)
        config = self.create_trt_inference_config()
        config.enable_tensorrt_engine(precision_mode=paddle.inference.PrecisionType.Half)
        yield config, ["tensorrt_engine"], (1e-1, 1e-1)

    def test(self):
        self.run_and_statis(max_examples=3, passes=["conv_activation_mkldnn_fuse_pass"])
