"""Paddle2ONNX's dialect: a net with a parameter, a dynamic batch and two data types."""

import hypothesis.strategies as st
import paddle
from auto_scan_test import BaseNet, OPConvertAutoScanTest
from onnxbase import _test_with_pir, randtool


class Net(BaseNet):
    def __init__(self, config):
        super().__init__(config)
        self.weight = self.create_parameter([4, config["width"]])

    def forward(self, rows, picks):
        product = paddle.matmul(rows.astype("float32"), self.weight)
        return paddle.gather(paddle.nn.functional.gelu(product), picks)


class TestNet(OPConvertAutoScanTest):
    def sample_convert_config(self, draw):
        batch = draw(st.integers(2, 5))
        config = {
            "op_names": ["matmul_v2"],
            "test_data_shapes": [[batch, 4], lambda: randtool("int", 0, batch, [3])],
            "test_data_types": [["float32", "float64"], ["int32", "int64"]],
            "opset_version": [13],
            "input_spec_shape": [[-1, 4], [3]],
            "delta": 1e-4,
            "rtol": 1e-3,
            "width": draw(st.integers(2, 6)),
        }
        return config, Net(config)

    @_test_with_pir
    def test(self):
        self.run_and_statis(max_examples=30)
