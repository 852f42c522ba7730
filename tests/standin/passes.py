"""The stand-in's passes, under the names of Paddle's. They are right unless a fault is planted."""

from collections.abc import Callable
from dataclasses import dataclass
from itertools import pairwise

from tests.standin.graph import ONEDNN_OPS

PLACEMENT, BF16_PLACEMENT = "onednn_placement_pass", "cpu_bfloat16_placement_pass"
ACTIVATIONS = "relu relu6 leaky_relu clip abs sqrt gelu sigmoid hard_sigmoid swish hard_swish tanh"
ARITHMETIC = "elementwise_add elementwise_sub elementwise_mul elementwise_div"
MATMULS = "matmul matmul_v2"
FUSED_NAMES = {
    **{name: f"fused_{name}" for name in ("conv2d", "softplus", *ARITHMETIC.split())},
    **{"matmul": "fused_matmul", "matmul_v2": "fused_matmul", "transpose2": "fused_transpose"},
}


@dataclass(frozen=True, eq=False)
class Pass:
    legacy: str | None
    pir: str | None
    first: str  # The kernels at which its pattern starts,
    rest: tuple[str, ...] = ()  # and the types of each op after that.
    matches: Callable = lambda *ops: True  # Given the pattern's ops, the last first.
    last_is_main: bool = False
    follows_activation: bool = False
    needs_onednn: bool = True
    becomes: str = ""

    def name(self, config):
        return self.pir if config.pir else self.legacy

    def apply(self, graph, overlooked):
        """Whether it rewrote anything. `overlooked` names the precautions that it lacks."""
        fired, first = False, self.first.split()
        for kernel in graph.kernels():
            starts = kernel.main.type in first or kernel.name in first
            alive = kernel.ops[-1].kernel is kernel
            while starts and alive and (chain := self._match(kernel, overlooked)):
                self._rewrite(kernel, chain, self.name(graph.config))
                fired, alive = True, bool(self.rest) and not self.last_is_main
        return fired

    def _match(self, kernel, overlooked):
        chain, obstacles = [kernel.ops[-1]], set()
        if kernel.main.x.dtype != "float32":
            obstacles.add(kernel.main.x.dtype)
        elif not kernel.onednn and self.needs_onednn:
            return None
        if not self.follows_activation and any(op.type in ACTIVATIONS.split() for op in kernel.ops):
            obstacles.add("activation")
        for types in self.rest:
            head = chain[-1]
            free = (op for op in head.readers if len(op.kernel.ops) == 1)
            if not (tail := next((op for op in free if op.type in types.split()), None)):
                return None
            obstacles.update(["fetched"] * head.fetched, ["shared"] * (len(head.readers) > 1))
            chain.append(tail)
        return chain if obstacles <= overlooked and self.matches(*chain[::-1]) else None

    def _rewrite(self, kernel, chain, name):
        for head, tail in pairwise(chain):
            tail.kernel, tail.head = kernel, head
            kernel.ops.append(tail)
        chain[-1].rewritten_by = name
        kernel.passes.append(name)
        if self.last_is_main:
            kernel.main, kernel.name = chain[-1], chain[-1].type
        if self.needs_onednn:
            kernel.name = self.becomes or FUSED_NAMES.get(kernel.name, kernel.name)


def _fusion(legacy, pir, first, *rest, **fields):
    return Pass(legacy, pir, first, rest, **fields)


def _folds_weights(op, conv):
    slots = op.config.inputs.keys() - {"X"}
    return op.is_weight(*slots) and conv.type.endswith("conv2d") and conv.is_weight("Filter")


def _adds_bias(add, _):
    return add.is_weight("Y") and sum(size > 1 for size in add.node["Y"].shape) <= 1


def _has_one_operand(op, *_):
    return len(op.config.inputs) == 1


DEPTHWISE = _fusion(*["depthwise_conv_onednn_pass"] * 2, "depthwise_conv2d", becomes="conv2d")
SQUEEZE_TRANSPOSE = _fusion(
    *("squeeze2_transpose2_onednn_fuse_pass", "squeeze_transpose_onednn_fuse_pass"),
    *("squeeze2", "transpose2"),
    last_is_main=True,
)
CONV_BATCH_NORM = _fusion(
    *("conv_bn_fuse_pass", "conv2d_bn_onednn_fuse_pass", "conv2d", "batch_norm"),
    matches=_folds_weights,
    needs_onednn=False,
)
CONV_AFFINE = _fusion(
    "conv_affine_channel_onednn_fuse_pass", None, "conv2d", "affine_channel", matches=_folds_weights
)
CONV_BIAS = _fusion(
    *("conv_bias_onednn_fuse_pass", "conv2d_bias_fuse_pass", "conv2d", "elementwise_add"),
    matches=_adds_bias,
)
CONV_RESIDUAL = _fusion(
    *["conv_elementwise_add_onednn_fuse_pass"] * 2,
    *("conv2d", "elementwise_add"),
    matches=lambda add, _: add.node["X"].shape == add.node["Y"].shape,
)
SCALE_MATMUL = _fusion(
    *["scale_matmul_fuse_pass"] * 2,
    *("scale", MATMULS),
    matches=lambda _, scale: _has_one_operand(scale) and not scale["bias"],
    last_is_main=True,
)
MATMUL_TRANSPOSE_RESHAPE = _fusion(
    *("matmul_transpose_reshape_onednn_fuse_pass", "matmul_transpose_reshape_fuse_pass"),
    *(MATMULS, "transpose2", "reshape2"),
    matches=_has_one_operand,
)
MATMUL_ADD = _fusion(
    *("matmul_elementwise_add_onednn_fuse_pass", "matmul_elementwise_add_fuse_pass"),
    *(MATMULS, "elementwise_add"),
)
CONV_ACTIVATION, MATMUL_ACTIVATION, ARITHMETIC_ACTIVATION, SOFTPLUS_ACTIVATION = (
    _fusion(legacy, pir or legacy, first, ACTIVATIONS, matches=_has_one_operand)
    for legacy, pir, first in (
        ("conv_activation_onednn_fuse_pass", None, "conv2d fused_conv2d"),
        ("matmul_activation_onednn_fuse_pass", "matmul_activation_fuse_pass", MATMULS),
        ("elementwise_act_onednn_fuse_pass", None, ARITHMETIC),
        ("softplus_activation_onednn_fuse_pass", "softplus_activation_fuse_pass", "softplus"),
    )
)
OPERATOR_SCALE = _fusion(
    *["operator_scale_onednn_fuse_pass"] * 2,
    *(f"{ARITHMETIC} {MATMULS}", "scale"),
    matches=_has_one_operand,
    follows_activation=True,
)
OPERATOR_RESHAPE = _fusion(
    *("operator_reshape2_onednn_fuse_pass", "operator_reshape_onednn_fuse_pass"),
    *("transpose2", "reshape2"),
    matches=_has_one_operand,
)
PASSES = (
    *(DEPTHWISE, SQUEEZE_TRANSPOSE, CONV_BATCH_NORM, CONV_AFFINE, CONV_BIAS, CONV_RESIDUAL),
    *(CONV_ACTIVATION, SCALE_MATMUL, MATMUL_TRANSPOSE_RESHAPE, MATMUL_ADD, MATMUL_ACTIVATION),
    *(SOFTPLUS_ACTIVATION, ARITHMETIC_ACTIVATION, OPERATOR_SCALE, OPERATOR_RESHAPE),
)


def listed(config):
    """Each pass that this configuration runs, in order, by name."""
    if not config.optimised:
        return {}
    placing = dict.fromkeys((PLACEMENT, BF16_PLACEMENT)[: 1 + config.bf16] * config.onednn)
    fusing = {
        each.name(config): each
        for each in PASSES
        if config.onednn or not (each.needs_onednn or config.pir)
    }
    every = placing | fusing
    return {name: each for name, each in every.items() if name and name not in config.deleted}


def place(graph, name):
    """Chooses oneDNN's kernels, which have no float64, or their bf16 forms."""
    config = graph.config
    for op in graph.ops:
        if name == BF16_PLACEMENT:
            op.kernel.bf16 = op.kernel.onednn and op.type in config.bf16_ops
        elif op.type in ONEDNN_OPS and (config.pir or op.type in config.onednn_ops):
            op.kernel.onednn = op.result.dtype != "float64"
