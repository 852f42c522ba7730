"""Shape rules that several ops share."""

from collections.abc import Sequence
from typing import Any

from fuzzsvc.ir.errors import InvalidProgram
from fuzzsvc.ir.tensor import TYPE_CODES, Shape
from fuzzsvc.ops.declaration import Attribute, Node, Signature, require, require_same

TYPE_NAMES = {code: name for name, code in TYPE_CODES.items() if name != "int16"}
FLAG = Attribute(False, (True,))
LAYOUT = Attribute("NCHW", ("NCHW", "NHWC"), layout=True)


def same_shape(node: Node) -> Shape:
    return node["X"].shape


def type_named(code: int) -> str:
    require(code in TYPE_NAMES, "data-type", f"{code} is not the number of a supported data type")
    return TYPE_NAMES[code]


def axis_within(axis: int, rank: int, name: str = "axis") -> int:
    """Counted from the front. As in Paddle, a tensor of rank 0 takes the axes 0 and -1."""
    span = rank or 1
    if not -span <= axis < span:
        raise InvalidProgram("axis", f"{name} {axis} is outside a tensor of rank {rank}")
    return axis % span


def axis_from_front(axis: int, rank: int, name: str = "axis") -> int:
    """For kernels that rely on Paddle's layers to turn a negative axis into a positive one."""
    if not 0 <= axis < rank:
        raise InvalidProgram("axis", f"{name} must be 0 to {rank - 1}, not {axis}")
    return axis


def axes_within(axes: Sequence[int], rank: int) -> list[int]:
    found = [axis_within(axis, rank) for axis in axes]
    require(len(set(found)) == len(found), "axis", "an axis is named twice")
    return found


def with_size(shape: Shape, axis: int, *sizes: int) -> Shape:
    """The shape with one dimension replaced by none, one or several."""
    return (*shape[:axis], *sizes, *shape[axis + 1 :])


def broadcast(first: Shape, second: Shape, rule: str = "broadcast") -> Shape:
    """NumPy's rule: align the ends."""
    if first == second:
        return first
    rank = max(len(first), len(second))
    first, second = ((1,) * (rank - len(shape)) + shape for shape in (first, second))
    for left, right in zip(first, second, strict=True):
        if left != 1 and right != 1:
            require_same(left, right, rule, "dimensions that must broadcast")
    return tuple(right if left == 1 else left for left, right in zip(first, second, strict=True))


def require_rank(tensor: Signature, rank: int, what: str) -> None:
    if tensor.rank != rank:
        raise InvalidProgram("rank", f"{what} must have rank {rank}, not {tensor.rank}")


def require_shape(shape: Shape, wanted: Shape, rule: str, what: str) -> None:
    if shape == wanted:
        return
    require(len(shape) == len(wanted), rule, f"{what} must have rank {len(wanted)}")
    for size, other in zip(shape, wanted, strict=True):
        require_same(size, other, rule, f"a dimension of {what} and the size that it must have")


def require_one_type(node: Node, *slots: str) -> None:
    types = {each.dtype for slot in slots if slot in node for each in node.operands[slot]}
    if len(types) > 1:
        raise InvalidProgram("data-type", f"its operands mix {' and '.join(sorted(types))}")


def require_filled(tensor: Signature, what: str) -> None:
    if 0 in tensor.shape:
        raise InvalidProgram("empty-tensor", f"the result is undefined when {what} is empty")


def numbers(node: Node, name: str, *lengths: int, least: int = 1) -> Any:
    """A list attribute, which must have one of these lengths."""
    values = node.attrs[name]
    if len(values) not in lengths or (values and min(values) < least):
        wanted = " or ".join(map(str, lengths))
        raise InvalidProgram("attribute", f"{name} must be {wanted} numbers of at least {least}")
    return values


def channels_last(node: Node) -> bool:
    layout: str = node.attrs.get("data_format") or node.attrs["data_layout"]
    return layout.endswith("C")


def split_image(shape: Shape, last: bool) -> tuple[int, int, Shape]:
    """The batch size, the channels and the spatial sizes."""
    return (shape[0], shape[-1], shape[1:-1]) if last else (shape[0], shape[1], shape[2:])


def join_image(batch: int, channels: int, spatial: Sequence[int], last: bool) -> Shape:
    return (batch, *spatial, channels) if last else (batch, channels, *spatial)


def spatial_axes(node: Node) -> range:
    return range(1, node["X"].rank - 1) if channels_last(node) else range(2, node["X"].rank)


def public_layout(node: Node, rank: int) -> str | None:
    """`data_format` as public calls spell it for this rank; None for their default."""
    return f"N{'DHW'[5 - rank :]}C" if channels_last(node) else None
