"""Writes a legacy op as a Paddle 3 user would, where that takes more than a sibling's name."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from fuzzsvc.ir.names import unused_name
from fuzzsvc.ir.program import OpConfig, ProgramConfig
from fuzzsvc.ir.tensor import Shape
from fuzzsvc.ops.catalog import DECLARATIONS
from fuzzsvc.ops.declaration import Node
from fuzzsvc.ops.inference import node_of
from fuzzsvc.transform import edits
from fuzzsvc.transform.reshaping import with_shapes


def equivalents(program: ProgramConfig, index: int) -> Iterator[ProgramConfig]:
    """Their shapes may need repair."""
    op, signatures = program.ops[index], edits.signatures_of(program)[0]
    if op.type not in DECLARATIONS or not signatures.keys() >= set(op.reads()):
        return
    node, rewrite = node_of(op, signatures), _Rewrite(program, index)
    match op.type:
        case "mul":
            rewrite.add("matmul_v2", X=node["X"].name, Y=node["Y"].name)
        case "matmul" if node.attrs["alpha"] != 1:
            scaled = rewrite.add("scale", {"scale": node.attrs["alpha"]}, X=node["X"].name)
            rewrite.add(op.type, {**op.attrs, "alpha": 1.0}, X=scaled, Y=node["Y"].name)
        case "fc":
            result = rewrite.add("matmul_v2", X=node["Input"].name, Y=node["W"].name)
            if "Bias" in node:
                result = rewrite.add("elementwise_add", X=result, Y=node["Bias"].name)
            if node.attrs["activation_type"] in DECLARATIONS:
                rewrite.add(node.attrs["activation_type"], X=result)
        case "affine_channel":
            after = 0 if node.attrs["data_layout"] == "NHWC" else node["X"].rank - 2
            scale, bias = (rewrite.padded(node, slot, after) for slot in ("Scale", "Bias"))
            scaled = rewrite.add("elementwise_mul", X=node["X"].name, Y=scale)
            rewrite.add("elementwise_add", X=scaled, Y=bias)
        case "flatten2":
            rewrite.reshaped(node["X"].name, signatures[rewrite.result].shape)
        case "shape":
            rewrite.add("shape64", input=node["Input"].name)
        case "pool2d" if node.attrs["global_pooling"]:
            kept = {name: node.attrs[name] for name in ("pooling_type", "data_format")}
            rewrite.add(op.type, kept | {"adaptive": True, "ksize": [1, 1]}, X=node["X"].name)
        case _ if node.attrs.get("reduce_all"):
            every = {"reduce_all": False, "dim": list(range(node["X"].rank))}
            rewrite.add(op.type, {**op.attrs, **every}, X=node["X"].name)
        case _ if DECLARATIONS[op.type].family == "elementwise" and node.attrs.get("axis", -1) >= 0:
            lower, higher = sorted("YX", key=lambda slot: node[slot].rank)
            after = node[higher].rank - node[lower].rank - node.attrs["axis"]
            operands = {higher: node[higher].name, lower: rewrite.padded(node, lower, after)}
            rewrite.add(op.type, {}, **operands)
    if rewrite.ops:
        yield rewrite.finished()


class _Rewrite:
    """The ops that take the place of one. The last of them writes its result."""

    def __init__(self, program: ProgramConfig, index: int) -> None:
        self.program, self.index = program, index
        self.result = next(iter(edits.main_results(program.ops[index])), "")
        self.ops: list[OpConfig] = []

    def add(self, op_type: str, attrs: dict[str, Any] | None = None, /, **operands: str) -> str:
        name = f"{unused_name(self.program, 'step')}{len(self.ops)}"
        inputs = {slot: (each,) for slot, each in operands.items()}
        outputs = {next(iter(DECLARATIONS[op_type].output_slots)): (name,)}
        within = self.program.ops[self.index].within
        self.ops.append(OpConfig(op_type, inputs, outputs, attrs or {}, within=within))
        return name

    def reshaped(self, name: str, shape: Shape) -> str:
        return self.add("reshape2", {"shape": list(shape)}, X=name)

    def padded(self, node: Node, slot: str, ones: int) -> str:
        """With so many more dimensions of 1 at its end, so that it broadcasts as it did."""
        name = node[slot].name
        if name in edits.leaves_of(self.program):
            self.program = with_shapes(self.program, [name], lambda shape: shape + (1,) * ones)
            return name
        return self.reshaped(name, node[slot].shape + (1,) * ones) if ones else name

    def finished(self) -> ProgramConfig:
        *first, last = self.ops
        last = replace(last, outputs=dict.fromkeys(last.outputs, (self.result,)))
        ops = self.program.ops
        return replace(self.program, ops=(*ops[: self.index], *first, last, *ops[self.index + 1 :]))
