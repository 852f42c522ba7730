"""Ops on LoD tensors: rows of several sequences, with the offsets at which each starts."""

from itertools import accumulate
from typing import TYPE_CHECKING

from fuzzsvc.ir.tensor import Shape
from fuzzsvc.ops.declaration import Attribute, Node, Signature, declare, require, require_same
from fuzzsvc.ops.shapes import require_filled, require_one_type, require_rank

if TYPE_CHECKING:
    from fuzzsvc.ops.builder import Builder, Value


def sequence_count(tensor: Signature) -> int:
    require(len(tensor.lod) == 1, "lod", "its input needs one level of LoD offsets")
    offsets = tensor.lod[0]
    require(len(set(offsets)) == len(offsets), "lod", "a sequence is empty")
    require_filled(tensor, "its input")
    return len(offsets) - 1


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


def _infer_convolution(node: Node) -> Shape:
    sequence_count(node["X"])
    require_one_type(node, "X", "Filter")
    require_rank(node["Filter"], 2, "Filter")
    require_filled(node["Filter"], "Filter")
    (rows, width), (taps, channels) = node["X"].shape, node["Filter"].shape
    length, start = node.attrs["contextLength"], node.attrs["contextStart"]
    require_same(taps, length * width, "channels", "Filter's rows and the context's elements")
    require(-length < start <= 0, "attribute", "the context must hold the row that it is for")
    return rows, channels


def _grow_convolution(builder: "Builder", op_type: str, value: "Value") -> "Value":
    value = sequences(builder, value)
    length = builder.integer(1, 4)
    context = {"contextLength": length, "contextStart": -builder.integer(0, length - 1)}
    taps = builder.operand((length * value.shape[1], builder.dimension()))
    return builder.add(op_type, context, X=value, Filter=taps)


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
)

declare(
    "sequence_pool",
    inputs="X",
    outputs="Out MaxIndex?",
    attributes={
        "pooltype": Attribute("AVERAGE", ("AVERAGE", "SUM", "SQRT", "MAX", "FIRST", "LAST")),
        "pad_value": Attribute(0.0),
    },
    ranks=(2, 2),
    infer=lambda node: Signature((sequence_count(node["X"]), node["X"].shape[1]), node["X"].dtype),
    grow=lambda builder, op_type, value: builder.add(
        op_type, builder.attributes(op_type), X=sequences(builder, value)
    ),
)


def _infer_expansion(node: Node) -> Signature:
    rows, like = node["X"], node["Y"]
    require(not rows.lod, "lod", "X must hold one row for each sequence, and no LoD")
    require(node.attrs["ref_level"] in (-1, 0), "attribute", "ref_level must be -1 or 0")
    require_filled(rows, "X")
    require_same(rows.shape[0], sequence_count(like), "lod", "the rows of X and sequences of Y")
    return Signature((like.shape[0], rows.shape[1]), rows.dtype)


def _grow_expansion(builder: "Builder", op_type: str, value: "Value") -> "Value":
    require(0 < value.shape[0] <= 16, "size-limit", "it would need too many sequences")
    like = sequences(builder, count=value.shape[0])
    return builder.add(op_type, builder.attributes(op_type), X=value, Y=like)


declare(
    "sequence_expand",
    inputs="X Y",
    outputs="Out",
    attributes={"ref_level": Attribute(-1, (0,))},
    ranks=(2, 2),
    infer=_infer_expansion,
    grow=_grow_expansion,
    exact=True,
)


def _infer_click_model(node: Node) -> Shape:
    rows, width = node["X"].shape
    require_filled(node["X"], "X")
    require(width > 2, "channels", "X must hold shows, clicks and at least one feature")
    return rows, width if node.attrs["use_cvm"] else width - 2


# It takes the logarithms of the first two columns, which count shows and clicks.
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
    domain={"X": (0.0, 1e6)},
    approximation_error=1,
)
