"""Runs many programs on one predictor, since creating it is most of the cost.

A batch only screens: the caller runs alone whatever fails in it or shows something new.
"""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from fuzzsvc.ir.names import renamed, tensor_names
from fuzzsvc.ir.pipelines import Pipeline
from fuzzsvc.ir.program import ProgramConfig, Settings
from fuzzsvc.runner.outcome import Outcome
from fuzzsvc.transform.reshaping import size_of

MAX_ELEMENTS = 500_000  # Beyond this, computing costs more than the predictor.
MAX_OPS, MAX_LEGACY_OPS = 200, 100  # Of one batch. Legacy passes slow down more than linearly.
MAX_RISK = 0.3  # One error spoils a batch, and finding its source costs as much as several.


def can_share_reference(program: ProgramConfig) -> bool:
    return len(program.runs) == 1 and size_of(program) <= MAX_ELEMENTS


def can_share(program: ProgramConfig) -> bool:
    """With programs of the same precision and, if they are a test file's, the same passes."""
    return (
        can_share_reference(program)
        and program.predictors == 1
        and not (program.earlier or program.steps or program.runs[0].fresh_thread)
        and program.precision != "int8"
        and replace(program.settings, passes=None, extra_passes=(), pir_passes=None) == Settings()
    )


def has_room(ops: int, risk: float, pipeline: Pipeline) -> bool:
    """For a batch of this many ops, in which this many members are expected to fail."""
    most = MAX_OPS if pipeline.pir else MAX_LEGACY_OPS
    return ops <= most and risk <= MAX_RISK


def apart(program: ProgramConfig, position: int) -> ProgramConfig:
    """With names that no other member has."""
    names = tensor_names(program)
    return renamed(program, {name: f"m{position}_{number}" for number, name in enumerate(names)})


def merge(members: Sequence[ProgramConfig]) -> ProgramConfig:
    """One program, from members that are `apart`."""
    run = {name: each for member in members for name, each in member.runs[0].inputs.items()}
    return ProgramConfig(
        ops=tuple(op for member in members for op in member.ops),
        inputs={name: each for member in members for name, each in member.inputs.items()},
        weights={name: each for member in members for name, each in member.weights.items()},
        outputs=tuple(name for member in members for name in member.outputs),
        runs=(replace(members[0].runs[0], inputs=run),),
        precision=members[0].precision,
        settings=members[0].settings,
        tolerance=max(
            (member.tolerance for member in members),
            key=lambda each: (each.absolute, each.relative),
        ),
    )


def split(outcome: Outcome, members: Sequence[ProgramConfig]) -> Iterator[Outcome]:
    """Each member's share of a completed outcome."""
    start = 0
    for member in members:
        stop = start + len(member.outputs)
        yield Outcome([outcome.calls[0][start:stop]], seconds=outcome.seconds)
        start = stop
