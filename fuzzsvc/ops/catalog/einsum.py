"""Sums of products, written in Einstein's notation."""

import math
import re
import string
from typing import Any

import numpy as np

from fuzzsvc.ir.tensor import Shape
from fuzzsvc.ops.builder import Builder, Value
from fuzzsvc.ops.declaration import (
    Attribute,
    Interval,
    Node,
    Signature,
    declare,
    require,
)
from fuzzsvc.ops.dynamic import agreed
from fuzzsvc.ops.forms import form
from fuzzsvc.ops.intervals import Bounds, around_zero, magnitude
from fuzzsvc.ops.shapes import broadcast, require_one_type, require_rank

# As the public call leaves it: one or two operands, an explicit result, and no ellipsis.
EQUATION = re.compile(r"[a-z]{1,9}(,[a-z]{1,9})?->[a-z]{0,9}")


def label_sizes(node: Node) -> tuple[dict[str, int], str]:
    """The size of each label, and the labels of the result."""
    require_one_type(node, "Operands")
    left, result = node.attrs["equation"].split("->")
    terms, operands = left.split(","), node.operands["Operands"]
    require(len(terms) == len(operands), "slots", f"its equation takes {len(terms)} operands")
    sizes: dict[str, int] = {}
    for term, operand in zip(terms, operands, strict=True):
        require_rank(operand, len(term), f"the operand {term}")
        for label, size in zip(term, operand.shape, strict=True):
            pair = (sizes.get(label, size),), (size,)
            require(
                term.count(label) == 1 or pair[0] == pair[1], "same-shape", "a diagonal is uneven"
            )
            (sizes[label],) = agreed(broadcast(*pair), *pair)
    known = len(set(result)) == len(result) and set(result) <= sizes.keys()
    require(known, "attribute", "each label of the result must be an operand's, and stand once")
    return sizes, result


def infer(node: Node) -> Shape:
    sizes, result = label_sizes(node)
    return tuple(sizes[label] for label in result)


def grow(builder: Builder, op_type: str, x: Value) -> Value:
    labels = string.ascii_lowercase[: x.rank]
    shared = builder.some(labels, builder.integer(1, min(x.rank, 3)))
    other = "".join(builder.some([*shared, "n"], len(shared) + 1))
    kept = [label for label in labels if label != shared[0]] + ["n"]
    result = "".join(builder.some(kept, len(kept)) if builder.chance(0.3) else kept)
    sizes = dict(zip(labels, x.shape, strict=True)) | {"n": builder.dimension()}
    y = builder.partner([sizes[label] for label in other], x.dtype)
    return builder.add(op_type, {"equation": f"{labels},{other}->{result}"}, Operands=[x, y])


def interval(node: Node, bounds: Bounds) -> Interval:
    sizes, result = label_sizes(node)
    terms = math.prod(size for label, size in sizes.items() if label not in result)
    return around_zero(terms * magnitude(bounds["Operands"]) ** len(node.operands["Operands"]))


def by_products(node: Node, shape: Shape) -> Any:
    operands = node.operands["Operands"]
    return [[Signature(())] * len(operands), list(operands)]


declare(
    "einsum",
    inputs="Operands*",
    outputs="Out InnerCache*? XShape*?",
    infer=infer,
    attributes={"equation": Attribute("a->a", ("a->a",), required=True, pattern=EQUATION)},
    ranks=(1, 6),
    grow=grow,
    reference=lambda operands, node: np.einsum(node.attrs["equation"], *operands["Operands"]),
    interval=interval,
)
form(
    "einsum",
    "paddle.einsum(equation, *Operands)",
    "einsum(Operands) equation",
    by_products=by_products,
)
