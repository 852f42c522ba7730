"""Writes the standalone reproduction. Every value enters it as a Python literal."""

import json
import re
from collections.abc import Mapping
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
from jinja2 import StrictUndefined, Template

from fuzzsvc.ir.program import ProgramConfig
from fuzzsvc.ir.tensor import Array
from fuzzsvc.ir.writing import flat_values
from fuzzsvc.oracles.values import Values
from fuzzsvc.runner.encoding import ONEDNN_SWITCHES, attributes, with_plain_names
from fuzzsvc.runner.sandbox import POISON

TIME_LIMIT = 10  # Seconds, before the script calls it a hang.


def write_script(
    program: ProgramConfig,
    *,
    title: str,
    version: str,
    pipelines: list[str],
    allowed: Values,
    expected: Values | None,
    attempts: int,
) -> str:
    programs = [with_plain_names(each) for each in (*program.earlier, program)]
    names = [*(f"EARLIER_{number + 1}" for number in range(len(program.earlier))), "PROGRAM"]
    ops = [op for each in programs for op in each.ops]
    runs = [(each, run) for each in programs for run in each.runs]
    needs = {
        "threads": any(run.fresh_thread for _, run in runs),
        "lods": any(tensor.lod for each, run in runs for tensor in each.run_inputs(run).values()),
        "predictors": any(each.predictors > 1 for each in programs),
        "dtypes": any(op.output_dtypes for op in ops),
    }
    cap = program.settings.instruction_set
    return _template().render(
        **needs,
        **_settings(program),
        title=re.sub(r'[\\"\x00-\x1f]', " ", title),
        version=version,
        programs=[_program(name, each, needs) for name, each in zip(names, programs, strict=True)],
        pipelines=_literal(pipelines),
        allowed=_literal([[_bound(each) for each in run] for run in allowed]),
        expected=expected and _literal(expected),
        switches=any(name in op.attrs for op in ops for name in ONEDNN_SWITCHES),
        instruction_set=cap and _literal(cap),
        bf16=program.precision == "bf16",
        attempts=attempts,
        poison=hex(POISON),
        time_limit=TIME_LIMIT,
    )


@cache
def _template() -> Template:
    source = Path(__file__).with_name("script.py.jinja").read_text(encoding="utf-8")
    template: Template = Template(
        source, trim_blocks=True, keep_trailing_newline=True, undefined=StrictUndefined
    )
    return template


def _program(name: str, program: ProgramConfig, needs: Mapping[str, bool]) -> dict[str, Any]:
    tensors = [program.run_inputs(run) for run in program.runs]
    optional = {
        "threads": ("fresh_threads", [run.fresh_thread for run in program.runs]),
        "lods": (
            "lods",
            [{key: each.lod for key, each in run.items() if each.lod} for run in tensors],
        ),
        "predictors": ("predictors", program.predictors),
        "dtypes": (
            "dtypes",
            {key: each for op in program.ops for key, each in op.output_dtypes.items()},
        ),
    }
    weights = {key: tensor.values(key) for key, tensor in program.weights.items()}
    tables = [
        (
            "inputs",
            _literal({key: (each.shape, each.dtype) for key, each in program.inputs.items()}),
        ),
        ("weights", _table(weights, 4)),
        ("runs", "[" + ", ".join(_table(feeds, 4) for feeds in program.feeds()) + "]"),
        ("outputs", _literal(program.outputs)),
        *((field, _literal(value)) for need, (field, value) in optional.items() if needs[need]),
    ]
    ops = [_literal((op.type, op.inputs, op.outputs, attributes(op))) for op in program.ops]
    return {"name": name, "ops": ops, "tables": tables}


def _settings(program: ProgramConfig) -> dict[str, list[str]]:
    settings = program.settings
    onednn = {
        "config.enable_mkldnn_bfloat16()": program.precision == "bf16",
        "config.enable_mkldnn_int8()": program.precision == "int8",
        f"config.set_mkldnn_cache_capacity({settings.cache_capacity})": settings.cache_capacity
        is not None,
    }
    own_list = (
        f"passes = {_literal(settings.passes)}",
        "for name in set(config.pass_builder().all_passes()) - set(passes):",
        "    config.delete_pass(name)",
        "config.pass_builder().set_passes(passes)",
    )
    own_pir_list = (
        'if pipeline == "pir":',
        f"    config.enable_custom_passes({_literal(settings.pir_passes)}, True)",
        "    config.set_optimization_level(4)",
    )
    general = {
        f"config.set_cpu_math_library_num_threads({settings.math_threads})": settings.math_threads
        > 1,
        "config.enable_memory_optim()": settings.memory_optimization,
        **dict.fromkeys(own_list, settings.passes is not None),
        **dict.fromkeys(own_pir_list, settings.pir_passes is not None),
        **{
            f"config.pass_builder().append_pass({_literal(name)})": True
            for name in settings.extra_passes
        },
    }
    return {
        "onednn_settings": [line for line, wanted in onednn.items() if wanted],
        "settings": [line for line, wanted in general.items() if wanted],
    }


def _bound(allowed: Array) -> Any:
    """Two digits are enough, rounded up."""
    if allowed.ndim:
        return np.vectorize(lambda each: float(f"{each * 1.05:.2g}"), otypes=[float])(allowed)
    return float(f"{allowed * 1.05:.2g}")


def _table(values: Mapping[str, Array], indent: int) -> str:
    rows = "".join(
        f"\n{' ' * (indent + 4)}{_literal(name)}: {_literal(each)},"
        for name, each in values.items()
    )
    return f"{{{rows}\n{' ' * indent}}}" if rows else "{}"


def _literal(value: Any) -> str:
    if isinstance(value, np.ndarray):
        flat = f'np.array({_literal(flat_values(value))}, "{value.dtype}")'
        return flat if value.ndim == 1 else f"{flat}.reshape({list(value.shape)})"
    if isinstance(value, Mapping):
        return (
            "{"
            + ", ".join(f"{_literal(key)}: {_literal(each)}" for key, each in value.items())
            + "}"
        )
    if isinstance(value, list | tuple):
        return "[" + ", ".join(map(_literal, value)) + "]"
    if isinstance(value, float) and not np.isfinite(value):
        return f'float("{value}")'
    return json.dumps(value) if isinstance(value, str) else repr(value)
