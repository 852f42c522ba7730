"""The names of a program's tensors."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

from fuzzsvc.ir.blocks import renamed_blocks
from fuzzsvc.ir.program import OpConfig, ProgramConfig, Slots
from fuzzsvc.ir.tensor import TensorConfig


def tensor_names(program: ProgramConfig) -> dict[str, None]:
    """Every name, as an ordered set."""
    written = (name for op in program.ops for name in op.writes())
    return dict.fromkeys((*program.inputs, *program.weights, *written))


def renamed(program: ProgramConfig, names: Mapping[str, str]) -> ProgramConfig:
    """Draws depend on the name, so the result carries its data."""

    def tensors(old: Mapping[str, TensorConfig]) -> dict[str, TensorConfig]:
        return {names.get(name, name): tensor.with_data(name) for name, tensor in old.items()}

    return replace(
        program,
        ops=renamed_ops(program.ops, names),
        inputs=tensors(program.inputs),
        weights=tensors(program.weights),
        outputs=tuple(names.get(name, name) for name in program.outputs),
        runs=tuple(replace(run, inputs=tensors(run.inputs)) for run in program.runs),
    )


def renamed_ops(ops: Sequence[OpConfig], names: Mapping[str, str]) -> tuple[OpConfig, ...]:
    return tuple(
        OpConfig(
            op.type,
            renamed_slots(op.inputs, names),
            renamed_slots(op.outputs, names),
            op.attrs,
            {names.get(name, name): dtype for name, dtype in op.output_dtypes.items()},
            op.within,
            op.verbatim,
        )
        for op in renamed_blocks(ops, lambda name: names.get(name, name))
    )


def renamed_slots(slots: Slots, names: Mapping[str, str]) -> Slots:
    return {slot: tuple([names.get(name, name) for name in each]) for slot, each in slots.items()}


def unused_name(program: ProgramConfig, stem: str) -> str:
    """Longer than any that the program has, so it also serves as a prefix."""
    return f"{stem}_" + "_" * max(map(len, tensor_names(program)))
