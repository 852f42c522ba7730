"""Turns a program into the two byte strings that a predictor loads, and back into a graph."""

from __future__ import annotations

import functools
import struct
from typing import Any

import numpy as np
import paddle
from paddle.base import core, framework
from paddle.base.proto import framework_pb2

from fuzzsvc.ir.tensor import TYPE_CODES

VarType = core.VarDesc.VarType
SETTERS = {
    "BOOLEAN": ("bool", bool),
    "INT": ("int32", int),
    "LONG": ("int64", int),
    "FLOAT": ("float32", float),
    "FLOAT64": ("float64", float),
}


def build(program: dict[str, Any]) -> tuple[bytes, bytes]:
    description = core.ProgramDesc()
    block = description.block(0)
    for name, kind in ((b"feed", VarType.FEED_MINIBATCH), (b"fetch", VarType.FETCH_LIST)):
        block.var(name).set_type(kind)
        block.var(name).set_persistable(True)
    for column, (name, (shape, dtype, lod_level)) in enumerate(program["inputs"].items()):
        variable = _variable(block, name, dtype, shape)
        variable.set_need_check_feed(True)
        variable.set_lod_level(lod_level)
        _op(block, "feed", {"X": ["feed"]}, {"Out": [name]}, {"col": column})
    weights = program["weights"]
    if not weights and paddle.__version__.startswith("2."):  # It refuses a model without any.
        weights = {"unused_weight": np.zeros(1, "float32")}
    parameters = []
    for name, values in sorted(weights.items()):
        dtype, shape = values.dtype.name, values.shape
        _variable(block, name, dtype, shape).set_persistable(True)
        header = framework_pb2.VarType.TensorDesc(data_type=TYPE_CODES[dtype], dims=shape)
        parameters += [struct.pack("<IQIi", 0, 0, 0, header.ByteSize())]
        parameters += [header.SerializeToString(), values.tobytes()]
    for op_type, inputs, outputs, attrs in program["ops"]:
        for names in outputs.values():
            for name in names:
                if not block.has_var(name.encode()):
                    _variable(block, name, program["dtypes"].get(name, "float32"))
        op = _op(block, op_type, inputs, outputs, attrs)
        op.check_attrs()
        if op_type not in framework.Operator.OP_WITHOUT_KERNEL_SET:
            op.infer_var_type(block)
            op.infer_shape(block)
    for column, name in enumerate(program["outputs"]):
        _op(block, "fetch", {"X": [name]}, {"Out": ["fetch"]}, {"col": column})
    return description.serialize_to_string(), b"".join(parameters)


def legacy_config(model: bytes, parameters: bytes) -> Any:
    config = paddle.inference.Config()
    config.set_model_buffer(model, len(model), parameters, len(parameters))
    return config


def read_graph(model: bytes) -> dict[str, Any]:
    block = framework_pb2.ProgramDesc.FromString(model).blocks[0]
    return {
        "ops": [
            {
                "type": op.type,
                "inputs": [name for slot in op.inputs for name in slot.arguments],
                "outputs": [name for slot in op.outputs for name in slot.arguments],
                "attrs": sorted(attribute.SerializeToString() for attribute in op.attrs),
            }
            for op in block.ops
            if op.type not in ("feed", "fetch")
        ],
        "shapes": {
            variable.name: list(description.tensor.dims)
            for variable in block.vars
            for field, description in variable.type.ListFields()
            if field.name in ("dense_tensor", "lod_tensor")  # Its name before 3.0.
        },
    }


def _variable(block: Any, name: str, dtype: str, shape: Any = None) -> Any:
    variable = block.var(name.encode())
    variable.set_dtype(VarType(TYPE_CODES[dtype]))
    if shape is not None:
        variable.set_shape(shape)
    return variable


def _op(block: Any, op_type: str, inputs: Any, outputs: Any, attrs: dict[str, Any]) -> Any:
    op = block.append_op()
    op.set_type(op_type)
    for slot, names in inputs.items():
        op.set_input(slot, names)
    for slot, names in outputs.items():
        op.set_output(slot, names)
    kinds = _attribute_kinds(op_type)
    for name, value in attrs.items():
        _set_attribute(op, name, value, kinds.get(name, ""))
    return op


def _set_attribute(op: Any, name: str, value: Any, kind: str) -> None:
    """Python's types do not tell 32 bits from 64, so follow the type that the op asks for."""
    is_list = isinstance(value, (list, tuple))
    if kind in SETTERS and isinstance(value, (int, float)):
        suffix, convert = SETTERS[kind]
        getattr(op, f"_set_{suffix}_attr")(name, convert(value))
    elif kind[:-1] in SETTERS and is_list:
        suffix, convert = SETTERS[kind[:-1]]
        getattr(op, f"_set_{suffix}s_attr")(name, [convert(each) for each in value])
    elif kind == "SCALAR":
        op._set_scalar_attr(name, core.Scalar(value))
    elif kind == "SCALARS":
        op._set_scalars_attr(name, [core.Scalar(each) for each in value])
    elif value is not None:
        op._set_attr(name, value)


@functools.cache
def _attribute_kinds(op_type: str) -> dict[str, str]:
    protos = framework.OpProtoHolder.instance().op_proto_map
    attributes = protos[op_type].attrs if op_type in protos else ()
    return {each.name: framework_pb2.AttrType.Name(each.type) for each in attributes}
