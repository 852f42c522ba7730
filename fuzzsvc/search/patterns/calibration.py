"""Quantises a model as it is built, with scales that no input within its range can exceed.

The plain CPU run clips at each scale and int8 kernels may not, so a value beyond its scale would
be a difference but no fault. The same bounds give the most that rounding to eight bits can do,
which becomes the program's tolerance.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from fuzzsvc.ir.program import Tolerance
from fuzzsvc.ir.tensor import Array, Shape
from fuzzsvc.ops.builder import Builder, Value
from fuzzsvc.ops.catalog.quantization import LEVELS

# Passes may round a tensor with a neighbour's coarser scale, such as that of a concat after it.
MARGIN = 1.5
# Below 1, or a lone weight would be ±1: passes take whole numbers to be quantised already.
GAIN = 0.95


@dataclass(frozen=True, slots=True)
class Bounded:
    value: Value
    bound: float  # On its magnitude.
    error: float = 0.0  # On the difference between the two sides.

    def through(self, value: Value) -> "Bounded":
        """The result of an op that increases neither magnitudes nor differences."""
        return replace(self, value=value)


class Calibration:
    def __init__(self, builder: Builder) -> None:
        self.builder = builder
        builder.precision = "int8"
        # Current tools write quantize_linear; older ones leave the fake_ ops of training.
        self.linear = builder.chance(0.5)

    def input(self, shape: Sequence[int], resizable: bool = True) -> Bounded:
        """Later runs may give it another shape, unless a bound depends on this one."""
        bound = self.builder.pick((1.0, 1.0, 2.0))
        data = None if resizable else self._uniform(shape) * bound
        return self.observe(
            Bounded(self.builder.input(shape, range=(-bound, bound), data=data), bound)
        )

    def observe(self, tensor: Bounded) -> Bounded:
        """Record a scale for the tensor, and round it to that scale's steps."""
        builder = self.builder
        scale = float(np.ceil(16 * tensor.bound * builder.pick((1.0, 1.25)))) / 16
        if self.linear:
            slots = self._scales([scale])
            whole = builder.add("quantize_linear", {"quant_axis": -1}, X=tensor.value, **slots)
            value = builder.add("dequantize_linear", {"quant_axis": -1}, X=whole, **slots)
        else:
            value = builder.add(
                "fake_quantize_dequantize_moving_average_abs_max",
                {"is_test": True},
                X=tensor.value,
                InScale=builder.weight(data=[scale]),
            )
        step = scale / LEVELS
        return self.allow(Bounded(value, tensor.bound + step / 2, tensor.error + step))

    def allow(self, tensor: Bounded) -> Bounded:
        allowed = max(self.builder.tolerance.absolute, round(MARGIN * tensor.error, 4))
        self.builder.tolerance = Tolerance(allowed)
        return tensor

    def weight(self, shape: Shape, axis: int) -> Value:
        """Its magnitudes add up to at most 1 for each output channel, which lie along `axis`.

        It is already on the steps of its scales, so that quantising it again changes nothing.
        """
        builder = self.builder
        others = tuple(each for each in range(len(shape)) if each != axis)
        # With a few large weights among small ones, results come near their bound.
        drawn = self._uniform(shape) ** 7
        whole = np.round(LEVELS * drawn / abs(drawn).max(others, keepdims=True))
        scales = GAIN * LEVELS / abs(whole).sum(others, keepdims=True)
        by_channel = builder.chance(0.7)
        if not by_channel:
            scales = scales.min(keepdims=True)
        if self.linear and builder.chance(0.4):
            return builder.add(
                "dequantize_linear",
                {"quant_axis": axis if by_channel else -1},
                X=builder.weight(dtype="int8", data=whole),
                **self._scales(scales.ravel().tolist()),
            )
        weight = builder.weight(data=whole * scales / LEVELS)
        if self.linear or builder.chance(0.3):
            return weight
        if by_channel:
            op_type = "fake_channel_wise_quantize_dequantize_abs_max"
            return builder.add(op_type, {"quant_axis": axis}, X=weight)
        return builder.add("fake_quantize_dequantize_abs_max", X=weight)

    def _uniform(self, shape: Sequence[int]) -> Array:
        return np.random.default_rng(self.builder.integer(0, 2**24)).uniform(-1, 1, shape)

    def _scales(self, scales: list[float]) -> dict[str, Value]:
        zeros = self.builder.weight(dtype="int32", data=[0] * len(scales))
        return {"Scale": self.builder.weight(data=scales), "ZeroPoint": zeros}
