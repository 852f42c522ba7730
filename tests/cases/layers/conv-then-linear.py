"""A pointwise convolution, then a linear layer without bias."""

import paddle
from paddle import nn
from paddle.static import InputSpec


class Net(paddle.nn.Layer):
    def __init__(self):
        super().__init__()
        self.c = nn.Conv2D(16, 16, 1)
        self.l = nn.Linear(8, 8, bias_attr=False)

    def forward(self, x):
        return self.l(self.c(x))


SPECS = [InputSpec([1, 16, 8, 8], "float32", "x")]
SHAPES = [[[1, 16, 8, 8]]]
