"""From a paddle.nn.Layer to a ProgramConfig, by calling it in a static program of the old IR."""

import contextlib
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import paddle
from paddle.base import framework

from fuzzsvc.autoscan.child.conversion import Unrepresentable, attributes_of, slots_of, tensor_of
from fuzzsvc.ir.program import OpConfig, ProgramConfig, RunConfig
from fuzzsvc.ir.tensor import Array

# Attributes that Paddle puts on every op, for training and for its error messages.
BOOKKEEPING = {
    "op_callstack",
    "op_device",
    "op_namescope",
    "op_role",
    "op_role_var",
    "with_quant_attr",
}


class Tracer:
    """Nets are built, and called any number of times, in one program. Each call is cut out."""

    def __init__(self) -> None:
        self.main = framework.Program()
        self.startup = framework.Program()
        self._scope = paddle.static.Scope()
        self._initialised_ops = 0

    def trace(
        self, net: Any, data: Sequence[Array], declared_shapes: Sequence[Sequence[int | None]]
    ) -> ProgramConfig:
        fed = {paddle.utils.unique_name.generate("input"): tensor_of(each) for each in data}
        inputs = dict(fed)
        for name, declared in zip(fed, declared_shapes, strict=False):
            shape = tuple(-1 if size is None else int(size) for size in declared)
            if -1 in shape:
                inputs[name] = replace(fed[name], shape=shape, data=None)
        net.eval()
        returned = net(
            *(paddle.static.data(name, each.shape, each.dtype) for name, each in inputs.items())
        )
        framework.process_type_promotion(self.main)  # As exporting a model does.
        results = paddle.utils.flatten(returned)
        outputs = [each.name for each in results if isinstance(each, framework.Variable)]
        ops = self._ops_behind(outputs)
        if not ops:
            raise Unrepresentable("no-op", "at least one op")
        read = dict.fromkeys([*(name for op in ops for name in op.reads()), *outputs])
        inputs = {name: tensor for name, tensor in inputs.items() if name in read}
        variables = self.main.global_block().vars
        return ProgramConfig(
            ops=tuple(ops),
            inputs=inputs,
            weights={
                name: tensor_of(self._weight(name)) for name in read if variables[name].persistable
            },
            outputs=tuple(dict.fromkeys(outputs)),
            runs=(RunConfig({name: fed[name] for name in inputs if inputs[name].dynamic}),),
        )

    def _ops_behind(self, outputs: Sequence[str]) -> list[OpConfig]:
        needed = set(outputs)
        ops = []
        for op in reversed(self.main.global_block().ops):
            if needed.intersection(op.output_arg_names):
                needed.update(op.input_arg_names)
                ops.append(self._converted(op))
        return ops[::-1]

    def _converted(self, op: Any) -> OpConfig:
        names = sorted(set(op.desc.attr_names(True)) - BOOKKEEPING)
        attributes = {name: self._attribute(op, name) for name in names}
        if "is_test" in attributes:
            attributes["is_test"] = True  # As exporting a model does.
        inputs = slots_of({slot: op.input(slot) for slot in op.input_names})
        outputs = slots_of({slot: op.output(slot) for slot in op.output_names})
        return OpConfig(op.type, inputs, outputs, attributes_of(attributes))

    def _attribute(self, op: Any, name: str) -> Any:
        kind = op.desc.attr_type(name, True)
        if kind in (paddle.base.core.AttrType.BLOCK, paddle.base.core.AttrType.BLOCKS):
            raise Unrepresentable("unsupported-attribute", "control flow")
        return op.desc.attr(name, True)

    def _weight(self, name: str) -> Array:
        if self._initialised_ops < (count := len(self.startup.global_block().ops)):
            self._initialised_ops = count
            paddle.static.Executor(paddle.CPUPlace()).run(self.startup, scope=self._scope)
        return np.array(self._scope.find_var(name).get_tensor())


@contextlib.contextmanager
def tracing(seed: int) -> Iterator[Tracer]:
    paddle.enable_static()  # The test may have left it.
    paddle.seed(seed)  # For the nets' parameters.
    tracer = Tracer()
    with framework.program_guard(tracer.main, tracer.startup), paddle.utils.unique_name.guard():
        yield tracer


def enter_static_mode(old_ir: bool) -> None:
    """Call this in the main thread: the mode is per thread, and new ones inherit it."""
    paddle.enable_static()
    if old_ir:
        paddle.pir_utils.OldIrGuard().__enter__()  # For good, as the process serves only one file.
