"""Comparisons, logic and tests, element by element."""

from typing import Any

import numpy as np

from fuzzsvc.ops.catalog.elementwise import binary, binary_form, infer
from fuzzsvc.ops.declaration import (
    BYTES,
    FLOATS,
    HALF,
    INDICES,
    NUMBERS,
    Attribute,
    Node,
    Signature,
    declare,
)
from fuzzsvc.ops.forms import form
from fuzzsvc.ops.intervals import around_zero, between, hull, magnitude
from fuzzsvc.ops.shapes import (
    same_shape,
)


def infer_truth(node: Node) -> Signature:
    return Signature(infer(node), "bool")


TRUTH: dict[str, Any] = {"infer": infer_truth, "interval": between(0, 1), "exact": True}
for name, comparison in (
    ("less_than", np.less),
    ("less_equal", np.less_equal),
    ("greater_than", np.greater),
    ("greater_equal", np.greater_equal),
    ("equal", np.equal),
    ("not_equal", np.not_equal),
):
    binary(
        name,
        comparison,
        family="comparison",
        attributes={"axis": Attribute(-1, fixed=True)},
        dtypes=(*NUMBERS, "bool"),
        rare_dtypes=(*HALF, *BYTES),
        discontinuous=True,
        **TRUTH,
    )
for name in ("less_than", "less_equal", "greater_than", "greater_equal", "equal", "not_equal"):
    binary_form(name, name)
for name in ("and", "or", "xor"):
    binary(
        f"logical_{name}",
        getattr(np, f"logical_{name}"),
        family="logical",
        attributes={},
        dtypes=("bool", *INDICES),
        rare_dtypes=(*FLOATS, "int8"),
        **TRUTH,
    )
    binary(
        f"bitwise_{name}",
        getattr(np, f"bitwise_{name}"),
        family="bitwise",
        attributes={},
        dtypes=(*INDICES, "bool"),
        rare_dtypes=BYTES,
        interval=lambda node, bounds: around_zero(2 * magnitude(hull(bounds.values()))),
    )
for name in (
    "logical_and",
    "logical_or",
    "logical_xor",
    "bitwise_and",
    "bitwise_or",
    "bitwise_xor",
):
    binary_form(name, name)


def predicate(
    op_type: str, function: np.ufunc, dtypes: tuple[str, ...], rare: tuple[str, ...]
) -> None:
    declare(
        op_type,
        family="predicate",
        inputs="X",
        outputs="Out",
        dtypes=dtypes,
        rare_dtypes=rare,
        reference=lambda operands, node: function(operands["X"][0]),
        **TRUTH | {"infer": lambda node: Signature(same_shape(node), "bool")},
    )


predicate("logical_not", np.logical_not, ("bool", *INDICES), (*FLOATS, "int8"))
form("logical_not", "paddle.logical_not(X)", "logical_not(X)")
predicate("isnan_v2", np.isnan, NUMBERS, HALF)
predicate("isinf_v2", np.isinf, NUMBERS, (*HALF, *BYTES))
predicate("isfinite_v2", np.isfinite, NUMBERS, HALF)
for name in ("isnan", "isinf", "isfinite"):
    form(f"{name}_v2", f"paddle.{name}(X)", f"{name}(X)")
