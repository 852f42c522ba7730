"""Fifty faults of the kinds that Paddle has, each with what a right diagnosis says of it."""

from functools import partial

import numpy as np

from tests.standin import passes
from tests.standin.passes import ACTIVATIONS, MATMULS
from tests.standin.planting import (
    Planted,
    dies,
    either,
    failed_check,
    garbage,
    ignoring,
    onednn_error,
    recomputed,
    unwritten,
)

CONVOLUTIONS = "conv2d depthwise_conv2d conv3d"
REDUCTIONS = "reduce_sum reduce_mean reduce_max reduce_min"
UNARY = "relu relu6 leaky_relu elu gelu sigmoid swish hard_swish mish tanh abs exp sqrt round"
CARE_FOR_LAYOUT = (
    f"softmax log_softmax transpose2 reshape2 slice concat split {REDUCTIONS} {MATMULS}"
)


def flag(name, value=True):
    return f"choice {name} {value} | not-default {name}"


def right(op):
    return op.graph.values[op.output]


def is_channels_last(op):
    return str(op["data_format"]).endswith("C")


def follows(op, kernels):
    return op.producer and op.producer.onednn and op.producer.main.type in kernels.split()


def first_run(op):
    return op.graph.runs[0].nodes[op.index]


def with_first_filter(op):
    name = op.node["Filter"].name
    stale = op.graph.runs[0].values[name]
    same_shape = stale.shape == op.node["Filter"].shape
    return recomputed(op, {name: stale}) if same_shape else garbage(op)


def without_first_activation(op):
    return recomputed(op, {op.head.output: op.graph.values[op.head.x.name]})


def overwriting(name_of):
    def effect(op):
        op.graph.values[name_of(op)] = right(op)
        return right(op)

    return effect


def residual_of(add):
    return next(name for name in add.config.reads() if name != add.head.output)


def had_thread_that_ended(op):
    program = op.graph.program
    return program.predictors > 1 and any(run.fresh_thread for run in program.runs[: op.graph.run])


def runs_after_channels_last_lrn(op):
    earlier = op.graph.ops[: op.index]
    return any(
        each.type == "lrn" and each.kernel.onednn and is_channels_last(each) for each in earlier
    )


KERNELS = [
    Planted(
        "conv-uneven-padding",
        "convolution",
        CONVOLUTIONS,
        lambda op: op.trait("the padding is uneven"),
        garbage,
        ("trait the padding is uneven",),
    ),
    # depthwise_conv2d has a right kernel of its own, until a pass turns it into conv2d.
    Planted(
        "conv-depthwise-strides",
        "depthwise_conv",
        "conv2d depthwise_conv2d",
        lambda op: (
            op.kernel.name != "depthwise_conv2d"
            and op.trait("each group has one input channel")
            and op.sets("strides")
        ),
        garbage,
        ("trait each group has one input channel", "not-default strides"),
        ("not-default groups",),
    ),
    Planted(
        "conv3d-dilations",
        "convolution",
        "conv3d",
        lambda op: op.sets("dilations"),
        failed_check("Dilation is not supported in 3-D.", 212),
        ("not-default dilations",),
    ),
    Planted(
        "conv-transpose-output-padding",
        "conv2d_transpose",
        "conv2d_transpose",
        lambda op: any(op["output_padding"]),
        lambda op: right(op)[:, :, :-1],
        ("not-default output_padding",),
        ("not-default strides",),
    ),
    Planted(
        "conv-transpose-groups",
        "conv2d_transpose",
        "conv2d_transpose",
        lambda op: op["groups"] > 1,
        either(
            lambda op: op.x.shape[1] == op.result.shape[1], garbage, onednn_error("a deconvolution")
        ),
        ("not-default groups",),
    ),
    Planted(
        "matmul-inner-one-transposed",
        "matrix_product",
        MATMULS,
        lambda op: op.trait("the inner dimension") == 1 and (op["trans_y"] or op["transpose_Y"]),
        unwritten,
        ("unit-trait the inner dimension", flag("trans_y")),
        ("unit",),
    ),
    Planted(
        "matmul-vector",
        "matrix_product",
        MATMULS,
        lambda op: op.node["Y"].rank == 1,
        onednn_error("a matmul"),
        ("trait Y is a vector",),
        ("unit-trait the number of columns",),
    ),
    Planted(
        "matmul-broadcast-batch",
        "matrix_product",
        MATMULS,
        lambda op: op.trait("X", "is broadcast"),
        garbage,
        ("trait X is broadcast",),
    ),
    # No program names this kernel. Any of five passes brings it in.
    Planted(
        "fused-matmul-alpha",
        "matmul_activation",
        "matmul",
        lambda op: op.kernel.name == "fused_matmul" and op.sets("alpha"),
        ignoring("alpha"),
        ("not-default alpha",),
        kernels="fused_matmul",
    ),
    Planted(
        "div-broadcast-numerator",
        "elementwise",
        "elementwise_div",
        lambda op: op.trait("X", "is broadcast"),
        lambda op: (1 / right(op)).astype(op.result.dtype),
        ("trait X is broadcast",),
        pipelines="legacy",
    ),
    Planted(
        "sub-axis",
        "elementwise",
        "elementwise_sub",
        lambda op: op.sets("axis"),
        failed_check("Cannot broadcast {shape} along the axis.", 96),
        ("not-default axis",),
    ),
    Planted(
        "mul-scalar",
        "elementwise",
        "elementwise_mul",
        lambda op: op.node["Y"].rank == 0 < op.x.rank,
        dies("phi::MultiplyKernel", "SIGFPE"),
        ("rank Y 0",),
        ("trait Y has the lower rank",),
    ),
    Planted(
        "sum-of-one",
        "elementwise",
        "sum",
        lambda op: len(op.config.inputs["X"]) == 1,
        unwritten,
        ("unit-trait the number of terms",),
    ),
    Planted(
        "clip-bounds-as-tensors",
        "pointwise",
        "clip",
        lambda op: "Min" in op or "Max" in op,
        ignoring("Min", "Max"),
        ("given Max or Min",),
    ),
    Planted(
        "scale-bias-order",
        "pointwise",
        "scale",
        lambda op: not op["bias_after_scale"],
        ignoring("bias_after_scale"),
        (flag("bias_after_scale", False),),
        # Without a bias and a factor, the order does not show. Either may come as a tensor.
        ("not-default bias", "not-default scale"),
    ),
    Planted(
        "scale-as-tensor",
        "pointwise",
        "scale",
        lambda op: "ScaleTensor" in op,
        ignoring("ScaleTensor"),
        ("given ScaleTensor",),
    ),
    Planted(
        "softplus-threshold",
        "softplus_activation",
        "softplus",
        lambda op: op.sets("threshold"),
        ignoring("threshold"),
        ("not-default threshold",),
    ),
    Planted(
        "activation-scalar",
        "activation",
        UNARY,
        lambda op: op.x.rank == 0,
        onednn_error("an eltwise primitive"),
        ("rank 0",),
    ),
    Planted(
        "pool-overhanging-window",
        "pooling",
        "pool2d",
        lambda op: op.trait("the last window overhangs the image"),
        lambda op: right(op)[:, :, :-1],
        ("trait the last window overhangs the image",),
    ),
    Planted(
        "concat-empty",
        "joining",
        "concat",
        lambda op: any(0 in each.shape for each in op.node.operands["X"]),
        dies("phi::ConcatKernel"),
        ("empty",),
    ),
    Planted(
        "stack-negative-axis",
        "joining",
        "stack",
        lambda op: op["axis"] < 0,
        failed_check("The axis is out of range for {shape}.", 58),
        ("negative axis",),
        ("not-default axis",),
    ),
    Planted(
        "slice-keeps-axis",
        "joining",
        "slice",
        lambda op: op["decrease_axis"],
        lambda op: right(op)[None],
        ("not-default decrease_axis",),
        pipelines="pir",
    ),
    Planted(
        "reduce-int64",
        "reduction",
        REDUCTIONS,
        lambda op: op.x.dtype == "int64",
        lambda op: right(op).astype("float32"),
        ("data-type int64",),
    ),
    Planted(
        "reduce-kept-negative-axis",
        "reduction",
        REDUCTIONS,
        lambda op: op["keep_dim"] and min(op["dim"], default=0) < 0,
        onednn_error("a reduction"),
        (flag("keep_dim"), "negative dim"),
        ("not-default dim",),
    ),
    Planted(
        "layer-norm-without-scale",
        "normalization",
        "layer_norm",
        lambda op: "Scale" not in op,
        dies("phi::LayerNormKernel"),
        ("trait Scale is absent",),
    ),
    Planted(
        "log-softmax-high-rank",
        "softmax",
        "log_softmax",
        lambda op: op.x.rank > 4,
        garbage,
        ("rank over 4",),
    ),
    Planted(
        "softmax-bf16",
        "bfloat16",
        "softmax",
        lambda op: op.kernel.bf16,
        failed_check("The result's type is not bfloat16.", 41),
        ("precision bf16",),
    ),
    # It writes past its result, and the size decides what that damages.
    Planted(
        "resize-size-as-tensor",
        "resize",
        "nearest_interp_v2 nearest_interp",
        lambda op: "OutSize" in op,
        lambda op: (garbage, dies(signal="SIGABRT"), dies(), dies(signal=None))[
            sum(op.result.shape) % 4
        ](op),
        ("given OutSize",),
    ),
    Planted(
        "plain-pad-circular",
        "padding",
        "pad3d",
        lambda op: op["mode"] == "circular",
        lambda op: recomputed(op, attrs={**op.config.attrs, "mode": "replicate"}),
        ("choice mode circular",),
        ("not-default mode",),
        site="plain kernel",
    ),
    Planted(
        "translator-drops-reduce-all",
        "reduction",
        "reduce_max reduce_min",
        lambda op: op["reduce_all"] and op.x.rank > len(op["dim"]) > 0 and all(op.x.shape),
        lambda op: getattr(np, op.type.removeprefix("reduce_"))(
            op.graph.values[op.x.name], tuple(op["dim"]), keepdims=op["keep_dim"]
        ),
        (flag("reduce_all"),),
        ("trait every axis is reduced", "trait several axes are reduced"),
        site="translator",
    ),
]

COME_AND_GO = [
    Planted(
        "softmax-unit-axis",
        "softmax",
        "softmax",
        lambda op: op.x.rank and op.trait("the length of the axis") == 1,
        unwritten,
        ("unit-trait the length of the axis",),
        ("unit",),
        chance=0.6,
    ),
    Planted(
        "prelu-element-overread",
        "pointwise",
        "prelu",
        lambda op: op["mode"] == "element",
        dies(),
        ("choice mode element",),
        ("not-default mode",),
        chance=0.5,
    ),
]

LAYOUTS = [
    Planted(
        "matmul-misreads-blocked",
        "layout_handover",
        MATMULS,
        lambda op: follows(op, CONVOLUTIONS),
        garbage,
    ),
    Planted(
        "layer-norm-misreads-permuted",
        "graph",
        "layer_norm",
        lambda op: follows(op, "transpose2"),
        garbage,
    ),
    Planted(
        "pool-mislabels-channels-last",
        "pooling",
        CARE_FOR_LAYOUT,
        lambda op: follows(op, "pool2d") and is_channels_last(op.producer.main),
        garbage,
        ("channels-last",),
        kernels="pool2d",
    ),
    # The layout is kept for the thread, so it reaches ops that the lrn does not feed.
    Planted(
        "lrn-leaves-channels-last",
        "normalization",
        f"{CARE_FOR_LAYOUT} conv2d pool2d",
        lambda op: op.x.rank == 4 and runs_after_channels_last_lrn(op),
        garbage,
        ("channels-last",),
        site="executor",
    ),
]

STATE = [
    Planted(
        "conv-keeps-first-filter",
        "conv_residual",
        CONVOLUTIONS,
        lambda op: op.graph.run and not op.is_weight("Filter"),
        with_first_filter,
        ("rerun", "fed Filter"),
    ),
    Planted(
        "pool-keeps-first-shape",
        "pooling",
        "pool2d",
        lambda op: not op.graph.config.cache_capacity and first_run(op)["X"].shape != op.x.shape,
        either(
            lambda op: np.prod(op.x.shape) > np.prod(first_run(op)["X"].shape),
            garbage,
            onednn_error("a pooling"),
        ),
        ("new-shape",),
        ("rerun", "dynamic"),
    ),
    Planted(
        "ended-thread-clears-cache",
        "graph",
        "",
        had_thread_that_ended,
        failed_check(
            "The cached blob is missing.", 310, "paddle/phi/backends/onednn/onednn_context.cc"
        ),
        ("predictors", "fresh-thread"),
        ("rerun",),
        site="executor",
    ),
]

in_pass = partial(Planted, site="pass")
PASSES = [
    in_pass(
        "fused-gelu-is-exact",
        "elementwise_activation",
        "gelu",
        lambda op: op["approximate"],
        ignoring("approximate"),
        (flag("approximate"),),
        passes=(
            passes.CONV_ACTIVATION,
            passes.MATMUL_ACTIVATION,
            passes.ARITHMETIC_ACTIVATION,
            passes.SOFTPLUS_ACTIVATION,
        ),
    ),
    in_pass(
        "second-activation-replaces-first",
        "elementwise_activation",
        ACTIVATIONS,
        lambda op: op.head.type in ACTIVATIONS.split(),
        without_first_activation,
        passes=(passes.ARITHMETIC_ACTIVATION,),
        overlooks=frozenset({"activation"}),
    ),
    in_pass(
        "fused-arithmetic-float64",
        "elementwise_activation",
        ACTIVATIONS,
        lambda op: op.x.dtype == "float64",
        failed_check(
            "The fused kernel is not registered.", 274, "paddle/phi/core/kernel_factory.cc"
        ),
        ("data-type float64",),
        passes=(passes.ARITHMETIC_ACTIVATION,),
        overlooks=frozenset({"float64"}),
    ),
    in_pass(
        "fused-scale-drops-bias",
        "elementwise_scale",
        "scale",
        lambda op: op["bias"],
        ignoring("bias"),
        ("not-default bias",),
        passes=(passes.OPERATOR_SCALE,),
    ),
    in_pass(
        "fetched-product-is-overwritten",
        "matmul_residual",
        "elementwise_add",
        lambda op: op.head.fetched,
        overwriting(lambda op: op.head.output),
        ("shared-result",),
        passes=(passes.MATMUL_ADD,),
        overlooks=frozenset({"fetched"}),
        pipelines="pir",
    ),
    in_pass(
        "fused-sum-broadcasts-product",
        "matmul_residual",
        "elementwise_add",
        lambda op: op.x.name == op.head.output and op.trait("X", "is broadcast"),
        lambda op: op.graph.values[op.head.output],
        ("trait X is broadcast",),
        passes=(passes.MATMUL_ADD,),
    ),
    in_pass(
        "folded-batch-norm-epsilon",
        "conv_batch_norm",
        "batch_norm",
        lambda op: op.sets("epsilon"),
        ignoring("epsilon"),
        ("not-default epsilon",),
        ("weight Filter", "weight Scale", "weight Bias", "weight Mean", "weight Variance"),
        passes=(passes.CONV_BATCH_NORM,),
        pipelines="legacy",
    ),
    in_pass(
        "conv-leaky-relu-load-crash",
        "conv_activation",
        "leaky_relu",
        lambda op: True,
        dies("pir::FloatAttribute::data"),
        passes=(passes.CONV_ACTIVATION,),
        pipelines="pir",
        while_loading=True,
    ),
    in_pass(
        "fused-reshape-copies-dimension",
        "operator_reshape",
        "reshape2",
        lambda op: 0 in op["shape"],
        failed_check("A size of 0 cannot be fused.", 88),
        ("holds shape 0",),
        passes=(passes.OPERATOR_RESHAPE,),
        while_loading=True,
    ),
    in_pass(
        "shared-squeeze-is-removed",
        "squeeze_transpose",
        "transpose2",
        lambda op: len(op.head.readers) > 1,
        failed_check(
            "An op reads a removed variable.", 131, "paddle/fluid/framework/ir/graph_helper.cc"
        ),
        ("shared-result",),
        passes=(passes.SQUEEZE_TRANSPOSE,),
        overlooks=frozenset({"shared"}),
        pipelines="legacy",
        while_loading=True,
    ),
    in_pass(
        "residual-is-overwritten",
        "conv_residual",
        "elementwise_add",
        lambda op: any(
            residual_of(op) in each.config.reads() for each in op.graph.ops[op.index + 1 :]
        ),
        overwriting(residual_of),
        ("shared-operand",),
        passes=(passes.CONV_RESIDUAL,),
    ),
]

FAULTS = {each.name: each for each in (*KERNELS, *COME_AND_GO, *LAYOUTS, *STATE, *PASSES)}
