"""Networks as users write them. Each has a fault of Paddle 3.3.1's, or only looks as if it had."""

import paddle
import paddle.nn.functional as F
from paddle import nn
from paddle.static import InputSpec

IMAGE = InputSpec([1, 8, 6, 6], "float32", "x")


class TwoFaults(nn.Layer):
    """It crashes while loading, which hides that it cannot upsample."""

    SPECS = (InputSpec([None, 3, None, None], "float32", "x"),)

    def __init__(self):
        super().__init__()
        blocks = [nn.Sequential(nn.Conv2D(4, 4, 3, padding=1), nn.ReLU()) for _ in range(8)]
        blocks[5] = nn.Sequential(nn.Conv2D(4, 4, 1), nn.LeakyReLU(0.1))
        self.stem, self.blocks = nn.Conv2D(3, 4, 8, 8), nn.LayerList(blocks)

    def forward(self, x):
        x = self.stem(x)
        for block in self.blocks:
            x = x + 0.1 * block(x)
        for _ in range(3):
            x = F.max_pool2d(F.interpolate(x, scale_factor=2), 2)
        return x


class OpenLoop(nn.Layer):
    """An input decides its trips."""

    SPECS = (IMAGE, InputSpec([], "int64", "more"))

    def __init__(self):
        super().__init__()
        self.secret_layer = nn.Conv2D(8, 8, 1, weight_attr="secret_weight")

    def forward(self, x, more):
        i = paddle.zeros([], "int64")
        while i < more + 2:
            x = self.secret_layer(x)
            i = self.after(i)
        return x

    def after(self, i):
        return i + 1


class UndeclaredLoop(OpenLoop):
    """No program can say one of the ops in it."""

    def after(self, i):
        return i + (paddle.i0(paddle.ones([])) > 0).astype("int64")


class Chaotic(nn.Layer):
    """Each layer multiplies the error of the last, until the outputs have nothing in common."""

    SPECS = (InputSpec([2, 64], "float32", "x"),)

    def __init__(self):
        super().__init__()
        wide = nn.initializer.Normal(0, 3)
        self.layers = nn.LayerList(nn.Linear(64, 64, wide, False) for _ in range(9))

    def forward(self, x):
        for layer in self.layers:
            x = paddle.tanh(layer(x))
        return x


class ChaoticWithFault(Chaotic):
    def __init__(self):
        super().__init__()
        self.last = nn.Linear(64, 64)

    def forward(self, x):
        return F.gelu(F.sigmoid(self.last(super().forward(x))))


class NearTies(nn.Layer):
    """Its channels differ by less than rounding, which so decides their argmax."""

    SPECS = (InputSpec([1, 8, 24, 24], "float32", "x"),)

    def __init__(self):
        super().__init__()
        self.conv = nn.Conv2D(8, 8, 3, bias_attr=False)
        self.conv.weight.set_value(self.conv.weight[:1] + 1e-7 * self.conv.weight)

    def forward(self, x):
        return self.conv(x).argmax(1)


class Text(nn.Layer):
    """Its table of positions is shorter than most guesses, and it draws random numbers."""

    SPECS = (InputSpec([None, None], "int64", "ids"), InputSpec([None, None], "float32", "mask"))

    def __init__(self):
        super().__init__()
        self.words, self.positions = nn.Embedding(11, 8), nn.Embedding(20, 8)

    def forward(self, ids, mask):
        x = self.words(ids) + self.positions(paddle.arange(paddle.shape(ids)[1]))
        return x * mask.unsqueeze(-1), x + paddle.randn([8])


class Picky(nn.Layer):
    SPECS = (InputSpec([None, None], "float32", "x"),)

    def forward(self, x):
        return F.relu(x.reshape([7, 11]))


class SqueezeNet(paddle.vision.models.SqueezeNet):
    SPECS = (InputSpec([1, 3, 64, 64], "float32", "x"),)

    def __init__(self):
        super().__init__("1.1", num_classes=10)


def save_legacy_loop(prefix):
    with paddle.pir_utils.OldIrGuard():
        paddle.enable_static()
        x = paddle.static.data("x", [-1, 4, 6, 6])

        def body(i, y):
            return i + 1, F.max_pool2d(F.interpolate(y, scale_factor=2), 2)

        starts = [paddle.zeros([1], "int64"), paddle.static.nn.conv2d(x, 4, 1)]
        y = paddle.static.nn.while_loop(lambda i, y: i < 2, body, starts)[1] * 3
        executor = paddle.static.Executor(paddle.CPUPlace())
        executor.run(paddle.static.default_startup_program())
        paddle.static.save_inference_model(prefix, [x], [y], executor)
