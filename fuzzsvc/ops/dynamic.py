"""Sizes that a saved model gives as -1."""

from collections.abc import Callable, Container, Iterable, Sequence

from fuzzsvc.ir.tensor import Shape
from fuzzsvc.ops.declaration import Node, Signature


def _spreading(operator: Callable[..., int]) -> Callable[..., int]:
    def apply(*numbers: int) -> int:
        result = operator(*numbers)
        return result if result is NotImplemented else Dynamic(result)

    return apply


class Dynamic(int):
    """The size in one run, of a dimension that the model leaves open.

    What is computed from it is Dynamic too, so an op's one shape rule also tells which dimensions
    of its result are open.
    """

    __add__ = __radd__ = _spreading(int.__add__)
    __mul__ = __rmul__ = _spreading(int.__mul__)
    __sub__ = _spreading(int.__sub__)
    __rsub__ = _spreading(int.__rsub__)
    __floordiv__ = _spreading(int.__floordiv__)
    __rfloordiv__ = _spreading(int.__rfloordiv__)
    __neg__ = _spreading(int.__neg__)


def is_dynamic(*sizes: int) -> bool:
    return Dynamic in map(type, sizes)


def as_saved(shape: Iterable[int]) -> list[int]:
    return [-1 if type(size) is Dynamic else size for size in shape]


def opened(shape: Shape, axes: Container[int] | None = None) -> Shape:
    """With these axes dynamic, or all."""
    return tuple(
        Dynamic(size) if axes is None or axis in axes else size for axis, size in enumerate(shape)
    )


def settled(sizes: Sequence[int]) -> int:
    """Of sizes that must be equal, one that is fixed if there is one."""
    return min(sizes, key=is_dynamic)


def agreed(shape: Shape, *operands: Shape) -> Shape:
    """A broadcast shape. A dimension is open if an operand's is, and no other settles it."""
    sizes = []
    for axis, size in enumerate(shape, start=-len(shape)):
        met = [operand[axis] for operand in operands if len(operand) >= -axis]
        fixed = any(each != 1 and not is_dynamic(each) for each in met)
        sizes.append(Dynamic(size) if is_dynamic(*met) and not fixed else int(size))
    return tuple(sizes)


def sized_by(slot: str) -> Callable[[Node, Shape], Shape]:
    """For an op whose result has the shape that this slot holds, if it is given."""

    def saved_shape(node: Node, shape: Shape) -> Shape:
        if slot not in node:
            return shape
        return tuple(
            size if constant else Dynamic(size)
            for size, constant in zip(shape, _constants(node[slot]), strict=True)
        )

    return saved_shape


def is_constant(tensor: Signature) -> bool:
    node = tensor.producer
    return bool(node and node.type == "fill_constant" and not node.operands)


def _constants(sizes: Signature) -> list[bool]:
    """Which of these numbers Paddle's export knows. It sees through joins, and no further."""
    node, count = sizes.producer, sizes.shape[0] if sizes.shape else 1
    if node and node.type in ("stack", "concat"):
        return [known for part in node.operands["X"] for known in _constants(part)]
    if node and node.type == "shape64":
        return [not is_dynamic(size) for size in node["input"].shape]
    return [is_constant(sizes)] * count
