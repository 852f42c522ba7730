"""A linear layer, then two activations in a row."""

import paddle
import paddle.nn.functional as F
from paddle import nn
from paddle.static import InputSpec


class Net(paddle.nn.Layer):
    def __init__(self):
        super().__init__()
        self.l = nn.Linear(4, 4)

    def forward(self, x):
        return F.gelu(F.sigmoid(self.l(x)))


SPECS = [InputSpec([2, 4], "float32", "x")]
SHAPES = [[[2, 4]]]
