"""Layer normalisation over channels, written out, as ConvNeXt has it."""

import paddle
from paddle.static import InputSpec


class Net(paddle.nn.Layer):
    def forward(self, x):
        mean = x.mean(1, keepdim=True)
        variance = (x - mean).pow(2).mean(1, keepdim=True)
        return (x - mean) / paddle.sqrt(variance + 1e-6)


SPECS = [InputSpec([2, 4, 3, 3], "float32", "x")]
SHAPES = [[[2, 4, 3, 3]]]
