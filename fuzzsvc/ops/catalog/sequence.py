"""Ops on LoD tensors: rows of several sequences, with the offsets at which each starts."""

from collections.abc import Callable
from itertools import accumulate
from typing import TYPE_CHECKING, Any

import numpy as np

from fuzzsvc.ir.tensor import Array, Shape
from fuzzsvc.ops.declaration import (
    INDICES,
    Attribute,
    Node,
    Operands,
    Signature,
    declare,
    require,
    require_same,
)
from fuzzsvc.ops.shapes import require_filled, require_one_type, require_rank
from fuzzsvc.ops.windows import MAX_STEP

if TYPE_CHECKING:
    from fuzzsvc.ops.builder import Builder, Value


def sequence_count(tensor: Signature) -> int:
    require(len(tensor.lod) == 1, "lod", "its input needs one level of LoD offsets")
    return len(tensor.lod[0]) - 1


def sequences(
    builder: "Builder",
    value: "Value | None" = None,
    count: int = 0,
    width: int = 0,
    least: float = -1.0,
) -> "Value":
    """The value if it holds sequences of vectors, or else a new input that does."""
    if value and value.rank == 2 and len(value.lod) == 1 and value.dtype == "float32":
        return value
    lengths = [builder.integer(1, 5) for _ in range(count or builder.integer(1, 4))]
    shape = (sum(lengths), width or builder.dimension())
    return builder.input(shape, range=(least, 1.0), lod=((0, *accumulate(lengths)),))


def _each_sequence(operands: Operands, node: Node) -> list[Array]:
    return np.split(operands["X"][0], node["X"].lod[0][1:-1])


def _infer_convolution(node: Node) -> Shape:
    sequence_count(node["X"])
    require_one_type(node, "X", "Filter")
    require_rank(node["Filter"], 2, "Filter")
    (rows, width), (taps, channels) = node["X"].shape, node["Filter"].shape
    length, start = node.attrs["contextLength"], node.attrs["contextStart"]
    require_same(taps, length * width, "channels", "Filter's rows and the context's elements")
    fits = length > 0 and max(length, abs(start)) <= MAX_STEP
    require(fits, "attribute", f"the context must hold a row, and lie within {MAX_STEP}")
    return rows, channels


def _grow_convolution(builder: "Builder", op_type: str, value: "Value") -> "Value":
    value = sequences(builder, value)
    length = builder.integer(1, 4)
    context = {"contextLength": length, "contextStart": -builder.integer(0, length - 1)}
    taps = builder.operand((length * value.shape[1], builder.dimension()))
    return builder.add(op_type, context, X=value, Filter=taps)


def _convolve(operands: Operands, node: Node) -> Any:
    length, start = node.attrs["contextLength"], node.attrs["contextStart"]
    contexts = []
    for rows in _each_sequence(operands, node):
        places = np.arange(len(rows))[:, None] + np.arange(start, start + length)
        inside = (places >= 0) & (places < len(rows))
        context = np.where(inside[..., None], rows.take(places, 0, mode="clip"), 0)
        contexts.append(context.reshape(len(rows), length * rows.shape[1]))
    return np.concatenate(contexts) @ operands["Filter"][0]


declare(
    "sequence_conv",
    inputs="X Filter",
    outputs="Out",
    attributes={
        "contextLength": Attribute(1, required=True),
        "contextStart": Attribute(0),
        "contextStride": Attribute(1, fixed=True),
        "paddingTrainable": Attribute(False, fixed=True),
    },
    ranks=(2, 2),
    infer=_infer_convolution,
    grow=_grow_convolution,
    reference=_convolve,
)

POOLS: dict[str, Callable[[Array], Any]] = {
    "AVERAGE": lambda rows: rows.mean(0),
    "SUM": lambda rows: rows.sum(0),
    "SQRT": lambda rows: rows.sum(0) / len(rows) ** 0.5,
    "MAX": lambda rows: rows.max(0),
    "FIRST": lambda rows: rows[0],
    "LAST": lambda rows: rows[-1],
}


def _pool(operands: Operands, node: Node) -> Any:
    pool, empty = (
        POOLS[node.attrs["pooltype"]],
        np.full(node["X"].shape[1:], node.attrs["pad_value"]),
    )
    return np.stack([pool(rows) if len(rows) else empty for rows in _each_sequence(operands, node)])


declare(
    "sequence_pool",
    inputs="X",
    outputs="Out MaxIndex?",
    attributes={
        "pooltype": Attribute("AVERAGE", tuple(POOLS)),
        "pad_value": Attribute(0.0),
    },
    ranks=(1, 9),
    infer=lambda node: Signature(
        (sequence_count(node["X"]), *node["X"].shape[1:]), node["X"].dtype
    ),
    grow=lambda builder, op_type, value: builder.add(
        op_type, builder.attributes(op_type), X=sequences(builder, value)
    ),
    reference=_pool,
)


def _infer_expansion(node: Node) -> Signature:
    rows, like = node["X"], node["Y"]
    require(not rows.lod, "lod", "X must hold one row for each sequence, and no LoD")
    require(node.attrs["ref_level"] in (-1, 0), "attribute", "ref_level must be -1 or 0")
    require_same(rows.shape[0], sequence_count(like), "lod", "the rows of X and sequences of Y")
    return Signature((like.shape[0], *rows.shape[1:]), rows.dtype)


def _grow_expansion(builder: "Builder", op_type: str, value: "Value") -> "Value":
    require(0 < value.shape[0] <= 16, "size-limit", "it would need too many sequences")
    like = sequences(builder, count=value.shape[0])
    return builder.add(op_type, builder.attributes(op_type), X=value, Y=like)


declare(
    "sequence_expand",
    inputs="X Y",
    outputs="Out",
    attributes={"ref_level": Attribute(-1, (0,))},
    rare_dtypes=INDICES,
    ranks=(2, 9),
    infer=_infer_expansion,
    grow=_grow_expansion,
    reference=lambda operands, node: operands["X"][0].repeat(np.diff(node["Y"].lod[0]), 0),
    exact=True,
)


def _infer_click_model(node: Node) -> Shape:
    rows, width = node["X"].shape
    require_filled(node["X"], "X")
    require(width >= 2, "channels", "X must hold shows and clicks")
    return rows, width if node.attrs["use_cvm"] else width - 2


def _click_model(operands: Operands, node: Node) -> Any:
    """The first two columns count shows and clicks."""
    x = operands["X"][0]
    if not node.attrs["use_cvm"]:
        return x[:, 2:]
    shows, clicks = np.log1p(x[:, :2]).T
    return np.column_stack([shows, clicks - shows, x[:, 2:]])


declare(
    "cvm",
    inputs="X CVM",
    outputs="Y",
    attributes={"use_cvm": Attribute(True, (False,))},
    ranks=(2, 2),
    infer=_infer_click_model,
    grow=lambda builder, op_type, value: builder.add(
        op_type, builder.attributes(op_type), X=value, CVM=builder.input((value.shape[0], 2))
    ),
    reference=_click_model,
    domain={"X": (0.0, 1e6)},
    approximation_error=1,
)
