"""Builds a valid program op by op. Targets are functions over a Builder."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from random import Random
from typing import Any, TypeVar

import numpy as np
from numpy.typing import ArrayLike

from fuzzsvc.ir.errors import InvalidProgram
from fuzzsvc.ir.program import OpConfig, Precision, ProgramConfig, RunConfig, Tolerance
from fuzzsvc.ir.tensor import DEFAULT_RANGE, TYPE_CODES, Lod, Shape, TensorConfig, is_float
from fuzzsvc.ops import intervals
from fuzzsvc.ops.attributes import coerce
from fuzzsvc.ops.declaration import DECLARATIONS, Interval, Node, Signature, require
from fuzzsvc.ops.draws import LARGE_ELEMENTS, Draws
from fuzzsvc.ops.inference import check_slots, declaration_of, infer_node, lacks_yardstick
from fuzzsvc.ops.known import leaf_interval

Result = TypeVar("Result")

MAX_ELEMENTS = 4 * LARGE_ELEMENTS
# Beyond these, thresholds such as relu6's and softplus's never come into play.
WIDE_RANGES = ((-8.0, 8.0), (-30.0, 30.0), (-100.0, 100.0))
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
Step = Callable[["Builder", Value | None], Value]


class Builder(Draws):
    """Whatever breaks a validity rule raises InvalidProgram, and the draw counts as pruned."""

    def __init__(self, random: Random, patterns: Sequence[Step] = ()) -> None:
        super().__init__(random)
        self.patterns = patterns  # The targets that can serve as steps of a larger graph.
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
        self._seed = random.randrange(2**24)

    def input(
        self,
        shape: Sequence[int] | None = None,
        dtype: str = "float32",
        range: Interval | None = None,
        data: ArrayLike | None = None,
        lod: Lod = (),
    ) -> Value:
        """A tensor that is fed. Without data or a range it is signed, and now and then large."""
        if range is None and data is None and is_float(dtype) and self.unusual(0.12):
            range = self.pick(WIDE_RANGES)
        return self._leaf(self._inputs, "x", shape, dtype, range, data, lod)

    def weight(
        self,
        shape: Sequence[int] | None = None,
        dtype: str = "float32",
        range: Interval | None = None,
        data: ArrayLike | None = None,
    ) -> Value:
        return self._leaf(self._weights, "w", shape, dtype, range, data, ())

    def operand(
        self,
        shape: Sequence[int] | None = None,
        dtype: str = "float32",
        range: Interval | None = None,
        data: ArrayLike | None = None,
    ) -> Value:
        """What a model would hold as a weight; now and then it is fed instead."""
        return (self.input if self.unusual(0.12) else self.weight)(shape, dtype, range, data)

    def partner(self, shape: Sequence[int], dtype: str = "float32") -> Value:
        """A second operand: an input, a weight, or a tensor that the program already has."""
        alike = [each for each in self.values if each.shape == tuple(shape) and each.dtype == dtype]
        if alike and self.chance(0.6 if len(alike) > 1 else 0.08):
            return self.pick(alike)
        return (self.weight if self.chance(0.4) else self.input)(shape, dtype)

    def sizes(self, numbers: Sequence[int]) -> Value:
        """Numbers in one tensor, for slots such as Shape and OutSize."""
        return (self.input if self.chance() else self.weight)(dtype="int32", data=numbers)

    def size_list(self, numbers: Sequence[int]) -> list[Value]:
        """Numbers in a tensor each, for slots such as ShapeTensor and SizeTensor."""
        return [self.sizes([number]) for number in numbers]

    def make_dynamic(self, value: Value, axes: Sequence[int]) -> None:
        """Declare these dimensions of an input as -1."""
        self._dynamic[value.name] = tuple(
            -1 if axis in axes else size for axis, size in enumerate(value.shape)
        )

    def is_drawn(self, value: Value) -> bool:
        """Whether it is an input or weight of random floats."""
        tensor = self._signatures[value.name].source
        return bool(tensor and tensor.data is None and is_float(value.dtype))

    def start(
        self,
        value: Value | None,
        rank: int | tuple[int, int] = (0, 6),
        dtypes: Sequence[str] = ("float32",),
    ) -> Value:
        """A new input, or else the value, cast and reshaped if its type and rank do not fit."""
        least, most = (rank, rank) if isinstance(rank, int) else rank
        usual = "float32" if "float32" in dtypes else dtypes[0]
        if value is None:
            dtype = self.pick(dtypes) if len(dtypes) > 1 and self.unusual(0.08) else usual
            return self.input(self.shape(self.rank(least, min(most, 6))), dtype)
        if value.dtype not in dtypes:
            value = self.cast(value, usual)
        if not least <= value.rank <= most:
            require(value.size, "rank", "an empty tensor cannot be given another rank")
            shape = self.factors(value.size, least if value.rank < least else most)
            value = self.add("reshape2", {"shape": shape}, X=value)
        return value

    def cast(self, value: Value, dtype: str) -> Value:
        if not is_float(dtype):
            require(value.exact, "well-defined", "a rounded value is cast to whole numbers")
            # C++ leaves a conversion out of range undefined.
            value = self.within(value, (0 if dtype == "uint8" else -127, 127))
        codes = {"in_dtype": TYPE_CODES[value.dtype], "out_dtype": TYPE_CODES[dtype]}
        return self.add("cast", codes, X=value)

    def within(self, value: Value, domain: Interval) -> Value:
        """The value, brought into the domain if it may leave it."""
        if intervals.contains(domain, value.interval):
            return value
        low, high = domain
        if value.name in self.unread() and self._narrow(value, domain):
            return value
        if is_float(value.dtype) and (low >= 0 or high <= 1):
            # Clipping would leave much of the tensor constant.
            low, high = max(low, min(high - 4, -2)), min(high, max(low + 4, 2))
            squashed = self.add("sigmoid", X=value)
            scale = {"scale": round(0.9 * (high - low), 3), "bias": round(low + 0.01, 3)}
            return self.add("scale", scale, X=squashed)
        if not is_float(value.dtype):
            low, high = math.ceil(low), math.floor(high)
        return self.add("clip", {"min": low, "max": high}, X=value)

    def attributes(self, op_type: str, *names: str) -> dict[str, Any]:
        """Draw the named attributes, or all that have choices. Most keep their defaults."""
        declared = DECLARATIONS[op_type].attributes
        return {
            name: self.pick(declared[name].choices)
            for name in names or declared
            if declared[name].choices and (declared[name].required or self.chance(0.4))
        }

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

    def grow(self, op_type: str, value: Value | None = None) -> Value:
        """Add the op on top of the value, or of a new input, and draw all else that it needs."""
        declaration = declaration_of(op_type)
        if declaration.discontinuous and value:
            require(value.exact, "well-defined", "rounding could change its result by a step")
        least, most = declaration.ranks
        value = self.start(value, (least, min(most, 6)), declaration.dtypes)
        slot = next(iter(declaration.input_slots), "")
        if slot in declaration.domain:
            value = self.within(value, declaration.domain[slot])
        if declaration.grow:
            return declaration.grow(self, op_type, value)
        return self.add(op_type, self.attributes(op_type), **{slot: value})

    def fetch(self, *values: Value) -> None:
        """Make these outputs, although ops read them. What no op reads is an output anyway."""
        self.fetched += [value.name for value in values]

    def attempt(self, step: Callable[..., Result], *arguments: Any) -> Result | None:
        """Call `step(*arguments)`; if it breaks a rule, take back all it added and give None."""
        lengths = len(self.ops), len(self.values), len(self.fetched)
        precision = self.precision
        try:
            return step(*arguments)
        except InvalidProgram:
            del self.ops[lengths[0] :], self.values[lengths[1] :], self.fetched[lengths[2] :]
            self.precision = precision
            return None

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

    @classmethod
    def resume(cls, program: ProgramConfig, random: Random) -> "Builder":
        """A builder that holds a valid program of declared ops, as its first run sees it."""
        builder = cls(random)
        builder.precision, builder.tolerance = program.precision, program.tolerance
        builder.fetched = list(program.outputs)
        for name, tensor in program.run_inputs(program.runs[0]).items():
            builder._hold(builder._inputs, name, tensor)
        for name, tensor in program.weights.items():
            builder._hold(builder._weights, name, tensor)
        values = {value.name: value for value in builder.values}
        for op in program.ops:
            node = builder._node(op.type, op.inputs, op.attrs)
            operands = {slot: [values[name] for name in op.inputs[slot]] for slot in op.inputs}
            results = builder._record(op, node, operands, infer_node(node))
            values.update((value.name, value) for value in results)
        taken = [*values, *(name for op in program.ops for name in op.writes())]
        endings = (name[len(name.rstrip("0123456789")) :] for name in taken)
        builder._names = max((int(ending) for ending in endings if ending), default=0)
        return builder

    def _read(self) -> set[str]:
        return {name for op in self.ops for names in op.inputs.values() for name in names}

    def _name(self, prefix: str) -> str:
        self._names += 1
        return f"{prefix}{self._names}"

    def _node(
        self, op_type: str, inputs: Mapping[str, Sequence[str]], attrs: Mapping[str, Any]
    ) -> Node:
        operands = {slot: [self._signatures[name] for name in inputs[slot]] for slot in inputs}
        return Node(op_type, operands, {**DECLARATIONS[op_type].defaults, **attrs})

    def _leaf(
        self,
        tensors: dict[str, TensorConfig],
        prefix: str,
        shape: Sequence[int] | None,
        dtype: str,
        range: Interval | None,
        data: ArrayLike | None,
        lod: Lod,
    ) -> Value:
        if data is not None:
            values = np.array(data, dtype)
            tensor = TensorConfig.of(values if shape is None else values.reshape(shape), lod)
        else:
            shape = self.shape() if shape is None else tuple(shape)
            range = range or (DEFAULT_RANGE if is_float(dtype) else (-9.0, 9.0))
            tensor = TensorConfig(shape, dtype, None, range, self._seed, lod)
        _require_affordable(tensor.shape)
        return self._hold(tensors, self._name(prefix), tensor)

    def _hold(self, tensors: dict[str, TensorConfig], name: str, tensor: TensorConfig) -> Value:
        tensors[name] = tensor
        self._signatures[name] = Signature(
            tensor.shape, tensor.dtype, tensor.lod, tensor, None, name
        )
        value = Value(name, tensor.shape, tensor.dtype, tensor.lod, leaf_interval(tensor), True)
        self.values.append(value)
        return value

    def _narrow(self, value: Value, domain: Interval) -> bool:
        """Draw an input or weight from within the domain instead, if it is drawn at all."""
        tensor = self._signatures[value.name].source
        if not tensor or tensor.data is not None:
            return False
        width = max(value.interval[1] - value.interval[0], 2)
        low = max(domain[0], min(value.interval[0], domain[1] - width))
        tensor = replace(tensor, range=(low, min(domain[1], low + width)))
        (self._inputs if value.name in self._inputs else self._weights)[value.name] = tensor
        self._signatures[value.name] = self._signatures[value.name]._replace(source=tensor)
        value.interval = leaf_interval(tensor)
        return True

    def _record(
        self,
        op: OpConfig,
        node: Node,
        operands: Mapping[str, Sequence[Value]],
        inferred: Mapping[str, Sequence[Signature]],
    ) -> list[Value]:
        declaration = DECLARATIONS[op.type]
        require(
            not lacks_yardstick(node), "well-defined", "the plain kernel cannot judge this form"
        )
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
