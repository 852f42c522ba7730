"""From a static PIR program to a ProgramConfig, by way of the model that it would be saved as."""

import tempfile
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import paddle
from paddle.static.pir_io import append_pir_fetch_ops

from fuzzsvc.autoscan.child.conversion import Unrepresentable, tensor_of
from fuzzsvc.formats.parameters import write_parameters
from fuzzsvc.formats.pir_import import from_model
from fuzzsvc.ir.errors import InvalidProgram
from fuzzsvc.ir.program import ProgramConfig, RunConfig
from fuzzsvc.ir.tensor import Array


def program_of(
    main: Any, startup: Any, feeds: Mapping[str, Any], fetched: Sequence[Any]
) -> ProgramConfig:
    """As in an executor, feeds that nothing reads are passed over."""
    weights = _initial_weights(main, startup)
    try:
        program = from_model(_model(main, fetched), write_parameters(weights))
    except InvalidProgram as error:
        raise Unrepresentable(error.rule, f"what fuzzsvc does not declare: {error}") from None
    read = {*program.outputs, *(name for op in program.ops for name in op.reads())}
    declared = {name: tensor for name, tensor in program.inputs.items() if name in read}
    if unfed := [name for name in declared if name not in feeds]:
        raise LookupError(f"self.feeds has no {unfed[0]!r}")
    fed = {name: tensor_of(feeds[name]) for name in declared}
    return replace(
        program,
        inputs={name: each if each.dynamic else fed[name] for name, each in declared.items()},
        runs=(RunConfig({name: fed[name] for name in declared if declared[name].dynamic}),),
    )


def _initial_weights(main: Any, startup: Any) -> dict[str, Array]:
    scope = paddle.static.Scope()
    paddle.static.Executor(paddle.CPUPlace()).run(startup, scope=scope)
    results = [op.result(0) for op in main.global_block().ops if op.name() == "builtin.parameter"]
    names = [each.name for each in results if each.persistable]
    return {name: tensor_of(scope.find_var(name).get_tensor()).values(name) for name in names}


def _model(main: Any, fetched: Sequence[Any]) -> bytes:
    """`save_inference_model` would rewrite the program, and a test may yield it again."""
    copies = paddle.pir.IrMapping()
    copy = main.clone(copies)
    for op in copy.global_block().ops:
        if op.has_attr("is_test"):
            op.set_bool_attr("is_test", True)  # As exporting a model does.
    with paddle.static.program_guard(copy):
        named = [(copies.look_up(each), f"fetch_{index}") for index, each in enumerate(fetched)]
        append_pir_fetch_ops(copy, named)
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "model.json")
        paddle.base.core.serialize_pir_program(copy, str(path))
        return path.read_bytes()
