"""A loop applies a convolution twice to its input."""

import paddle
from paddle import nn
from paddle.static import InputSpec


class Net(paddle.nn.Layer):
    def __init__(self):
        super().__init__()
        self.conv = nn.Conv2D(8, 8, 1)

    def forward(self, x):
        i = paddle.zeros([], "int64")
        while i < 2:
            x = self.conv(x)
            i = i + 1
        return x


SPECS = [InputSpec([1, 8, 2, 3], "float32", "x")]
SHAPES = [[[1, 8, 2, 3]]]
