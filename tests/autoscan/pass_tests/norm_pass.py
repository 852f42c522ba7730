"""In the style of Paddle's PIR pass tests: a batch norm that is folded into a convolution."""

import numpy as np
import paddle
from pass_test import PassTest


class TestFolded(PassTest):
    image_shape = (2, 3, 6, 6)

    def net(self, image):
        conv = paddle.nn.Conv2D(3, 4, 3, bias_attr=False)
        return paddle.nn.BatchNorm2D(4, use_global_stats=True)(conv(image))

    def sample_program(self):
        programs = paddle.static.Program(), paddle.static.Program()
        with paddle.pir_utils.IrGuard(), paddle.static.program_guard(*programs):
            result = self.net(paddle.static.data("image", self.image_shape))
            self.fetch_list = [paddle.assign(result)]
            shape = [2 if size == -1 else size for size in self.image_shape]
            self.feeds = {"image": np.random.random(shape).astype("float32"), "unread": np.ones(1)}
            yield programs, False

    def setUp(self):
        self.places.append(paddle.CPUPlace())
        self.pass_attr_list = [{"conv2d_bn_onednn_fuse_pass": {}}]
        self.valid_op_map = {"onednn_op.fused_conv2d": 1, "pd_op.batch_norm_": 0}

    def test_folding(self):
        self.check_pass_correct(atol=1e-4)
