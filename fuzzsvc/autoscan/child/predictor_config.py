"""The predictor configurations that test files build, and what they mean to us."""

import functools
from collections.abc import Callable
from typing import Any

from paddle import inference
from paddle.base import core

from fuzzsvc.ir.pipelines import PipelineName
from fuzzsvc.ir.program import Precision, Settings


def _noting(name: str, value: object) -> Callable[..., None]:
    def method(self: object, *_arguments: object, **_keywords: object) -> None:
        setattr(self, name, value)

    return method


class PredictorConfig(inference.Config):  # type: ignore[misc]
    """Paddle's own, but it remembers what a CPU build would drop or has no getter for."""

    device: str | None = None
    precision: Precision = "fp32"
    cache_capacity: int | None = None
    memory_optimization = False
    deleted_passes: tuple[str, ...] = ()

    enable_tensorrt_engine = _noting("device", "TensorRT")
    exp_enable_use_cutlass = _noting("device", "CUTLASS")
    enable_xpu = _noting("device", "XPU")
    enable_ipu = _noting("device", "IPU")
    enable_custom_device = _noting("device", "custom device")
    enable_onnxruntime = _noting("device", "ONNX Runtime")
    enable_openvino_engine = _noting("device", "OpenVINO")
    disable_gpu = _noting("device", None)
    enable_onednn_bfloat16 = enable_mkldnn_bfloat16 = _noting("precision", "bf16")
    enable_onednn_int8 = enable_mkldnn_int8 = _noting("precision", "int8")

    def __init__(self) -> None:
        super().__init__()
        self.disable_glog_info()  # This also fills in the default passes.

    def enable_use_gpu(self, *_arguments: object, **_keywords: object) -> None:
        self.device = self.device or "GPU"

    def enable_memory_optim(self, x: bool = True) -> None:
        self.memory_optimization = x

    def set_onednn_cache_capacity(self, capacity: int = 0) -> None:
        self.cache_capacity = capacity

    set_mkldnn_cache_capacity = set_onednn_cache_capacity

    def delete_pass(self, name: str) -> None:
        self.deleted_passes += (current_name(name),)


def pipeline_of(config: Any) -> PipelineName:
    if config.onednn_enabled():
        return "pir" if config.new_ir_enabled() else "legacy"
    return "legacy-cpu"


def passes_of(config: Any) -> tuple[str, ...]:
    """The legacy passes that it would run, in order."""
    if not config.ir_optim():
        return ()
    copy = inference.Config(
        config
    )  # As a predictor takes it. With oneDNN off, that resets the list.
    names = map(current_name, copy.pass_builder().all_passes())
    return tuple(name for name in names if name not in noted(config, "deleted_passes"))


def dropped_passes(config: Any) -> list[str]:
    """Those that the file asks for and Paddle silently leaves out."""
    usual = _default_passes(False)
    asked = () if config.onednn_enabled() else config.pass_builder().all_passes()
    return [name for name in asked if name not in usual]


def settings_of(config: Any) -> Settings:
    pipeline = pipeline_of(config)
    passes, usual = passes_of(config), _default_passes(pipeline != "legacy-cpu")
    if pipeline == "pir":
        passes = usual  # PIR takes no notice of the legacy list.
    extends = passes[: len(usual)] == usual
    return Settings(
        cache_capacity=noted(config, "cache_capacity"),
        math_threads=config.cpu_math_library_num_threads(),
        memory_optimization=noted(config, "memory_optimization"),
        passes=None if extends else passes,
        extra_passes=passes[len(usual) :] if extends else (),
    )


def noted(config: Any, name: str) -> Any:
    """A file may also yield a plain Config, which has noted nothing."""
    return getattr(config, name, getattr(PredictorConfig, name))


@functools.cache
def current_name(pass_name: str) -> str:
    """Older files say mkldnn where Paddle now says onednn."""
    renamed = pass_name.replace("mkldnn", "onednn")
    return renamed if not is_registered(pass_name) and is_registered(renamed) else pass_name


@functools.cache
def is_registered(pass_name: str) -> bool:
    try:
        core.get_pass(pass_name)
    except ValueError:
        return False
    return True


@functools.cache
def _default_passes(onednn: bool) -> tuple[str, ...]:
    config = PredictorConfig()
    if not onednn:
        config.disable_onednn()
    return passes_of(config)
