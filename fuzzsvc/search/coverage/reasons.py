"""Facts about Paddle 3.3.1's passes and kernels that its own lists do not give.

Each reason was checked in Paddle's source or by experiment. A hit overrides it, so a release
that opens a way shows as reached.
"""

_ONE_MODEL = {
    "attention_lstm_fuse_pass": "it matches one model, by its variable names and node numbers"
}

UNREACHABLE_PASSES: dict[str, dict[str, str]] = {
    "legacy": _ONE_MODEL,
    "legacy-cpu": _ONE_MODEL,
    "pir": {
        "remove_shadow_feed_pass": "only GPUs and other accelerators get the ops that it removes",
        "transfer_layout_pass": "it moves ops to NHWC for the sake of fused GPU ops",
    },
}

# The wheel has these, but lists them only on a CPU that can use them. They stay in the total.
_NOT_LISTED = "this CPU does not list it: bf16 needs AVX-512"
_BF16 = ("cpu_bfloat16_placement_pass", "cpu_bfloat16_pass")
_PIR_BF16 = (
    "cpu_bfloat16_type_placement_pass",
    "cpu_special_ops_bf16_pass",
    "cpu_bf16_quantize_squash_pass",
)
UNLISTED_PASSES: dict[str, dict[str, str]] = {
    "legacy": dict.fromkeys(_BF16, _NOT_LISTED),
    "pir": dict.fromkeys(_BF16 + _PIR_BF16, _NOT_LISTED),
}

# Any CPU lists these, but they rewrite nothing without AVX-512.
AVX512_PASSES = ("self_attention_fuse_pass",)

_TRAINING = {"sgd": "it is an optimiser step, which no inference program holds"}
_NOT_PLACED = "onednn_placement_pass leaves this op on the plain kernel"
_FROM_INT8 = "only the legacy pipeline's int8 passes introduce it"
_UNTRANSLATED = "PIR has no such op, and refuses a program that holds it"

UNREACHABLE_KERNELS: dict[str, dict[str, str]] = {
    "legacy": _TRAINING
    | {
        "pad3d": "the executor chooses the plain kernel, even for an op that is marked for oneDNN",
        "fused_conv3d": "the pass that introduces it is in none of this pipeline's lists",
    },
    "pir": _TRAINING
    | {
        "bilinear_interp": _UNTRANSLATED,
        "nearest_interp": _UNTRANSLATED,
        "depthwise_conv2d": "depthwise_conv_onednn_pass turns every such op into conv2d first",
        "elementwise_div": _NOT_PLACED,
        "expand_v2": _NOT_PLACED,
        "fusion_lstm": _NOT_PLACED,
        "matmul": "PIR translates this op into the newer matrix product",
        "mul": "PIR translates this op into the newer matrix product",
        "multi_gru": _FROM_INT8,
        "requantize": _FROM_INT8,
    },
}

# A fault of Paddle's is in the way, so these count as gaps.
BLOCKED_KERNELS: dict[str, dict[str, str]] = {
    "pir": dict.fromkeys(
        ("bilinear_interp_v2", "nearest_interp_v2"), "it is chosen, but raises an error at once"
    )
}

# The wheel lists these apart, but each is another entry to the same code, and counts once.
KERNEL_ALIASES = {
    "add_raw": "elementwise_add",
    "subtract_raw": "elementwise_sub",
    "multiply_raw": "elementwise_mul",
    "divide_raw": "elementwise_div",
    "max_raw": "reduce_max",
    "mean_raw": "reduce_mean",
    "min_raw": "reduce_min",
    "sum_raw": "reduce_sum",
    "batch_norm_infer": "batch_norm",
    "reshape": "reshape2",
    "split_with_num": "split",
    "squeeze_with_xshape": "squeeze2",
}

# The wheel lists kernels under their legacy op types. PIR reports these under other names.
FROM_PIR_NAMES = {
    "add": "elementwise_add",
    "subtract": "elementwise_sub",
    "multiply": "elementwise_mul",
    "divide": "elementwise_div",
    "max": "reduce_max",
    "mean": "reduce_mean",
    "min": "reduce_min",
    "sum": "reduce_sum",
    "add_n": "sum",
    "bilinear_interp": "bilinear_interp_v2",
    "nearest_interp": "nearest_interp_v2",
    "legacy_bilinear_interp": "bilinear_interp",
    "legacy_nearest_interp": "nearest_interp",
    "matmul": "matmul_v2",
    "legacy_matmul": "matmul",
    "matmul_with_flatten": "mul",
    "expand": "expand_v2",
    "flatten": "flatten_contiguous_range",
    "full": "fill_constant",
    "gaussian": "gaussian_random",
    "hardswish": "hard_swish",
    "squeeze": "squeeze2",
    "transpose": "transpose2",
}
