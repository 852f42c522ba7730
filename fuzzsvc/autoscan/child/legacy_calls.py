"""Paddle 3.3 moved some fifty functions into C++ that knows only PIR. These put legacy ops back."""

import sys
from collections.abc import Callable
from functools import partial
from typing import Any

import paddle
from paddle.base import framework

from fuzzsvc.ir.tensor import TYPE_CODES

Variable = Any
UNARY = (
    "abs acos acosh asin atanh ceil cos cosh exp expm1 floor log log10 log1p log2 logical_not "
    "rsqrt sigmoid sign sin sinh sqrt tanh"
)
BINARY = "bmm dot logical_and logical_or logical_xor"


def restore_legacy_calls() -> None:
    """Replace each function wherever Paddle has bound it. Dygraph calls go to the original."""
    replacements = {
        id(original): _for_static_programs(original, build)
        for name, build in _builders().items()
        if (original := getattr(paddle._C_ops, name, None))
    }
    modules = [each for name, each in sys.modules.items() if name.split(".")[0] == "paddle"]
    for holder in (*modules, framework.Variable):
        for name, member in list(vars(holder).items()):
            if id(member) in replacements:
                setattr(holder, name, replacements[id(member)])
    framework.Variable.__setitem__ = _set_item


def _set_item(x: Variable, index: Any, values: Any) -> None:
    """Exporting rewrites `x[i] = v` in the net's source. Here `x` comes to name the result."""
    x.desc = paddle.static.setitem(x, index, values).desc


def _for_static_programs(original: Callable[..., Any], build: Callable[..., Any]) -> Any:
    def call(*arguments: Any, name: object = None, **keywords: Any) -> Any:
        function = original if framework.in_dynamic_or_pir_mode() else build
        return function(*arguments, **keywords)

    return call


def _builders() -> dict[str, Callable[..., Variable]]:
    return {
        **{name: partial(_unary, name) for name in UNARY.split()},
        **{name: partial(_unary, f"{name}_v2") for name in ("isfinite", "isinf", "isnan")},
        **{name: partial(_binary, name) for name in BINARY.split()},
        **{name: partial(_reduce, f"reduce_{name}") for name in ("all", "any", "amax", "amin")},
        "maximum": partial(_binary, "elementwise_max"),
        "minimum": partial(_binary, "elementwise_min"),
        "multiply": partial(_binary, "elementwise_mul"),
        "greater_than": partial(_binary, "greater_than"),
        "argmax": partial(_extreme_index, "arg_max"),
        "argmin": partial(_extreme_index, "arg_min"),
        "tril": lambda x, diagonal=0: _op("tril_triu", x, diagonal=diagonal, lower=True),
        "triu": lambda x, diagonal=0: _op("tril_triu", x, diagonal=diagonal, lower=False),
        "round": lambda x, decimals=0: _op("round", x, decimals=decimals),
        "gelu": lambda x, approximate=False: _op("gelu", x, approximate=approximate),
        "softplus": lambda x, beta=1, threshold=20: _op(
            "softplus", x, beta=float(beta), threshold=float(threshold)
        ),
        "matmul": lambda x, y, transpose_x=False, transpose_y=False: _op(
            "matmul_v2", x, y, trans_x=transpose_x, trans_y=transpose_y
        ),
        "diagonal": lambda x, offset=0, axis1=0, axis2=1: _op(
            "diagonal", x, offset=offset, axis1=axis1, axis2=axis2
        ),
        "expand_as": lambda x, y: _op("expand_as_v2", x, y, target_shape=list(y.shape)),
        "logsumexp": lambda x, axis=None, keepdim=False: _op(
            "logsumexp", x, axis=_listed(axis), keepdim=keepdim, reduce_all=not _listed(axis)
        ),
        "grid_sample": _grid_sample,
        "roll": _roll,
        "sum": _sum,
    }


def _op(op_type: str, *operands: Variable, **attributes: Any) -> Variable:
    """Operands fill the op's slots in order. Paddle infers the result's shape and type."""
    slots = framework.OpProtoHolder.instance().get_op_proto(op_type)
    block = framework.default_main_program().current_block()
    name = paddle.utils.unique_name.generate(op_type)
    result = block.create_var(name=name, dtype=operands[0].dtype)
    inputs = {slot.name: operand for slot, operand in zip(slots.inputs, operands, strict=False)}
    block.append_op(
        type=op_type, inputs=inputs, outputs={slots.outputs[0].name: result}, attrs=attributes
    )
    return result


def _unary(op_type: str, x: Variable) -> Variable:
    return _op(op_type, x)


def _binary(op_type: str, x: Variable, y: Variable) -> Variable:
    return _op(op_type, x, y)


def _listed(axis: Any) -> Any:
    if isinstance(axis, framework.Variable):
        return axis
    return [] if axis is None else list(axis) if isinstance(axis, list | tuple) else [axis]


def _reduce(op_type: str, x: Variable, axis: Any = None, keepdim: bool = False) -> Variable:
    axes = _listed(axis)
    everything = isinstance(axes, list) and len(axes) in (0, len(x.shape))
    return _op(op_type, x, dim=axes, keep_dim=keepdim, reduce_all=everything)


def _sum(x: Variable, axis: Any = None, dtype: Any = None, keepdim: bool = False) -> Variable:
    if dtype is None and paddle.base.data_feeder.convert_dtype(x.dtype) in ("bool", "int32"):
        dtype = "int64"
    return _reduce("reduce_sum", x if dtype is None else paddle.cast(x, dtype), axis, keepdim)


def _extreme_index(
    op_type: str, x: Variable, axis: Any = None, keepdim: bool = False, dtype: Any = "int64"
) -> Variable:
    code = TYPE_CODES[paddle.base.data_feeder.convert_dtype(dtype)]
    flatten = axis is None
    return _op(
        op_type, x, axis=0 if flatten else axis, keepdims=keepdim, flatten=flatten, dtype=code
    )


def _roll(x: Variable, shifts: Any, axis: Any = None) -> Variable:
    if isinstance(shifts, framework.Variable):
        return _op("roll", x, shifts, axis=_listed(axis))
    return _op("roll", x, shifts=_listed(shifts), axis=_listed(axis))


def _grid_sample(
    x: Variable,
    grid: Variable,
    mode: str = "bilinear",
    padding_mode: str = "zeros",
    align_corners: bool = True,
) -> Variable:
    options = {"mode": mode, "padding_mode": padding_mode, "align_corners": align_corners}
    return _op("grid_sampler", x, grid, **options)
