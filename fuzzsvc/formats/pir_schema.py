"""How a `.json` model spells types and attributes.

`#` names the kind of a thing, after the number of its dialect, and `D` holds its data.
"""

import math
from collections.abc import Iterable
from typing import Any

import numpy as np

from fuzzsvc.ir.errors import InvalidProgram
from fuzzsvc.ir.tensor import TYPE_CODES
from fuzzsvc.ops.declaration import Signature
from fuzzsvc.ops.dynamic import as_saved
from fuzzsvc.ops.shapes import TYPE_NAMES

Json = dict[str, Any]

VERSION = 4  # Of the format, in Paddle 3.3.
ELEMENTS = {
    "float16": "0.t_f16",
    "float32": "0.t_f32",
    "float64": "0.t_f64",
    "int8": "0.t_i8",
    "uint8": "0.t_ui8",
    "int32": "0.t_i32",
    "int64": "0.t_i64",
    "bool": "0.t_bool",
}
ELEMENT_TYPES = {spelling: dtype for dtype, spelling in ELEMENTS.items()}
PYTHON_KINDS = {bool: "bool", int: "i32", float: "f32", str: "str"}
NO_TYPE = "Undefined(ALL_DTYPE)"
NOT_FINITE = {"inf": "INF", "-inf": "-INF", "nan": "NaN"}


def write_type(tensor: Signature | Iterable[Signature]) -> Json:
    if not isinstance(tensor, Signature):
        return {"#": "0.t_vec", "D": [write_type(each) for each in tensor]}
    element = {"#": ELEMENTS[tensor.dtype]}
    return {"#": "0.t_dtensor", "D": [element, as_saved(tensor.shape), "NCHW", [], 0]}


def read_type(spelled: Json) -> Signature:
    """Of one tensor. An open dimension is -1."""
    kind = spelled["D"][0]["#"] if spelled["#"] == "0.t_dtensor" else spelled["#"]
    if kind not in ELEMENT_TYPES:
        raise InvalidProgram("data-type", f"{kind.partition('_')[2]!r:.40} is no supported type")
    return Signature(tuple(map(int, spelled["D"][1])), ELEMENT_TYPES[kind])


def write_attribute(value: Any, kind: str = "") -> Json:
    if kind == "dtype":
        return {"#": "1.a_dtype", "D": TYPE_NAMES.get(value, NO_TYPE)}
    if kind == "place":
        return {"#": "1.a_place", "D": [value, 0, ""]}
    if kind == "intarray":
        return {"#": "1.a_intarray", "D": value}
    if isinstance(value, list | tuple):
        return {"#": "0.a_array", "D": [write_attribute(each, kind) for each in value]}
    kind = kind or PYTHON_KINDS[type(value)]
    if kind[0] == "f":
        value = float(np.float32(value) if kind == "f32" else value)
        if not math.isfinite(value):
            return {"#": f"0.a_{kind}", "VD": NOT_FINITE[str(value)]}
    return {"#": f"0.a_{kind}", "D": value}


def read_attribute(spelled: Json) -> Any:
    kind, value = spelled["#"], float(spelled["VD"]) if "VD" in spelled else spelled.get("D")
    if kind == "0.a_array":
        return [read_attribute(each) for each in spelled["D"]]
    if kind == "1.a_dtype":
        return -1 if value == NO_TYPE else TYPE_CODES.get(spelled["D"], value)
    return shortest(value) if kind == "0.a_f32" else value


def read_attributes(op: Json) -> dict[str, Any]:
    return {each["N"]: read_attribute(each["AT"]) for each in op["A"]}


def printed_name(name: str) -> str:
    """Of an op, as Paddle prints it."""
    dialect, _, rest = name.partition(".")
    return {
        "p": "builtin.parameter",
        "0": f"builtin.{rest}",
        "1": f"pd_op.{rest}",
        "2": f"cf.{rest}",
    }.get(dialect, name)


def shortest(number: Any) -> float:
    """The shortest number that gives the same float32, which is the one that its author wrote."""
    return float(str(np.float32(number)))
