"""Plain upsampling, as in every segmentation decoder."""

import paddle
import paddle.nn.functional as F
from paddle.static import InputSpec


class Net(paddle.nn.Layer):
    def forward(self, x):
        return F.interpolate(x, scale_factor=2)


SPECS = [InputSpec([2, 1, 2, 3], "float32", "x")]
SHAPES = [[[2, 1, 2, 3]]]
