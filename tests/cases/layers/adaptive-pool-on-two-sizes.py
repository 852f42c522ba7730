"""Pyramid pooling, on images of two sizes."""

import paddle
import paddle.nn.functional as F
from paddle.static import InputSpec


class Net(paddle.nn.Layer):
    def forward(self, x):
        return F.adaptive_avg_pool2d(x, 3)


SPECS = [InputSpec([1, 2, -1, -1], "float32", "x")]
SHAPES = [[[1, 2, 12, 12]], [[1, 2, 16, 20]]]
