"""Exports well-known architectures, with random weights, as NAME.json and NAME.pdiparams.

scripts/count_architectures.py and tests/benchmarks/models.py read them.

usage: python scripts/export_architectures.py FOLDER

It needs the makers' packages paddleclas, paddleseg, paddledet and ppgan (install them with
--no-deps), with opencv-python-headless, scipy, easydict, filelock, requests, six and tqdm.
"""

import importlib
import importlib.util
import multiprocessing
import shutil
import sys
import tempfile
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any
from unittest.mock import MagicMock

import paddle
from paddle import nn
from paddle.static import InputSpec

Build = Callable[[], Any]

# The smallest member of each family, since its larger ones only repeat the same blocks.
VISION = """alexnet densenet121 googlenet inception_v3 mobilenet_v1 mobilenet_v2 mobilenet_v3_small
resnet18 resnext50_32x4d shufflenet_v2_x0_5 squeezenet1_1"""
CLASSIFIERS = """ConvNeXt_tiny CSPDarkNet53 DarkNet53 DeiT_tiny_patch16_224 DLA34 EfficientNetB0
GhostNet_x0_5 HarDNet39_ds LeViT_128S MixNet_S MobileViT_XXS PPHGNet_tiny PPLCNet_x0_25
PVT_V2_B0 RepVGG_A0 ReXNet_1_0 SE_ResNet18_vd SwinTransformer_tiny_patch4_window7_224 VAN_B0"""
SEGMENTERS = "AttentionUNet BiSeNetV2 DDRNet_23 FastSCNN HarDNet PPHumanSegLite UNet"
SEGMENTERS_ON_RESNET = "DeepLabV3P GCNet PSPNet"
DETECTOR_BACKBONES = "BlazeNet CSPDarkNet CSPResNet LCNet"
GENERATORS = {
    "dcgenerator.DCGenerator": ((100, 3, 16), [100, 1, 1]),
    "resnet.ResnetGenerator": ((3, 3, 16), [3, 64, 64]),
    "rrdb_net.RRDBNet": ((3, 3, 16, 1), [3, 32, 32]),
}
# The packages import these for training and drawing, which no architecture needs.
UNNEEDED = """faiss visualdl matplotlib matplotlib.pyplot pycocotools lap motmetrics numba
sklearn sklearn.metrics sklearn.preprocessing"""


def imported(module: str, name: str, *arguments: Any, **keywords: Any) -> Any:
    return getattr(importlib.import_module(module), name)(*arguments, **keywords)


def without_package_code(*packages: str) -> None:
    """Their `__init__` imports whole training frameworks."""
    for package in packages:
        spec = importlib.util.find_spec(package)
        assert spec, f"{package} is not installed"
        sys.modules[package] = importlib.util.module_from_spec(spec)


def on_resnet(name: str) -> Any:
    backbone = imported("paddleseg.models.backbones", "ResNet18_vd")
    return imported("paddleseg.models", name, num_classes=4, backbone=backbone)


class OnImage(nn.Layer):  # type: ignore[misc]
    """A detector's backbone takes a dictionary."""

    def __init__(self, name: str) -> None:
        super().__init__()
        self.backbone = imported("ppdet.modeling.backbones", name)

    def forward(self, image: Any) -> Any:
        return self.backbone({"image": image})


def architectures() -> Iterator[tuple[str, Build, list[int]]]:
    """Each with the shape of one sample."""
    image = [3, 224, 224]
    for name in VISION.split():
        yield f"vision.{name}", getattr(paddle.vision.models, name), image
    for name in ("GRU", "LSTM", "SimpleRNN"):
        yield f"nn.{name}", partial(getattr(nn, name), 32, 64, 2), [20, 32]
    yield "nn.TransformerEncoderLayer", partial(nn.TransformerEncoderLayer, 64, 4, 128), [20, 64]
    for name in CLASSIFIERS.split():
        yield f"clas.{name}", partial(imported, "ppcls.arch.backbone", name), image
    for name in SEGMENTERS.split():
        build = partial(imported, "paddleseg.models", name, num_classes=4)
        side = 128 if "UNet" in name else 256  # They work at full size, and take seconds a run.
        yield f"seg.{name}", build, [3, side, side]
    for name in SEGMENTERS_ON_RESNET.split():
        yield f"seg.{name}", partial(on_resnet, name), [3, 256, 256]
    for name in DETECTOR_BACKBONES.split():
        yield f"det.{name}", partial(OnImage, name), image
    for path, (arguments, shape) in GENERATORS.items():
        module, name = f"ppgan.models.generators.{path}".rsplit(".", 1)
        yield f"gan.{name}", partial(imported, module, name, *arguments), shape
    # Only for the survey of models: they would count a family twice.
    yield "more/det.DarkNet", partial(OnImage, "DarkNet"), image
    for name in ("resnet50", "vgg16"):
        yield f"more/vision.{name}", getattr(paddle.vision.models, name), image


def calibrate(net: Any, batch: Any) -> None:
    """Gives batch norms the statistics of one batch. Else a random network's outputs vanish."""

    def adopt(norm: Any, operands: Any) -> None:
        values = operands[0]
        axes = [0, *range(2, values.ndim)]
        # A pooled map has too few values for a variance, which would then amplify rounding.
        if values.shape[1] == norm._mean.size and values.size >= 16 * values.shape[1]:
            norm._mean.set_value(values.mean(axes))
            norm._variance.set_value(values.var(axes))

    norms = (each for each in net.sublayers() if hasattr(each, "_variance"))
    hooks = [each.register_forward_pre_hook(adopt) for each in norms]
    with paddle.no_grad():
        net(batch)
    for hook in hooks:
        hook.remove()


def export(build: Build, shape: list[int], target: Path) -> None:
    paddle.seed(0)
    net = build()
    net.eval()
    calibrate(net, paddle.uniform([2, *shape]))
    with tempfile.TemporaryDirectory() as folder:
        paddle.jit.save(net, f"{folder}/model", [InputSpec([2, *shape], "float32", "x")])
        for suffix in (".pdiparams", ".json"):
            shutil.copy(f"{folder}/model{suffix}", target.with_suffix(suffix))


def main(folder: Path) -> int:
    sys.modules.update({name: MagicMock() for name in UNNEEDED.split()})
    without_package_code("paddleclas", "paddleseg", "ppdet", "ppdet.modeling", "ppgan")
    without_package_code("ppgan.models", "ppgan.models.generators")
    sys.path += sys.modules["paddleclas"].__path__
    without_package_code("ppcls", "ppcls.arch")
    for module in ("ppcls.arch.backbone", "paddleseg.models", "ppdet.modeling.backbones"):
        importlib.import_module(module)  # Once, and not in each child.
    (folder / "more").mkdir(parents=True, exist_ok=True)
    failures = 0
    for name, build, shape in architectures():
        target = folder / f"{name}.json"
        if not target.exists():  # A process each, since an export changes Paddle's global state.
            child = multiprocessing.get_context("fork").Process(
                target=export, args=(build, shape, target)
            )
            child.start()
            child.join()
            failures += bool(child.exitcode)
            print(name, "failed" if child.exitcode else "exported", flush=True)
    return int(failures > 0)


if __name__ == "__main__":
    sys.exit(main(Path(sys.argv[1])))
