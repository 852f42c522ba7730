"""Flattened features go into a PReLU."""

import paddle
from paddle import nn
from paddle.static import InputSpec


class Net(paddle.nn.Layer):
    def __init__(self):
        super().__init__()
        self.m = nn.Sequential(nn.Conv2D(3, 4, 3), nn.Flatten(), nn.PReLU())

    def forward(self, x):
        return self.m(x)


SPECS = [InputSpec([2, 3, 5, 5], "float32", "x")]
SHAPES = [[[2, 3, 5, 5]]]
