"""The geometry of a window that slides over an image, for convolutions and pools."""

import itertools
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from fuzzsvc.ops.declaration import Attribute, Node, Traits, require
from fuzzsvc.ops.draws import Draws
from fuzzsvc.ops.shapes import LAYOUT, numbers

MAX_STEP = 2**12  # Of strides, dilations and paddings; kernels multiply them in 32 bits.


class Sweep(NamedTuple):
    """How the window moves along one axis."""

    size: int
    kernel: int
    stride: int
    dilation: int
    before: int
    after: int

    @property
    def extent(self) -> int:
        return self.dilation * (self.kernel - 1) + 1

    @property
    def slack(self) -> int:
        """How far the window can move."""
        return self.size + self.before + self.after - self.extent


def window_attributes(dimensions: int) -> dict[str, Attribute]:
    volume = Attribute("NCDHW", ("NCDHW", "NDHWC"), layout=True)
    return {
        "strides": Attribute([1] * dimensions, ([2] * dimensions,)),
        "paddings": Attribute([0] * dimensions, ([1] * dimensions,)),
        "padding_algorithm": Attribute("EXPLICIT", ("SAME", "VALID")),
        "data_format": LAYOUT if dimensions == 2 else volume,
    }


def sweeps(node: Node, sizes: Sequence[int], kernel: Sequence[int]) -> list[Sweep]:
    count = len(sizes)
    strides = numbers(node, "strides", count)
    paddings = numbers(node, "paddings", count, 2 * count, least=0)
    dilations = numbers(node, "dilations", count) if "dilations" in node.attrs else [1] * count
    largest = max(*strides, *paddings, *dilations)
    require(largest <= MAX_STEP, "size-limit", "a stride, dilation or padding is over 4096")
    require(min(kernel) > 0, "window", "the kernel is empty")
    algorithm = node.attrs.get("padding_algorithm", "EXPLICIT")
    found = []
    for axis, (size, length, stride) in enumerate(zip(sizes, kernel, strides, strict=True)):
        if algorithm == "SAME":  # Paddle then ignores the dilation.
            total = max((-(-size // stride) - 1) * stride + length - size, 0)
            found.append(Sweep(size, length, stride, 1, total // 2, total - total // 2))
        elif algorithm == "VALID":
            found.append(Sweep(size, length, stride, dilations[axis], 0, 0))
        elif len(paddings) == count:
            found.append(Sweep(size, length, stride, dilations[axis], *[paddings[axis]] * 2))
        else:
            ends = paddings[2 * axis : 2 * axis + 2]
            found.append(Sweep(size, length, stride, dilations[axis], *ends))
    return found


def taps(
    axes: Sequence[Sweep], counts: Sequence[int]
) -> Iterator[tuple[tuple[Any, ...], tuple[Any, ...]]]:
    """For each element of the kernel: its index, and the slices of the padded image it meets."""
    for offsets in itertools.product(*(range(axis.kernel) for axis in axes)):
        starts = [offset * axis.dilation for offset, axis in zip(offsets, axes, strict=True)]
        places = [
            slice(start, start + count * axis.stride, axis.stride)
            for start, count, axis in zip(starts, counts, axes, strict=True)
        ]
        yield (..., *offsets), (..., *places)


def window_traits(axes: Sequence[Sweep]) -> Traits:
    return {
        "the kernel size": max(axis.kernel for axis in axes),
        "the padding is uneven": any(axis.before != axis.after for axis in axes),
        "the padding is as wide as the kernel": any(
            max(axis.before, axis.after) >= axis.extent for axis in axes
        ),
        "the kernel is larger than the image": any(axis.extent > axis.size for axis in axes),
        "the stride is larger than the kernel": any(axis.stride > axis.extent for axis in axes),
    }


def public_window(node: Node) -> dict[str, Any]:
    """`stride` and `padding` for a public call, and the `paddings` that it makes of them."""
    strides, paddings = list(node.attrs["strides"]), list(node.attrs["paddings"])
    algorithm = node.attrs["padding_algorithm"]
    if algorithm != "EXPLICIT":
        paddings = [0] * len(strides)
    elif len(paddings) > len(strides) and paddings[::2] == paddings[1::2]:
        paddings = paddings[::2]
    stride, padding = (each[0] if len(set(each)) == 1 else each for each in (strides, paddings))
    padding = padding if algorithm == "EXPLICIT" else algorithm
    return {"stride": stride, "padding": padding, "paddings": paddings}


def draw_window(draws: Draws, count: int, most_padding: int = 2) -> dict[str, Any]:
    """Strides and paddings, in each form that Paddle takes."""
    attrs: dict[str, Any] = {}
    if draws.chance(0.35):
        attrs["strides"] = [draws.integer(1, 3) for _ in range(count)]
    if draws.chance(0.4):
        length = 2 * count if draws.unusual(0.3) else count
        attrs["paddings"] = [draws.integer(0, most_padding) for _ in range(length)]
    if draws.unusual():
        attrs["padding_algorithm"] = draws.pick(("SAME", "VALID"))
    return attrs


def draw_layout(draws: Draws, rank: int, name: str = "data_format") -> dict[str, Any]:
    """Empty for the usual layout, channels first."""
    return {name: "NDHWC" if rank == 5 else "NHWC"} if draws.unusual(0.12) else {}
