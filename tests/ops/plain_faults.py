"""Where a plain kernel of Paddle 3.3.1 departs from the op's documented meaning.

Only tests may know these. Each has an example whose right answer was worked out from the
definition, and a condition that excuses a difference from the NumPy reference.
"""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from fuzzsvc.ir.program import OpConfig, ProgramConfig
from fuzzsvc.ir.tensor import TensorConfig
from fuzzsvc.ops.catalog import DECLARATIONS, pooling, resize
from fuzzsvc.ops.known import sizes
from fuzzsvc.ops.validity import node_of, validate


class PlainFault(NamedTuple):
    ops: str
    applies: Callable[..., Any]
    example: ProgramConfig
    right: Any


def alone(op_type, attrs, results=1, **operands):
    inputs = {
        slot: each if isinstance(each, TensorConfig) else TensorConfig.of(np.float32(each))
        for slot, each in operands.items()
    }
    first, *others = DECLARATIONS[op_type].output_slots
    fetched = tuple(f"y{index}" for index in range(results))
    outputs = {first: fetched, **{slot: (f"spare_{slot}",) for slot in others}}
    op = OpConfig(op_type, {slot: (slot,) for slot in inputs}, outputs, attrs)
    return ProgramConfig((op,), inputs, {}, fetched)


def counts_padding(node):
    return node.attrs["pooling_type"] == "avg" and not node.attrs["exclusive"]


AVERAGE = {"pooling_type": "avg", "exclusive": False, "ksize": [1, 2]}
PLAIN_FAULTS = {
    "average pooling counts the front padding at the back too": PlainFault(
        "pool2d pool3d",
        lambda node: (
            counts_padding(node)
            and any(axis.after > axis.before for axis in pooling.geometry(node))
        ),
        alone("pool2d", AVERAGE | {"padding_algorithm": "SAME"}, X=[[[[-0.42, 0.51]]]]),
        [[[[0.045, 0.255]]]],
    ),
    "average pooling does not divide an overhanging window by the kernel size": PlainFault(
        "pool2d pool3d",
        lambda node: counts_padding(node) and node.attrs["ceil_mode"],
        alone("pool2d", AVERAGE | {"strides": [1, 2], "ceil_mode": True}, X=[[[[1, 3, 4]]]]),
        [[[[2, 2]]]],
    ),
    "max pooling ignores adaptive": PlainFault(
        "pool2d pool3d",
        lambda node: node.attrs["adaptive"] and node.attrs["pooling_type"] == "max",
        alone("pool2d", {"pooling_type": "max", "adaptive": True, "ksize": [1, 1]}, X=[[[[1, 2]]]]),
        [[[[2]]]],
    ),
    "split mishandles a negative axis": PlainFault(
        "split",
        lambda node: sizes(node, "axis", "AxisTensor")[0] < 0,
        alone("split", {"axis": -1, "sections": [1, 1]}, results=2, X=[[1, 2], [3, 4]]),
        [[1], [3]],
    ),
    "between ranks, batches of 0 and of 1 broadcast to 1": PlainFault(
        "matmul_v2",
        lambda node: (
            node["X"].rank != node["Y"].rank
            and any(
                {left, right} == {0, 1}
                for left, right in zip(
                    node["X"].shape[-3::-1], node["Y"].shape[-3::-1], strict=False
                )
            )
        ),
        alone("matmul_v2", {}, X=np.ones((0, 2, 2)), Y=np.ones((2, 1, 2, 2))),
        np.ones((2, 0, 2, 2)),
    ),
    "an exclusive sum copies a lone element": PlainFault(
        "cumsum",
        lambda node: node.attrs["exclusive"] and math.prod(node["X"].shape) == 1,
        alone("cumsum", {"exclusive": True}, X=[5]),
        [0],
    ),
    "fusion_gru ignores origin_mode": PlainFault(
        "fusion_gru",
        lambda node: node.attrs["origin_mode"],
        alone(
            "fusion_gru",
            {"origin_mode": True, "activation": "identity", "gate_activation": "identity"},
            X=TensorConfig.of(np.float32([[1]]), ((0, 1),)),
            WeightX=[[0.25, 0, 1]],
            WeightH=[[0, 0, 0]],
        ),
        [[0.75]],
    ),
    "an empty sequence takes a row from the next": PlainFault(
        "fusion_gru fusion_lstm",
        lambda node: 0 in np.diff(node["X"].lod[0]),
        alone(
            "fusion_gru",
            {"activation": "identity", "gate_activation": "identity"},
            X=TensorConfig.of(np.float32([[1], [1]]), ((0, 0, 2),)),
            WeightX=[[0.5, 0, 1]],
            WeightH=[[0, 0, 0]],
        ),
        [[0.5], [0.75]],
    ),
    "resizing to one pixel takes the first, not the centre": PlainFault(
        "bilinear_interp bilinear_interp_v2 bicubic_interp_v2",
        lambda node: not node.attrs["align_corners"] and 1 in resize.output_sizes(node),
        alone(
            "bilinear_interp_v2",
            {"align_corners": False, "align_mode": 0, "out_h": 1, "out_w": 1},
            X=[[[[1, 3]]]],
        ),
        [[[[2]]]],
    ),
    "shuffle_channel copies four bytes of each float64": PlainFault(
        "shuffle_channel",
        lambda node: node["X"].dtype == "float64",
        alone("shuffle_channel", {"group": 1}, X=TensorConfig.of(np.float64([[[[3]]]]))),
        [[[[3]]]],
    ),
    "the norm of a scalar is 0": PlainFault(
        "p_norm", lambda node: not node["X"].rank, alone("p_norm", {"axis": 0}, X=-3), 3
    ),
    "keepdims gives the position in a scalar a dimension": PlainFault(
        "arg_max arg_min",
        lambda node: not node["X"].rank and node.attrs["keepdims"],
        alone("arg_max", {"axis": 0, "keepdims": True}, X=3),
        0,
    ),
    "a convolution without input channels loses its output channels": PlainFault(
        "conv2d depthwise_conv2d conv3d",
        lambda node: not node["Filter"].shape[1],
        alone("conv2d", {}, Input=np.ones((1, 0, 1, 1)), Filter=np.ones((1, 0, 1, 1))),
        [[[[0]]]],
    ),
    "an exclusive product copies a scalar": PlainFault(
        "cumprod",
        lambda node: node.attrs["exclusive"] and not node["X"].rank,
        alone("cumprod", {"dim": 0, "exclusive": True}, X=5),
        1,
    ),
    "matmul drops an empty batch": PlainFault(
        "matmul",
        lambda node: 0 in (*node["X"].shape[:-2], *node["Y"].shape[:-2]),
        alone("matmul", {}, X=np.ones((0, 2, 4, 3)), Y=np.ones((3, 5))),
        np.ones((0, 2, 4, 5)),
    ),
    "resizing an empty tensor ignores a size given as a tensor": PlainFault(
        " ".join(name for name, each in DECLARATIONS.items() if each.family == "resize"),
        lambda node: 0 in node["X"].shape and len(node.operands) > 1,
        alone(
            "bilinear_interp",
            {"out_h": -1, "out_w": -1},
            X=np.ones((1, 0, 1, 1)),
            OutSize=TensorConfig.of(np.int32([2, 2])),
        ),
        np.ones((1, 0, 2, 2)),
    ),
    "take_along_axis mishandles a negative axis": PlainFault(
        "take_along_axis",
        lambda node: node.attrs["Axis"] < 0,
        alone(
            "take_along_axis",
            {"Axis": -1},
            Input=[[1, 2], [3, 4]],
            Index=TensorConfig.of(np.int64([[1], [1]])),
        ),
        [[2], [4]],
    ),
    "slice mishandles a negative axis": PlainFault(
        "slice",
        lambda node: min(node.attrs["axes"]) < 0,
        alone("slice", {"axes": [-1], "starts": [1], "ends": [2]}, Input=[[1, 2]]),
        [[2]],
    ),
    "repeat_interleave mishandles a negative axis": PlainFault(
        "repeat_interleave",
        lambda node: node.attrs["dim"] < 0,
        alone("repeat_interleave", {"Repeats": 2, "dim": -1}, X=[[1, 2]]),
        [[1, 1, 2, 2]],
    ),
    "fc adds its bias to stale memory when its inner dimension is 0": PlainFault(
        "fc",
        lambda node: not node["W"].shape[0],
        alone("fc", {}, Input=np.ones((64, 0)), W=np.ones((0, 64)), Bias=np.ones(64)),
        np.ones((64, 64)),
    ),
    "lrn crashes without channels": PlainFault(
        "lrn",
        lambda node: 0 in node["X"].shape,
        alone("lrn", {"n": 1}, X=np.ones((256, 0, 2, 2))),
        np.ones((256, 0, 2, 2)),
    ),
    "scale cuts its factor to a whole number": PlainFault(
        "scale",
        lambda node: (
            "float" not in node["X"].dtype and (node.attrs["scale"] % 1 or node.attrs["bias"] % 1)
        ),
        alone("scale", {"scale": 0.5}, X=TensorConfig.of(np.int32([4]))),
        [2],
    ),
}


def meets_plain_fault(program):
    return any(
        op.type in fault.ops.split() and fault.applies(node_of(op, signatures))
        for signatures in validate(program)
        for op in program.ops
        for fault in PLAIN_FAULTS.values()
    )
