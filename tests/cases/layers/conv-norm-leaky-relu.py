"""The block that Darknet is made of."""

import paddle
from paddle import nn
from paddle.static import InputSpec


class Net(paddle.nn.Layer):
    def __init__(self):
        super().__init__()
        self.m = nn.Sequential(
            nn.Conv2D(3, 8, 3, bias_attr=False), nn.BatchNorm2D(8), nn.LeakyReLU(0.1)
        )

    def forward(self, x):
        return self.m(x)


SPECS = [InputSpec([1, 3, 8, 8], "float32", "x")]
SHAPES = [[[1, 3, 8, 8]]]
