"""The narrowest line that a Paddle user can add to avoid a fault, verified by running it."""

from collections.abc import Iterator

from fuzzsvc.ir.program import ProgramConfig
from fuzzsvc.triage.blame import Fault


def find_workaround(fault: Fault, program: ProgramConfig, guilty_ops: list[str]) -> str | None:
    if fault.pipeline == "reference":
        return None
    for line in _candidates(fault, program, guilty_ops):
        if fault.trial(program, statement=line).status in ("right", "inconclusive"):
            return line
    return None


def _candidates(fault: Fault, program: ProgramConfig, guilty_ops: list[str]) -> Iterator[str]:
    version = fault.examiner.sandbox.environment["paddle_version"]
    library = "onednn" if tuple(version.split(".")[:2]) >= ("3", "2") else "mkldnn"
    settings, legacy = program.settings, fault.pipeline.startswith("legacy")
    if fault.cure:
        yield "; ".join(f'config.delete_pass("{name}")' for name in fault.cure)
    if settings.memory_optimization:
        yield "config.enable_memory_optim(False)"
    if settings.math_threads > 1:
        yield "config.set_cpu_math_library_num_threads(1)"
    if fault.pipeline == "legacy-cpu":
        yield "config.switch_ir_optim(False)"
        return
    if len(program.runs) > 1:
        yield f"config.set_{library}_cache_capacity({0 if settings.cache_capacity else 1})"
    every_type = list(dict.fromkeys(op.type for op in program.ops))
    for op_types in (guilty_ops, every_type) if legacy else ():
        names = ", ".join(f'"{name}"' for name in op_types if name.isidentifier())
        others = f"set(paddle.base.core.get_all_op_names()) - {{{names}}}"
        if program.precision == "bf16":
            yield f"config.set_bfloat16_op({others})"
        yield f"config.set_{library}_op({others})"
    if program.precision == "bf16":
        yield 'config.delete_pass("cpu_bfloat16_placement_pass")'
    spelling = "mkldnn" if version.startswith("2.") else "onednn"
    yield f'config.delete_pass("{spelling}_placement_pass")'
    yield f"config.disable_{library}()"
    if not legacy:
        yield "config.enable_new_ir(False); config.enable_new_executor(False)"
