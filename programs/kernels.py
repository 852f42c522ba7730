"""Each oneDNN kernel, alone and beside other ops. Declarations draw attributes and operands."""

from dataclasses import replace

from fuzzsvc.ops.builder import Builder, Value
from fuzzsvc.ops.declaration import DECLARATIONS, require
from fuzzsvc.search.generate.neighbours import ONEDNN, among_neighbours, neighbour
from fuzzsvc.search.targets import Target, target


def kernels(description: str, op_types: str) -> Target:
    """An op that is named several times is drawn that much more often."""
    return target(description=description, ops=op_types)(
        lambda builder: among_neighbours(builder, op_types)
    )


activation = kernels(
    "The activations and unary maths that have a oneDNN kernel.",
    "relu relu6 leaky_relu elu gelu sigmoid swish hard_swish mish softplus tanh abs exp sqrt round",
)
elementwise = kernels(
    "Arithmetic on two tensors, with broadcasting either way and `axis`, and sums of many.",
    "elementwise_add elementwise_sub elementwise_mul elementwise_div sum",
)
pointwise = kernels(
    "scale, clip, cast and prelu, with numbers as attributes and as tensors.",
    "scale clip cast prelu",
)
matrix_product = kernels(
    "The three matrix products, with vectors, batches, weights and transposes.",
    "matmul_v2 matmul mul",
)
convolution = kernels(
    "Plain, depthwise, 3-D and transposed convolutions.",
    "conv2d depthwise_conv2d conv3d conv2d_transpose",
)
pooling = kernels("Maximum and average pools: sliding, global and adaptive.", "pool2d")
normalization = kernels(
    "Batch, layer and local response normalisation.", "batch_norm layer_norm lrn"
)
softmax = kernels("softmax and log_softmax on any axis.", "softmax log_softmax")
resize = kernels(
    "Nearest and bilinear resizing, by size or scale, as attributes and as tensors.",
    "nearest_interp_v2 " * 6 + "bilinear_interp_v2 " * 3 + "nearest_interp bilinear_interp",
)
reduction = kernels(
    "Sums, means, maxima and minima over any axes.", "reduce_sum reduce_mean reduce_max reduce_min"
)
reshaping = kernels(
    "Ops that change only the shape or the order of the elements.",
    "reshape2 reshape transpose2 squeeze2 flatten_contiguous_range expand_v2 shuffle_channel",
)
joining = kernels("Joining tensors and cutting them apart.", "concat stack split slice")
padding = kernels("Padding in each mode.", "pad pad3d")
constants = kernels(
    "Ops that read only a shape: constants, and `shape` itself.",
    "fill_constant gaussian_random shape",
)

OPT_IN_RESIZES = "bilinear_interp_v2 bilinear_interp nearest_interp"


@target(ops=OPT_IN_RESIZES)
def opt_in_resize(builder: Builder) -> Value:
    """The resize kernels that legacy runs only for an op marked by `interpolate_onednn_pass`."""
    builder.legacy = True
    value = among_neighbours(builder, OPT_IN_RESIZES)
    builder.ops = [
        replace(op, attrs={**op.attrs, "use_mkldnn": True})
        if op.type in OPT_IN_RESIZES.split()
        else op
        for op in builder.ops
    ]
    return value


# Quantisation ops mean something only in a calibrated program.
READERS = [name for name, each in sorted(DECLARATIONS.items()) if not each.quantizes]


@target
def layout_handover(builder: Builder) -> Value:
    """Any declared op, reading a tensor that a oneDNN kernel left in a layout of its own."""
    value = builder.grow(builder.pick(("conv2d", "transpose2", "conv2d", "pool2d", "conv3d")))
    return neighbour(builder, value, READERS)


VIEWS = ("reshape2", "flatten_contiguous_range", "squeeze2", "slice", "matmul_v2")


@target
def rank_handover(builder: Builder) -> Value:
    """A oneDNN kernel, reading a tensor whose memory descriptor may have another rank than it."""
    value = builder.input(builder.shape(builder.rank(3), empty=0))
    views = (builder.attempt(_of_other_rank, builder, value) for _ in range(8))
    return neighbour(builder, next(filter(None, views), value), sorted(set(ONEDNN)))


def _of_other_rank(builder: Builder, value: Value) -> Value:
    result = builder.grow(builder.pick(VIEWS), value)
    require(result.rank != value.rank, "rank", "it keeps the rank")
    return result
