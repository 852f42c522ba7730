"""What a Paddle build holds, and what this machine lets it use."""

import re
from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from fuzzsvc.ir.pipelines import LEGACY, LEGACY_CPU, PIR, Pipeline
from fuzzsvc.ir.program import OpConfig, Precision, ProgramConfig
from fuzzsvc.ir.tensor import TensorConfig
from fuzzsvc.runner import logs
from fuzzsvc.runner.errors import SandboxError
from fuzzsvc.runner.outcome import Outcome

# From lowest to highest, each with the words in which oneDNN announces it.
INSTRUCTION_SETS = {
    "SSE41": "SSE4.1",
    "AVX": "AVX",
    "AVX2": "AVX2",
    "AVX2_VNNI": "AVX2 with Intel DL Boost",
    "AVX512_CORE": "AVX-512",
    "AVX512_CORE_VNNI": "AVX-512 with Intel DL Boost",
    "AVX512_CORE_BF16": "AVX-512 with Intel DL Boost and bfloat16",
    "AVX512_CORE_FP16": "float16, Intel DL Boost",
    "AVX512_CORE_AMX": "AMX",
}
# The order does not tell: AVX2_VNNI has these instructions, and the first AVX-512 has not.
WITHOUT_VNNI = ("SSE41", "AVX", "AVX2", "AVX512_CORE")
PROBE = ProgramConfig(
    ops=(OpConfig("softmax", {"X": ("x",)}, {"Out": ("y",)}),),
    inputs={"x": TensorConfig((2, 3))},
    weights={},
    outputs=("y",),
)


@dataclass(frozen=True)
class Inventory:
    environment: dict[str, Any]
    passes: dict[str, list[str]]  # By each pipeline that the build has, over all precisions.
    kernels: list[str]

    def obstacle(self, program: ProgramConfig, pipeline: Pipeline) -> str | None:
        """Why this build or CPU cannot run a program as it asks, if it cannot."""
        order = list(INSTRUCTION_SETS).index
        best = self.environment["instruction_set"]
        cap = program.settings.instruction_set or best
        if pipeline.pir and PIR.name not in self.passes:
            return f"Paddle {self.environment['paddle_version']} has no {pipeline.name} pipeline"
        if program.has_verbatim_ops and pipeline.optimised and not pipeline.pir:
            return "only PIR has some of its ops"
        if not pipeline.onednn:
            return None
        if order(cap) > order(best):
            return f"this CPU lacks {cap}"
        if program.precision == "bf16":
            able = self.environment["supports_bf16"] and order(cap) >= order("AVX512_CORE")
            return None if able else "bf16 needs a CPU with AVX-512"
        if program.precision == "int8" and cap in WITHOUT_VNNI:
            return "without VNNI, oneDNN's int8 sums saturate by design"
        return None


def instruction_set_of(announcement: str) -> str:
    """The highest that oneDNN's verbose header names."""
    named = [name for name, words in INSTRUCTION_SETS.items() if words in announcement]
    return named[-1] if named else "SSE41"


def take_inventory(
    build: dict[str, Any], run: Callable[[ProgramConfig, Pipeline], Outcome]
) -> Inventory:
    if not build["has_onednn"]:
        raise SandboxError(
            f"Paddle {build['version']} was built without oneDNN, so there is nothing to compare; "
            "install an x86-64 CPU build"
        )
    first = run(PROBE, LEGACY)
    if first.exhausted:
        raise first.exhausted
    version = re.search(r"oneDNN v([\d.]+)", first.log)
    announced = re.search(r"cpu,isa:(.*)", first.log)
    if not (first.primitives and version and announced):
        raise SandboxError(f"Paddle {build['version']} runs no oneDNN kernel: {first.output}")
    precisions: dict[Pipeline, list[Precision]] = {
        LEGACY: ["fp32", "bf16", "int8"],
        PIR: ["bf16"],  # Its list starts with the one for fp32.
        LEGACY_CPU: ["fp32"],
    }
    if build["version"].startswith("2."):
        del precisions[PIR]
    cpu = re.search(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
    return Inventory(
        environment={
            "paddle_version": build["version"],
            "paddle_commit": build["commit"],
            "onednn_version": version[1],
            "cpu": cpu[1] if cpu else "unknown",
            "instruction_set": instruction_set_of(announced[1]),
            "supports_bf16": build["supports_bf16"],
        },
        passes={
            pipeline.name: logs.listed_passes(
                "".join(run(replace(PROBE, precision=each), pipeline).log for each in wanted)
            )
            for pipeline, wanted in precisions.items()
        },
        kernels=build["kernels"],
    )
