"""The validity filters: named rules that refuse a program before any tensor is made."""

import math
from collections import Counter
from dataclasses import replace
from itertools import count, pairwise
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np

from fuzzsvc.ir import limits
from fuzzsvc.ir.blocks import has_blocks, trips
from fuzzsvc.ir.errors import InvalidProgram
from fuzzsvc.ir.life_cycle import called_runs
from fuzzsvc.ir.program import OpConfig, ProgramConfig, RunConfig
from fuzzsvc.ir.reading import from_json
from fuzzsvc.ir.tensor import DATA_TYPES, TensorConfig
from fuzzsvc.ops import control_flow
from fuzzsvc.ops.attributes import KERNEL_SWITCHES, admit_attributes
from fuzzsvc.ops.catalog import DECLARATIONS
from fuzzsvc.ops.catalog.quantization import check_quantised
from fuzzsvc.ops.declaration import Declaration, Signature, require, require_same
from fuzzsvc.ops.inference import check_slots, declaration_of, infer_op, node_of
from fuzzsvc.ops.steps import check_steps

__all__ = ["admit", "infer_op", "node_of", "validate"]

MAX_OPERANDS = 10_000  # Over all ops. Each is looked at once for each run.
ITEM_BYTES = {dtype: np.dtype(dtype).itemsize for dtype in DATA_TYPES}

# Generation, steering and triage all ask about one program, and programs never change.
_valid: WeakKeyDictionary[ProgramConfig, list[dict[str, Signature]]] = WeakKeyDictionary()
_valid_as_far_as_declared = _valid.copy()


def admit(content: Any) -> ProgramConfig:
    """Read submitted JSON. It is data: only declared ops, slots and attributes get through."""
    program = _admitted(from_json(content))
    validate(program)
    return program


def validate(program: ProgramConfig, allow_undeclared: bool = False) -> list[dict[str, Signature]]:
    """The signature of every tensor but by-products, for each run. Raises InvalidProgram.

    With `allow_undeclared`, ops, slots and attributes that we do not know pass unchecked, and
    whatever depends on them is left out of the result.
    """
    known = _valid_as_far_as_declared if allow_undeclared else _valid
    if found := _valid.get(program) or known.get(program):
        return found
    for role, first, others in (("earlier ", 0, program.earlier), ("", 1, program.others)):
        for position, other in enumerate(others, start=first):
            try:
                validate(other, allow_undeclared)
            except InvalidProgram as error:
                raise error.about(f"{role}program {position}, {error.subject}") from None
    _check_counts(program)
    check_steps(program)
    checked = _check_wiring(program, allow_undeclared)
    if not allow_undeclared:
        check_quantised(program)
        _check_updates(program)
    runs = []
    total = 0
    called = called_runs(program) if program.steps else []
    for number, run in enumerate(program.runs):
        signatures, size = _infer_run(program, run, checked)
        runs.append(signatures)
        total += size * (called.count(number) or program.predictors)
        if total > limits.MAX_PROGRAM_BYTES:
            reason = f"its tensors take over {limits.MAX_PROGRAM_BYTES} bytes, over all runs"
            raise InvalidProgram("size-limit", reason).about("the program")
    if has_blocks(program):
        control_flow.check_blocks(program, runs)
    known[program] = runs
    return runs


def _about_op(error: InvalidProgram, index: int, op: OpConfig) -> InvalidProgram:
    return error.about(f"op {index} ({op.type})", index)


def _about_tensor(rule: str, reason: str, name: str) -> InvalidProgram:
    return InvalidProgram(rule, reason).about(f"tensor {name!r}")


def _admitted(program: ProgramConfig) -> ProgramConfig:
    settings = program.settings
    if settings.passes is not None or settings.extra_passes or settings.pir_passes is not None:
        raise InvalidProgram("settings", "only test files may choose passes").about("settings")
    taken = {*program.inputs, *program.weights, *program.outputs}
    taken.update(name for op in program.ops for name in (*op.needs(), *op.writes()))
    spare_names = (name for number in count() if (name := f"by_product_{number}") not in taken)
    ops = []
    for index, op in enumerate(program.ops):
        try:
            require(not op.verbatim, "undeclared-op", "it is a model's own op: check that model")
            declaration = declaration_of(op.type)
            require(not op.output_dtypes, "json-form", "only test files may set output_dtypes")
            attrs = admit_attributes(op.attrs, declaration)
        except InvalidProgram as error:
            raise _about_op(error, index, op) from None
        outputs = dict(op.outputs)
        for slot, marks in declaration.output_slots.items():
            if "?" in marks and slot not in outputs:
                operand = op.inputs.get(declaration.aliases.get(slot, ""))
                outputs[slot] = operand or (next(spare_names),)
        ops.append(replace(op, outputs=outputs, attrs=attrs))
    earlier, others = (tuple(map(_admitted, each)) for each in (program.earlier, program.others))
    return replace(program, ops=tuple(ops), earlier=earlier, others=others)


def _check_counts(program: ProgramConfig) -> None:
    operands = sum(len(names) for op in program.ops for names in op.inputs.values())
    for what, number, least, most in (
        ("operands", operands, 0, MAX_OPERANDS),
        ("ops", len(program.ops), 1, limits.MAX_OPS),
        ("outputs", len(program.outputs), 1, limits.MAX_TENSORS),
        ("runs", len(program.runs), 1, limits.MAX_RUNS),
        ("predictors", program.predictors, 1, limits.MAX_PREDICTORS),
        ("earlier programs", len(program.earlier), 0, limits.MAX_EARLIER_PROGRAMS),
        ("other programs", len(program.others), 0, limits.MAX_OTHER_PROGRAMS),
        ("steps", len(program.steps), 0, limits.MAX_STEPS),
    ):
        if not least <= number <= most:
            reason = f"it has {number} {what}, and may have {least} to {most}"
            raise InvalidProgram("size-limit", reason).about("the program")
    if has_blocks(program):
        control_flow.check_work(program)


def _check_wiring(program: ProgramConfig, lenient: bool) -> list[bool]:
    """Check all that no run can change. For each op, say whether its shape rule applies."""
    for name in program.inputs.keys() & program.weights.keys():
        raise _about_tensor("duplicate-tensor", "it is both an input and a weight", name)
    readable = {*program.inputs, *program.weights}
    by_products: set[str] = set()
    checked = []
    for index, op in enumerate(program.ops):
        try:
            checked.append(not lenient or bool(op.verbatim) or _is_declared(op))
            declaration = declaration_of(op.type) if checked[-1] and not op.verbatim else None
            if declaration:
                _check_op(op, declaration, lenient)
            for name in op.reads():
                if name not in readable:
                    raise InvalidProgram(*_why_unreadable(name, by_products))
            if lenient or op.verbatim:
                readable.update(op.writes())
            elif declaration:
                _note_writes(op, declaration, readable, by_products)
        except InvalidProgram as error:
            raise _about_op(error, index, op) from None
    for name in program.outputs:
        if name not in readable:
            raise InvalidProgram(*_why_unreadable(name, by_products)).about("outputs")
    if len(readable) + len(by_products) > limits.MAX_TENSORS:
        reason = f"it has over {limits.MAX_TENSORS} tensors"
        raise InvalidProgram("size-limit", reason).about("the program")
    return checked


def _check_updates(program: ProgramConfig) -> None:
    """What an op updates in place has no one value: that depends on the order of ops and runs."""
    updated = {
        (index, slot): op.inputs[slot][0]
        for index, op in enumerate(program.ops)
        if (declaration := DECLARATIONS.get(op.type))
        and declaration.updates
        and declaration.updates({**declaration.defaults, **op.attrs})
        for slot in declaration.aliases.values()
    }
    if not updated:
        return
    uses = Counter(name for op in program.ops for name in op.needs()) + Counter(program.outputs)
    for name, updates in Counter(updated.values()).items():
        if uses[name] > updates or name not in {*program.inputs, *program.weights}:
            reason = "an op updates it, so it must be an input or weight that nothing else reads"
            raise _about_tensor("updated-tensor", reason, name)


def _why_unreadable(name: str, by_products: set[str]) -> tuple[str, str]:
    if name in by_products:
        return "by-product", f"{name!r} is a by-product, which kernels need not fill in"
    return "unknown-tensor", f"{name!r} is no input, weight or result of an earlier op"


def _is_declared(op: OpConfig) -> bool:
    declaration = DECLARATIONS.get(op.type)
    return bool(
        declaration
        and op.inputs.keys() <= declaration.input_slots.keys()
        and op.outputs.keys() <= declaration.output_slots.keys()
    )


def _check_op(op: OpConfig, declaration: Declaration, lenient: bool) -> None:
    check_slots(op.inputs, declaration.input_slots, "input")
    check_slots(op.outputs, declaration.output_slots, "output")
    for name, attribute in declaration.attributes.items():
        if attribute.required and name not in op.attrs:
            raise InvalidProgram("attribute", f"it needs the attribute {name}")
    for name, value in op.attrs.items():
        if name not in declaration.defaults:
            require(
                lenient or name in KERNEL_SWITCHES, "attribute", f"it has no attribute {name!r}"
            )
        elif isinstance(value, list | tuple) != isinstance(declaration.defaults[name], list):
            raise InvalidProgram("attribute", f"{name} cannot be {value!r:.40}")


def _note_writes(
    op: OpConfig, declaration: Declaration, readable: set[str], by_products: set[str]
) -> None:
    for slot, names in op.outputs.items():
        if slot in declaration.aliases and names == op.inputs[declaration.aliases[slot]]:
            continue
        for name in names:
            if name in readable or name in by_products:
                raise InvalidProgram("duplicate-tensor", f"it writes {name!r}, which exists")
            (by_products if "?" in declaration.output_slots[slot] else readable).add(name)


def _infer_run(
    program: ProgramConfig, run: RunConfig, checked: list[bool]
) -> tuple[dict[str, Signature], int]:
    for name in run.inputs.keys() - program.inputs.keys():
        raise _about_tensor("unknown-tensor", "a run names it, but it is no input", name)
    signatures = {}
    size = 0
    for name, tensor in (*program.run_inputs(run).items(), *program.weights.items()):
        try:
            _check_leaf(tensor, program.inputs.get(name))
            signatures[name] = Signature(tensor.shape, tensor.dtype, tensor.lod, tensor, None, name)
            size += _bytes(signatures[name])
        except InvalidProgram as error:
            raise error.about(f"tensor {name!r}") from None
    for index, op in enumerate(program.ops):
        if not checked[index] or not all(name in signatures for name in op.reads()):
            for name in op.writes():
                if name not in program.inputs and name not in program.weights:
                    signatures.pop(name, None)
            continue
        try:
            written = infer_op(op, signatures)
            size += sum(map(_bytes, written.values())) * trips(op)
        except InvalidProgram as error:
            raise _about_op(error, index, op) from None
        signatures.update(written)
    return signatures, size


def _check_leaf(tensor: TensorConfig, declared: TensorConfig | None) -> None:
    if tensor.dynamic:
        require(declared, "dynamic-shape", "a weight cannot have a dynamic dimension")
        raise InvalidProgram(
            "dynamic-shape", "it has a dynamic dimension, so every run must give its shape or data"
        )
    if tensor.data is not None and tensor.data.shape != tensor.shape:
        raise InvalidProgram("tensor-data", f"its data do not have the shape {list(tensor.shape)}")
    if declared and declared is not tensor:
        require(tensor.dtype == declared.dtype, "run-input", "a run changes its data type")
        require(len(tensor.shape) == len(declared.shape), "run-input", "a run changes its rank")
        for fixed, size in zip(declared.shape, tensor.shape, strict=True):
            if fixed != -1:
                require_same(fixed, size, "run-input", "a fixed dimension and its size in a run")
    # Each level of offsets splits the sequences of the next, and the last splits the rows.
    for depth, offsets in enumerate(tensor.lod, start=1):
        ordered = all(before <= after for before, after in pairwise(offsets))
        starts = len(offsets) > 1 and offsets[0] == 0
        require(starts and ordered and tensor.shape, "lod", "LoD offsets must rise from 0")
        end = len(tensor.lod[depth]) - 1 if depth < len(tensor.lod) else tensor.shape[0]
        require_same(offsets[-1], end, "lod", "the last LoD offset and the length that it splits")


def _bytes(tensor: Signature) -> int:
    if tensor.dtype not in ITEM_BYTES:
        raise InvalidProgram("data-type", f"{tensor.dtype} is no data type")
    if tensor.rank > limits.MAX_RANK:
        raise InvalidProgram("size-limit", f"rank {tensor.rank} is over {limits.MAX_RANK}")
    if tensor.shape and min(tensor.shape) < 0:
        raise InvalidProgram("shape", f"the shape {list(tensor.shape)} has a negative dimension")
    # An empty tensor counts as if each 0 were 1: kernels still loop over its other dimensions.
    size = math.prod(filter(None, tensor.shape)) * ITEM_BYTES[tensor.dtype]
    if size > limits.MAX_TENSOR_BYTES:
        raise InvalidProgram(
            "size-limit", f"the shape {list(tensor.shape)} is over {limits.MAX_TENSOR_BYTES} bytes"
        )
    return size
