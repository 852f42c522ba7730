"""Ops to put before and after the op under test.

A oneDNN kernel may hand on a tensor in a layout of its own, and trusts what it is handed. So a
kernel that is right alone can be wrong beside another oneDNN op, or beside a plain one.
"""

from collections.abc import Sequence

from fuzzsvc.ops.builder import Builder, Value
from fuzzsvc.ops.declaration import DECLARATIONS

# Names repeat where an op is common in models, or changes the layout.
ONEDNN = """
    conv2d conv2d conv2d conv2d_transpose depthwise_conv2d conv3d pool2d pool2d batch_norm lrn
    layer_norm softmax log_softmax relu relu sigmoid tanh gelu leaky_relu abs swish hard_swish
    elementwise_add elementwise_add elementwise_mul elementwise_sub elementwise_div sum scale clip
    prelu cast matmul_v2 matmul mul transpose2 transpose2 transpose2 reshape2 squeeze2
    flatten_contiguous_range concat split stack slice expand_v2 pad3d reduce_sum reduce_mean
    reduce_max nearest_interp_v2 bilinear_interp_v2 shuffle_channel
""".split()  # noqa: SIM905
PLAIN = """
    sin square silu hard_sigmoid erf assign dropout elementwise_max elementwise_pow where
    unsqueeze2 unsqueeze2 tile flip roll cumsum gather index_select unstack strided_slice
    reduce_prod p_norm group_norm instance_norm affine_channel pixel_shuffle pool3d bmm
    set_value einsum rnn roi_align unfold
""".split()  # noqa: SIM905


def fits(op_type: str, value: Value) -> bool:
    declaration = DECLARATIONS[op_type]
    least, most = declaration.ranks
    return least <= value.rank <= most and value.dtype in declaration.dtypes


def neighbour(builder: Builder, value: Value, op_types: Sequence[str] = ()) -> Value:
    """One more op that takes the value as it is; or the value, if none does."""
    op_types = builder.choices(op_types or (PLAIN if builder.chance(0.25) else ONEDNN))
    for _ in range(8):
        op_type = builder.pick(op_types)
        if fits(op_type, value) and (grown := builder.attempt(builder.grow, op_type, value)):
            return grown
    return value


def among_neighbours(builder: Builder, op_types: str) -> Value:
    """One of these ops: alone, or with an op before it, after it or both."""
    op_type = builder.pick(builder.choices(op_types.split()))
    declaration = DECLARATIONS[op_type]
    value = builder.start(None, declaration.ranks, declaration.dtypes)
    if builder.chance(0.3):
        value = neighbour(builder, value)
        if builder.unusual(0.1):
            builder.fetch(value)
    value = builder.grow(op_type, value)
    if builder.chance(0.35):
        if builder.unusual(0.1):
            builder.fetch(value)
        value = neighbour(builder, value)
    return value
