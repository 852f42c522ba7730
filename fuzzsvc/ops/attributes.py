"""Attribute values as people write them, turned into what the op declares."""

import math
from collections.abc import Mapping
from typing import Any

from fuzzsvc.ir.errors import InvalidProgram
from fuzzsvc.ops.declaration import Attribute, Declaration

MAX_LIST_LENGTH = 4096
FLOAT32_MAX = 3.4028235e38

# Exported models carry these, and no value of theirs changes what an inference program computes.
BOOKKEEPING = frozenset(
    """
    use_cudnn name op_role op_role_var op_namescope op_callstack op_device with_quant_attr
    exhaustive_search workspace_size_MB use_addto force_cpu fix_seed is_sparse is_distributed entry
    entry_config table_class table_names trainer_id slot grad_inplace epmap height_sections seed
    moving_rate
    """.split()  # noqa: SIM905
)
# Any op may carry these. When true, they choose its kernel or that kernel's mode, so they are
# kept. False is what Paddle assumes without them.
KERNEL_SWITCHES = ("use_mkldnn", "use_onednn", "is_test")
# Most are set by passes for oneDNN kernels, and plain kernels ignore them; a few ask for another
# device or a server. At any value but the neutral one the two sides could rightly differ.
NEUTRAL: Mapping[str, Any] = {
    **dict.fromkeys(("mkldnn_data_type", "onednn_data_type"), "float32"),
    **dict.fromkeys(("Scale_x", "Scale_y", "Scale_in", "Scale_in_eltwise", "Scale_out"), 1.0),
    **dict.fromkeys(("Scale_weights", "scale_x", "scale_y", "scale_out", "head_number"), 1.0),
    **dict.fromkeys(("use_quantizer", "force_fp32_output", "fuse_residual_connection"), False),
    **dict.fromkeys(("fuse_relu", "fuse_with_relu", "fuse_relu_before_depthwise_conv"), False),
    **dict.fromkeys(("fuse_alpha", "fuse_beta", "Shift_data"), 0.0),
    **dict.fromkeys(("Scale_data", "fused_output_scale"), 1.0),
    "fused_reshape2_shape": [],
    "only_observer": False,
    "remote_prefetch": False,
    "place_type": -1,
    **dict.fromkeys(("x_data_format", "y_data_format"), ""),
    "qmin": -128,
    "qmax": 127,
    "fuse_activation": "",
    "data_format": "NCHW",
}


def admit_attributes(given: Mapping[str, Any], declaration: Declaration) -> dict[str, Any]:
    admitted = {}
    for name, value in given.items():
        attribute = declaration.attributes.get(name)
        if attribute:
            admitted[name] = coerce(name, value, attribute)
            if attribute.fixed and admitted[name] != attribute.default:
                raise _not_comparable(name, attribute.default)
        elif name in KERNEL_SWITCHES:
            if _number(name, value, bool):
                admitted[name] = True
        elif name in BOOKKEEPING:
            continue
        elif name not in NEUTRAL:
            known = ", ".join(declaration.attributes) or "none"
            raise InvalidProgram("attribute", f"it has no attribute {name!r}; it has {known}")
        elif value not in (NEUTRAL[name], [NEUTRAL[name]], "", "AnyLayout"):
            raise _not_comparable(name, NEUTRAL[name])
    return admitted


def _not_comparable(name: str, value: Any) -> InvalidProgram:
    return InvalidProgram(
        "attribute",
        f"{name} must be {value!r}: otherwise the plain and oneDNN sides need not compute the same",
    )


def coerce(name: str, value: Any, attribute: Attribute) -> Any:
    default = attribute.default
    if isinstance(default, str):
        return _text(name, value, attribute)
    if not isinstance(default, list):
        return _number(name, value, type(default))
    values = value if isinstance(value, list | tuple) else [value]
    if len(values) > MAX_LIST_LENGTH:
        raise InvalidProgram("size-limit", f"{name} has over {MAX_LIST_LENGTH} elements")
    return [_number(name, each, attribute.element or type(default[0])) for each in values]


def _text(name: str, value: Any, attribute: Attribute) -> str:
    allowed = dict.fromkeys(attribute.choices or [attribute.default])
    if not attribute.required:
        allowed[attribute.default] = None
    for choice in allowed:
        if isinstance(value, str) and value.lower() == choice.lower():
            return str(choice)
    if isinstance(value, str) and attribute.pattern and attribute.pattern.fullmatch(value):
        return value
    raise InvalidProgram(
        "attribute", f"{name} must be {' or '.join(map(repr, allowed))}, not {value!r:.40}"
    )


def _number(name: str, value: Any, kind: type) -> Any:
    if isinstance(value, int | float):
        if kind is float and abs(value) <= FLOAT32_MAX:
            return float(value)
        if kind is bool and value in (0, 1):
            return bool(value)
        if kind is int and -(2**31) <= value < 2**31 and value == math.floor(value):
            return int(value)
    wanted = {float: "a finite float32", bool: "true or false", int: "a 32-bit whole number"}
    raise InvalidProgram("attribute", f"{name} takes {wanted[kind]}, not {value!r:.40}")
