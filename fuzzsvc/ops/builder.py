"""Draws a valid program op by op. Targets are functions over a Builder."""

import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cache
from random import Random
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from fuzzsvc.ir.errors import InvalidProgram
from fuzzsvc.ir.program import ProgramConfig
from fuzzsvc.ir.tensor import DEFAULT_RANGE, TYPE_CODES, Lod, TensorConfig, is_float
from fuzzsvc.ops import intervals
from fuzzsvc.ops.declaration import DECLARATIONS, Interval, require
from fuzzsvc.ops.draft import Draft, Operand, Value
from fuzzsvc.ops.draws import Draws
from fuzzsvc.ops.forms import form_of
from fuzzsvc.ops.inference import declaration_of
from fuzzsvc.ops.known import leaf_interval

__all__ = ["Builder", "Operand", "Step", "Value"]

# Beyond these, thresholds such as relu6's and softplus's never come into play.
WIDE_RANGES = ((-8.0, 8.0), (-30.0, 30.0), (-100.0, 100.0))
LEGACY_SHARE = 0.25
REDRAWS = 6  # Some values leave an op no Paddle 3 form, whatever else is drawn.

Step = Callable[["Builder", Value | None], Value]


class Builder(Draws, Draft):
    """A draw that breaks a validity rule raises InvalidProgram, and counts as pruned."""

    def __init__(self, random: Random, patterns: Sequence[Step] = ()) -> None:
        Draws.__init__(self, random)
        Draft.__init__(self)
        self.patterns = patterns  # The targets that can serve as steps of a larger graph.
        # Whether it may draw what only a legacy model can hold. It is chosen for the whole program,
        # since one such op is enough to keep a program from Paddle 3's users.
        self.legacy = self.chance(LEGACY_SHARE)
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

    def grow(self, op_type: str, value: Value | None = None) -> Value:
        """Add the op on top of the value, or of a new input, and draw all else that it needs."""
        for _ in range(0 if self.legacy or not declaration_of(op_type).forms else REDRAWS):
            appetite = self.appetite
            try:
                with self.tentatively():
                    return self.natively(self._grow, op_type, value)
            except InvalidProgram as error:
                if error.rule != "paddle-3":
                    raise
                self.appetite = appetite
        return self._grow(op_type, value)

    def choices(self, op_types: Sequence[str]) -> Sequence[str]:
        """Those of these ops that Paddle 3 has; or all, in a legacy program or if it has none."""
        return op_types if self.legacy else _with_forms(tuple(op_types)) or op_types

    def natively(self, step: Callable[..., Value], *arguments: Any) -> Value:
        """Call `step`. Unless the program is legacy, each op that it adds must have a form."""
        first = len(self.ops)
        result = step(*arguments)
        nodes = (self._node(op.type, op.inputs, op.attrs) for op in self.ops[first:])
        require(self.legacy or all(map(form_of, nodes)), "paddle-3", "no public call makes it")
        return result

    def _grow(self, op_type: str, value: Value | None) -> Value:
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

    @classmethod
    def resume(cls, program: ProgramConfig, random: Random) -> "Builder":
        """A builder that holds a valid program of declared ops, as its first run sees it."""
        builder = cls(random)
        builder.load(program)
        return builder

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
        return self._hold(tensors, self._name(prefix), tensor)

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


@cache
def _with_forms(op_types: tuple[str, ...]) -> tuple[str, ...]:
    return tuple(name for name in op_types if declaration_of(name).forms)
