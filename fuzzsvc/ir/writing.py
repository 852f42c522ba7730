"""From ProgramConfig to JSON. Optional fields at their defaults are left out."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import asdict, fields
from typing import Any

from fuzzsvc.ir.blocks import Region, nested
from fuzzsvc.ir.program import OpConfig, ProgramConfig, RunConfig, Settings, Step, Tolerance, While
from fuzzsvc.ir.tensor import DEFAULT_RANGE, Array, TensorConfig


def to_json(program: ProgramConfig) -> dict[str, Any]:
    document: dict[str, Any] = {
        "ops": _items(nested(program.ops)),
        "inputs": _tensors(program.inputs),
        "weights": _tensors(program.weights),
        "outputs": list(program.outputs),
    }
    runs = [_run(run) for run in program.runs]
    usual = asdict(Settings())
    optional = {
        "runs": runs != [{}] and runs,
        "predictors": program.predictors != 1 and program.predictors,
        "precision": program.precision != "fp32" and program.precision,
        "settings": {
            name: list(value) if isinstance(value, tuple) else value
            for name, value in asdict(program.settings).items()
            if value != usual[name]
        },
        "tolerance": program.tolerance != Tolerance() and asdict(program.tolerance),
        "earlier": [to_json(earlier) for earlier in program.earlier],
        "steps": list(map(_step, program.steps)),
        "others": list(map(to_json, program.others)),
    }
    return document | {name: value for name, value in optional.items() if value}


def flat_values(values: Array) -> list[Any]:
    """Row-major, in the fewest digits that read back exactly. JSON has no NaN, so that is text."""
    if values.dtype.kind != "f":
        return list(values.ravel().tolist())
    numbers = map(float, values.ravel().astype(str))
    return [number if math.isfinite(number) else str(number) for number in numbers]


def _step(step: Step) -> dict[str, Any]:
    usual = {each.name: each.default for each in fields(step)}
    return {"type": type(step).__name__.lower()} | {
        name: list(value) if isinstance(value, tuple) else value
        for name, value in asdict(step).items()
        if value != usual[name]
    }


def _items(items: Sequence[OpConfig | Region]) -> list[dict[str, Any]]:
    return [_op(item) if isinstance(item, OpConfig) else _block(item) for item in items]


def _block(region: Region) -> dict[str, Any]:
    block, body = region.block, _items(region.body())
    if isinstance(block, While):
        return {"type": "while", "trips": block.trips, "carried": dict(block.carried), "ops": body}
    return {
        "type": "if",
        "condition": block.condition,
        "alternatives": dict(block.alternatives),
        "then_ops": body,
        "else_ops": _items(region.body(is_else=True)),
    }


def _op(op: OpConfig) -> dict[str, Any]:
    document: dict[str, Any] = {
        "type": op.type,
        "inputs": {slot: list(names) for slot, names in op.inputs.items()},
        "outputs": {slot: list(names) for slot, names in op.outputs.items()},
        "attrs": dict(op.attrs),
    }
    if op.verbatim:
        document["verbatim"] = asdict(op.verbatim)
    return document | ({"output_dtypes": dict(op.output_dtypes)} if op.output_dtypes else {})


def _run(run: RunConfig) -> dict[str, Any]:
    document: dict[str, Any] = {"thread": "fresh"} if run.fresh_thread else {}
    if run.inputs:
        document["inputs"] = _tensors(run.inputs, in_full=True)
    return document


def _tensors(tensors: Mapping[str, TensorConfig], in_full: bool = False) -> dict[str, Any]:
    return {name: _tensor(tensor, in_full) for name, tensor in tensors.items()}


def _tensor(tensor: TensorConfig, in_full: bool) -> dict[str, Any]:
    """A run's tensor is written in full, or it would inherit from the input that it replaces."""
    document: dict[str, Any] = {"shape": list(tensor.shape), "dtype": tensor.dtype}
    if tensor.data is not None:
        document["data"] = flat_values(tensor.data)
    else:
        if in_full or tensor.range != DEFAULT_RANGE:
            document["range"] = list(tensor.range)
        if in_full or tensor.seed:
            document["seed"] = tensor.seed
    if tensor.lod:
        document["lod"] = [list(level) for level in tensor.lod]
    return document
