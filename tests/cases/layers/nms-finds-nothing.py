"""A detector's NMS keeps no box, and the boxes are then rescaled."""

import paddle
import paddle.nn.functional as F
from paddle import nn
from paddle.static import InputSpec


class Net(paddle.nn.Layer):
    def __init__(self):
        super().__init__()
        self.conv = nn.Conv2D(3, 5, 1)

    def forward(self, x):
        y = self.conv(x).flatten(2).transpose([0, 2, 1])
        scores = F.sigmoid(y[:, :, 4:]).transpose([0, 2, 1])
        boxes = paddle._C_ops.multiclass_nms3(
            y[:, :, :4], scores, None, 0.999, 10, 10, 0.5, False, 1.0, -1
        )[0]
        return paddle.concat([boxes[:, :2], boxes[:, 2:] * 2], 1)


SPECS = [InputSpec([None, 3, 4, 4], "float32", "x")]
SHAPES = [[[1, 3, 4, 4]]]
