"""Wider forms of a known trigger, so that the next failure like it needs no reduction."""

from collections.abc import Sequence

from fuzzsvc.ir.program import ProgramConfig
from fuzzsvc.transform.edits import producers_of
from fuzzsvc.triage.cause import Cause, TriggerOp


def with_any_neighbours(cause: Cause) -> Cause:
    """Only the ops that something is odd about keep their types."""
    if not any(op.conditions for op in cause.ops):
        return cause
    ops = [op.model_copy(update={"incidental": not op.conditions}) for op in cause.ops]
    return cause.model_copy(update={"ops": ops})


def with_any_ops(cause: Cause) -> Cause:
    """Only its conditions and wiring are left."""
    ops = [op.model_copy(update={"incidental": True}) for op in cause.ops]
    return cause.model_copy(update={"ops": ops})


def stretched(cause: Cause, program: ProgramConfig, indices: Sequence[int]) -> Cause | None:
    """With the ops that lie between the trigger's in this program. None if there are none."""
    producers = producers_of(program)
    after, before = set(indices), set(indices)
    for index, feeders in enumerate(producers):
        if not after.isdisjoint(feeders):
            after.add(index)
    for index in reversed(range(len(producers))):
        if index in before:
            before.update(producers[index])
    order = sorted(after & before)
    if len(order) == len(indices):
        return None
    own = dict(zip(indices, cause.ops, strict=True))
    ops = []
    for index in order:
        op = own.get(index) or TriggerOp(types=[program.ops[index].type], incidental=True)
        feeders = [order.index(each) for each in producers[index] if each in order]
        ops.append(op.model_copy(update={"producers": feeders}))
    return cause.model_copy(update={"ops": ops})
