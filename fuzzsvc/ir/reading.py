"""From JSON to ProgramConfig. This checks the form; `ops.validity` checks the meaning."""

import json
import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from pydantic import ValidationError

from fuzzsvc.ir import limits
from fuzzsvc.ir.errors import InvalidProgram
from fuzzsvc.ir.program import (
    STEP_TYPES,
    If,
    OpConfig,
    ProgramConfig,
    RunConfig,
    Scope,
    Settings,
    Tolerance,
    Verbatim,
    While,
)
from fuzzsvc.ir.schema import (
    KINDS,
    Item,
    OpDocument,
    ProgramDocument,
    SingleProgramDocument,
    TensorDocument,
    WhileDocument,
)
from fuzzsvc.ir.tensor import Array, Shape, TensorConfig, is_float


def decode(content: bytes) -> Any:
    """Parse the bytes of a JSON file."""
    if len(content) > limits.MAX_JSON_BYTES:
        raise InvalidProgram("size-limit", f"the JSON is over {limits.MAX_JSON_BYTES} bytes")
    try:
        return json.loads(content, object_pairs_hook=_without_repeats)
    except InvalidProgram:
        raise
    except RecursionError:
        raise InvalidProgram("size-limit", "the JSON is nested too deeply") from None
    except ValueError as error:
        raise InvalidProgram("json-syntax", f"not valid JSON: {error}") from None


def _without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    if len(pairs) > limits.MAX_TENSORS:
        raise InvalidProgram("size-limit", f"an object has over {limits.MAX_TENSORS} members")
    members: dict[str, Any] = {}
    for key, value in pairs:
        if key in members:
            raise InvalidProgram("json-syntax", f"the key {key!r} appears twice in one object")
        members[key] = value
    return members


def from_json(content: Any) -> ProgramConfig:
    """Read a program from parsed JSON, or from a ProgramDocument."""
    try:
        document = ProgramDocument.model_validate(content)
    except ValidationError as error:
        first = error.errors()[0]
        rule = "size-limit" if first["type"] in ("too_long", "less_than") else "json-form"
        place = ".".join(str(part) for part in first["loc"] if part not in KINDS) or "the program"
        raise InvalidProgram(rule, first["msg"]).about(place) from None
    steps = (STEP_TYPES[each.type](**each.model_dump(exclude={"type"})) for each in document.steps)
    return replace(
        _program(document),
        earlier=tuple(map(_program, document.earlier)),
        steps=tuple(steps),
        others=tuple(map(_program, document.others)),
    )


def _program(document: SingleProgramDocument) -> ProgramConfig:
    inputs = {name: _tensor(name, tensor) for name, tensor in document.inputs.items()}
    # Data given for a dynamic input is what a run feeds unless it names that input itself.
    usual = {
        name: tensor for name, tensor in inputs.items() if _is_narrowed(document, name, tensor)
    }
    runs = [
        RunConfig({**usual, **_run_inputs(run.inputs, inputs)}, run.thread == "fresh")
        for run in document.runs
    ]
    for name, tensor in usual.items():
        declared = tuple(document.inputs[name].shape or ())
        inputs[name] = replace(tensor, shape=declared, data=None)
    return ProgramConfig(
        ops=tuple(_ops(document.ops)),
        inputs=inputs,
        weights={name: _tensor(name, tensor) for name, tensor in document.weights.items()},
        outputs=tuple(dict.fromkeys(document.outputs)),
        runs=tuple(runs) or (RunConfig(usual),),
        predictors=document.predictors,
        precision=document.precision,
        settings=Settings(**dict(document.settings)),
        tolerance=Tolerance(**dict(document.tolerance)),
    )


def _ops(items: Sequence[Item], within: tuple[Scope, ...] = ()) -> Iterator[OpConfig]:
    for item in items:
        if isinstance(item, OpDocument):
            slots = _slots(item.inputs), _slots(item.outputs)
            verbatim = Verbatim(**dict(item.verbatim)) if item.verbatim else None
            yield OpConfig(item.type, *slots, item.attrs, item.output_dtypes, within, verbatim)
        elif isinstance(item, WhileDocument):
            yield from _ops(item.ops, (*within, Scope(While(item.trips, item.carried))))
        elif item.then_ops or item.else_ops:
            choice = If(item.condition, item.alternatives)
            yield from _ops(item.then_ops, (*within, Scope(choice)))
            yield from _ops(item.else_ops, (*within, Scope(choice, is_else=True)))
        else:
            raise InvalidProgram("block", "neither branch has an op").about("an if block")


def _is_narrowed(document: SingleProgramDocument, name: str, tensor: TensorConfig) -> bool:
    return -1 in (document.inputs[name].shape or ()) and not tensor.dynamic


def _slots(slots: Mapping[str, list[str]]) -> dict[str, tuple[str, ...]]:
    return {slot: tuple(names) for slot, names in slots.items() if names}


def _run_inputs(
    documents: Mapping[str, TensorDocument], inputs: Mapping[str, TensorConfig]
) -> dict[str, TensorConfig]:
    for name in documents.keys() - inputs.keys():
        raise InvalidProgram("unknown-tensor", "a run names it, but it is no input").about(
            f"tensor {name!r}"
        )
    return {name: _tensor(name, document, inputs[name]) for name, document in documents.items()}


def _tensor(name: str, document: TensorDocument, base: TensorConfig | None = None) -> TensorConfig:
    try:
        return _changed_tensor(document, base)
    except InvalidProgram as error:
        raise error.about(f"tensor {name!r}") from None


def _changed_tensor(document: TensorDocument, base: TensorConfig | None) -> TensorConfig:
    if document.shape is not None:
        shape = tuple(document.shape)
    elif base:
        shape = base.shape
    else:
        raise InvalidProgram("json-form", "it has no shape")
    base = base or TensorConfig(shape)
    redrawn = shape != base.shape or document.range is not None or document.seed is not None
    tensor = TensorConfig(
        shape,
        document.dtype or base.dtype,
        None if redrawn else base.data,
        document.range or base.range,
        base.seed if document.seed is None else document.seed,
        base.lod if document.lod is None else tuple(map(tuple, document.lod)),
    )
    if document.data is None:
        low, high = tensor.range if is_float(tensor.dtype) else tensor.whole_range()
        most = float(np.finfo(tensor.dtype).max) if is_float(tensor.dtype) else math.inf
        if not -most <= low <= high <= most or not math.isfinite(high - low):
            raise InvalidProgram("tensor-data", f"no {tensor.dtype} can be drawn from its range")
        return tensor
    if document.range is not None:
        raise InvalidProgram("tensor-data", "it has both data and a range; give one")
    data = _shaped(_typed(document.data, tensor.dtype), shape)
    return replace(tensor, shape=data.shape, data=data)


def _typed(data: Any, dtype: str) -> Array:
    try:
        # As objects, null and ragged lists fail the conversion instead of becoming NaN.
        given = np.array(data, dtype=object)
        numbers = np.fromiter(map(float, given.flat), float, given.size).reshape(given.shape)
        with np.errstate(all="ignore"):
            values = (numbers if is_float(dtype) else given).astype(dtype)
    except (TypeError, ValueError, OverflowError, RuntimeError) as error:
        raise InvalidProgram("tensor-data", f"its data are not {dtype} values: {error}") from None
    kept = np.isfinite(values) == np.isfinite(numbers) if is_float(dtype) else values == numbers
    if not kept.all():
        raise InvalidProgram("tensor-data", f"{dtype} cannot hold {numbers[~kept].flat[0]}")
    return values


def _shaped(values: Array, shape: Shape) -> Array:
    if values.ndim > 1 and values.size:
        if len(shape) == values.ndim and all(
            wanted in (-1, size) for wanted, size in zip(shape, values.shape, strict=True)
        ):
            return values
        raise InvalidProgram(
            "tensor-data", f"its data are nested as {list(values.shape)}, not as {list(shape)}"
        )
    try:
        return values.reshape(shape)
    except ValueError:
        raise InvalidProgram(
            "tensor-data", f"its {values.size} values do not settle or fill the shape {list(shape)}"
        ) from None
