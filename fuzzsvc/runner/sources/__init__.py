"""Where passes and kernels are in Paddle's C++ source. See docs/sources.md."""

from urllib.parse import quote

from fuzzsvc.runner.sources.source_map import current_spelling, load

__all__ = [
    "block_source",
    "executor_source",
    "kernel_name",
    "kernel_source",
    "pass_source",
    "source_url",
    "translator_source",
]


def pass_source(name: str, pir: bool) -> str | None:
    """The file that registers a pass. The two IRs have different passes of the same name."""
    passes = load().pir_passes if pir else load().legacy_passes
    return passes.get(current_spelling(name))


def kernel_name(op_type: str, legacy: bool = False) -> str:
    """The name of an op's phi kernel, which is the same on both pipelines.

    A name that is a kernel's already stays. `sum` and `mean` are also the types of legacy ops with
    other kernels (`add_n` and `mean_all`), so set `legacy` if it is known to be an op type.
    """
    return load().kernel_name(op_type.removeprefix("pd_op."), legacy and "." not in op_type)


def kernel_source(name: str, onednn: bool) -> str | None:
    """The file of the oneDNN or the plain CPU kernel, by its name or a legacy op type."""
    kernels = load().onednn_kernels if onednn else load().cpu_kernels
    return kernels.get(kernel_name(name))


def executor_source(pir: bool) -> str:
    """Where a tensor's layout is changed on its way into a oneDNN kernel."""
    if pir:
        return "paddle/fluid/framework/new_executor/instruction/onednn/onednn_instruction.cc"
    return "paddle/fluid/framework/data_transform.cc"


def block_source(onednn: bool) -> str:
    """Where PIR decides the layout of what a block hands on, or else where it is handed on."""
    if onednn:
        return "paddle/fluid/pir/transforms/pd_op_to_kernel_pass.cc"
    return "paddle/fluid/framework/new_executor/instruction/control_flow/yield_instruction.cc"


def translator_source() -> str:
    """Where legacy ops become PIR's."""
    return "paddle/fluid/ir_adaptor/translator/op_translator.cc"


def source_url(path: str, commit: str, line: int | None = None) -> str:
    url = f"https://github.com/PaddlePaddle/Paddle/blob/{quote(commit)}/{quote(path)}"
    return f"{url}#L{line}" if line else url
