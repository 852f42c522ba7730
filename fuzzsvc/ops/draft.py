"""A program under construction. Each op is checked as it is added."""

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from typing import Any, TypeVar

import numpy as np

from fuzzsvc.ir.errors import InvalidProgram
from fuzzsvc.ir.program import OpConfig, Precision, ProgramConfig, RunConfig, Tolerance
from fuzzsvc.ir.tensor import TYPE_CODES, Lod, Shape, TensorConfig, is_float
from fuzzsvc.ops import intervals
from fuzzsvc.ops.attributes import coerce
from fuzzsvc.ops.declaration import DECLARATIONS, Interval, Node, Signature, require
from fuzzsvc.ops.draws import LARGE_ELEMENTS
from fuzzsvc.ops.inference import check_slots, declaration_of, infer_node
from fuzzsvc.ops.known import leaf_interval

Result = TypeVar("Result")

MAX_ELEMENTS = 4 * LARGE_ELEMENTS
WHOLE_RANGES = {
    dtype: (np.iinfo(dtype).min, np.iinfo(dtype).max) for dtype in TYPE_CODES if "int" in dtype
}


@dataclass(slots=True, eq=False)
class Value:
    """A tensor of the program under construction."""

    name: str
    shape: Shape
    dtype: str
    lod: Lod
    interval: Interval  # Roughly bounds its values.
    exact: bool  # No op has rounded it, so every right kernel gives the very same values.

    @property
    def rank(self) -> int:
        return len(self.shape)

    @property
    def size(self) -> int:
        return math.prod(self.shape)


Operand = Value | Sequence[Value] | None


class Draft:
    """Whatever breaks a validity rule raises InvalidProgram."""

    def __init__(self) -> None:
        self.precision: Precision = "fp32"
        self.tolerance = Tolerance()
        self.ops: list[OpConfig] = []
        self.values: list[Value] = []
        self.fetched: list[str] = []
        self._inputs: dict[str, TensorConfig] = {}
        self._weights: dict[str, TensorConfig] = {}
        self._signatures: dict[str, Signature] = {}
        self._dynamic: dict[str, Shape] = {}
        self._names = 0

    def make_dynamic(self, value: Value, axes: Sequence[int]) -> None:
        """Declare these dimensions of an input as -1."""
        self._dynamic[value.name] = tuple(
            -1 if axis in axes else size for axis, size in enumerate(value.shape)
        )

    def is_drawn(self, value: Value) -> bool:
        """Whether it is an input or weight of random floats."""
        tensor = self._signatures[value.name].source
        return bool(tensor and tensor.data is None and is_float(value.dtype))

    def add(self, op_type: str, attrs: Mapping[str, Any] | None = None, **slots: Operand) -> Value:
        """Add exactly this op, and return its first result. A slot given None is left out."""
        return self.add_all(op_type, attrs, **slots)[0]

    def add_all(
        self, op_type: str, attrs: Mapping[str, Any] | None = None, **slots: Operand
    ) -> list[Value]:
        declaration = declaration_of(op_type)
        operands = {
            slot: [given] if isinstance(given, Value) else given
            for slot, given in slots.items()
            if given
        }
        inputs = {slot: tuple(each.name for each in given) for slot, given in operands.items()}
        check_slots(inputs, declaration.input_slots, "input")
        typed = {}
        for name, given in (attrs or {}).items():
            if name not in declaration.attributes:
                raise InvalidProgram("attribute", f"{op_type} has no attribute {name!r}")
            typed[name] = coerce(name, given, declaration.attributes[name])
        node = self._node(op_type, inputs, typed)
        inferred = infer_node(node)
        outputs = {}
        for slot in declaration.output_slots:
            if slot in declaration.aliases:
                outputs[slot] = inputs[declaration.aliases[slot]]
            elif slot in inferred:
                outputs[slot] = tuple(self._name("t") for _ in inferred[slot])
            else:
                outputs[slot] = (self._name("spare"),)
        return self._record(OpConfig(op_type, inputs, outputs, typed), node, operands, inferred)

    def shape_of(self, op_type: str, attrs: Mapping[str, Any], **slots: Value) -> Shape:
        """The shape that the op's first result would have."""
        node = self._node(op_type, {slot: [value.name] for slot, value in slots.items()}, attrs)
        return next(iter(infer_node(node).values()))[0].shape

    def fetch(self, *values: Value) -> None:
        """Make these outputs, although ops read them. What no op reads is an output anyway."""
        self.fetched += [value.name for value in values]

    def attempt(self, step: Callable[..., Result], *arguments: Any) -> Result | None:
        """Call `step(*arguments)`; if it breaks a rule, take back all it added and give None."""
        with suppress(InvalidProgram), self.tentatively():
            return step(*arguments)
        return None

    @contextmanager
    def tentatively(self) -> Iterator[None]:
        """Takes back all that was added within, if a rule is broken."""
        lengths = len(self.ops), len(self.values), len(self.fetched)
        precision = self.precision
        try:
            yield
        except InvalidProgram:
            del self.ops[lengths[0] :], self.values[lengths[1] :], self.fetched[lengths[2] :]
            self.precision = precision
            raise

    def unread(self) -> set[str]:
        return {value.name for value in self.values} - self._read()

    def finish(self) -> ProgramConfig:
        """The program, without the inputs and weights that nothing reads."""
        read = self._read()
        results = [each.name for each in self.values if not self._signatures[each.name].source]
        inputs = {name: tensor for name, tensor in self._inputs.items() if name in read}
        fed = {name: inputs[name] for name in self._dynamic if name in inputs}
        for name in fed:
            inputs[name] = replace(fed[name], shape=self._dynamic[name], data=None)
        return ProgramConfig(
            tuple(self.ops),
            inputs,
            {name: tensor for name, tensor in self._weights.items() if name in read},
            tuple(name for name in results if name not in read or name in self.fetched),
            (RunConfig(fed),),
            precision=self.precision,
            tolerance=self.tolerance,
        )

    def load(self, program: ProgramConfig) -> None:
        """Start from a valid program of declared ops, as its first run sees it."""
        self.precision, self.tolerance = program.precision, program.tolerance
        self.fetched = list(program.outputs)
        for name, tensor in program.run_inputs(program.runs[0]).items():
            self._hold(self._inputs, name, tensor)
        for name, tensor in program.weights.items():
            self._hold(self._weights, name, tensor)
        values = {value.name: value for value in self.values}
        for op in program.ops:
            node = self._node(op.type, op.inputs, op.attrs)
            operands = {slot: [values[name] for name in op.inputs[slot]] for slot in op.inputs}
            results = self._record(op, node, operands, infer_node(node))
            values.update((value.name, value) for value in results)
        taken = [*values, *(name for op in program.ops for name in op.writes())]
        endings = (name[len(name.rstrip("0123456789")) :] for name in taken)
        self._names = max((int(ending) for ending in endings if ending), default=0)

    def _read(self) -> set[str]:
        return {name for op in self.ops for name in op.needs()}

    def _name(self, prefix: str) -> str:
        self._names += 1
        return f"{prefix}{self._names}"

    def _node(
        self, op_type: str, inputs: Mapping[str, Sequence[str]], attrs: Mapping[str, Any]
    ) -> Node:
        operands = {slot: [self._signatures[name] for name in inputs[slot]] for slot in inputs}
        return Node(op_type, operands, {**DECLARATIONS[op_type].defaults, **attrs})

    def _hold(self, tensors: dict[str, TensorConfig], name: str, tensor: TensorConfig) -> Value:
        _require_affordable(tensor.shape)
        tensors[name] = tensor
        self._signatures[name] = Signature(
            tensor.shape, tensor.dtype, tensor.lod, tensor, None, name
        )
        value = Value(name, tensor.shape, tensor.dtype, tensor.lod, leaf_interval(tensor), True)
        self.values.append(value)
        return value

    def _record(
        self,
        op: OpConfig,
        node: Node,
        operands: Mapping[str, Sequence[Value]],
        inferred: Mapping[str, Sequence[Signature]],
    ) -> list[Value]:
        declaration = DECLARATIONS[op.type]
        bounds = {
            slot: intervals.hull(each.interval for each in given)
            for slot, given in operands.items()
        }
        interval = intervals.of_result(node, bounds)
        exact = all(each.exact for given in operands.values() for each in given)
        results = []
        for slot, signatures in inferred.items():
            for name, (shape, dtype, lod, *_) in zip(op.outputs[slot], signatures, strict=True):
                _require_affordable(shape)
                if dtype in WHOLE_RANGES:
                    fits = intervals.contains(WHOLE_RANGES[dtype], interval)
                    require(fits, "well-defined", "a whole number may overflow")
                self._signatures[name] = Signature(shape, dtype, lod, None, node, name)
                unrounded = exact and (declaration.exact or not is_float(dtype))
                results.append(Value(name, shape, dtype, lod, interval, unrounded))
        self.ops.append(op)
        self.values += results
        return results


def _require_affordable(shape: Shape) -> None:
    if math.prod(filter(None, shape)) > MAX_ELEMENTS:
        raise InvalidProgram("size-limit", f"generated tensors have up to {MAX_ELEMENTS} elements")
