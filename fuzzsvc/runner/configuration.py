"""What a program and a pipeline ask of a new `Config`. The sandbox runs it, and scripts show it."""

from fuzzsvc.formats.python_calls import literal
from fuzzsvc.ir.life_cycle import saves_model
from fuzzsvc.ir.pipelines import ModelFormat, Pipeline
from fuzzsvc.ir.program import ProgramConfig, Settings

PRECISIONS = {"bf16": ["enable_mkldnn_bfloat16()"], "int8": ["enable_mkldnn_int8()"], "fp32": []}
# PIR ignores `switch_ir_optim`, and runs its last pass at any level.
NO_PIR_PASSES = ["set_optimization_level(0)", 'delete_pass("inplace_pass")']


def statements(program: ProgramConfig, pipeline: Pipeline, model_format: ModelFormat) -> list[str]:
    """None for a native model with no settings. Every release has the `mkldnn` spellings."""
    settings, calls = program.settings, []
    if model_format == "translated":
        calls += ["enable_new_ir(True)", "enable_new_executor(True)"]
    if not pipeline.onednn:
        calls.append("disable_mkldnn()")
    else:
        # Paddle 3 starts with it on, but lists the legacy passes for it only after this call.
        calls += ["enable_mkldnn()"] * (model_format != "native")
        calls += PRECISIONS[program.precision]
        if settings.cache_capacity is not None:
            calls.append(f"set_mkldnn_cache_capacity({settings.cache_capacity:d})")
    if not pipeline.optimised:
        calls += NO_PIR_PASSES if model_format == "native" else ["switch_ir_optim(False)"]
        return [f"config.{call}" for call in calls]
    if settings.math_threads > 1:
        calls.append(f"set_cpu_math_library_num_threads({settings.math_threads:d})")
    if settings.memory_optimization:
        calls.append("enable_memory_optim()")
    if settings.optimization_level is not None and pipeline.pir:
        calls.append(f"set_optimization_level({settings.optimization_level:d})")
    passes = _pir_passes(settings, pipeline) if pipeline.pir else _legacy_passes(settings)
    return [f"config.{call}" for call in calls] + passes


def touches_config(program: ProgramConfig, pipeline: Pipeline) -> bool:
    """Whether a native model's `Config` gets any call, here or in the program's steps."""
    return saves_model(program) or bool(statements(program, pipeline, "native"))


def _legacy_passes(settings: Settings) -> list[str]:
    # With oneDNN off, a copy of a Config forgets `set_passes`, but not `delete_pass`.
    own = (
        []
        if settings.passes is None
        else [
            f"passes = {literal(settings.passes)}",
            "for name in set(config.pass_builder().all_passes()) - set(passes):",
            "    config.delete_pass(name)",
            "config.pass_builder().set_passes(passes)",
        ]
    )
    extra = (
        f"config.pass_builder().append_pass({literal(each)})" for each in settings.extra_passes
    )
    return [*own, *extra]


def _pir_passes(settings: Settings, pipeline: Pipeline) -> list[str]:
    """They need `registered_name`, since a pass that another build lacks is no fault of it."""
    if settings.pir_passes is None or not pipeline.onednn:
        return []
    # `delete_pass` does not reach these.
    kept = [name for name in settings.pir_passes if name not in pipeline.deleted_passes]
    return [
        f"passes = [*filter(None, map(registered_name, {literal(kept)}))]",
        "config.enable_custom_passes(passes, True)",
        "config.set_optimization_level(4)",  # As a PassTest does: no pass is above it.
    ]
