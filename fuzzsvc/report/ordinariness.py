"""How ordinary a trigger is: the share of real architectures that can be expected to meet it.

scripts/count_architectures.py derives the table from exported models.
"""

import math
from collections.abc import Iterator
from functools import cache
from pathlib import Path

from pydantic import BaseModel

from fuzzsvc.ops.catalog import DECLARATIONS
from fuzzsvc.report.names import op_name
from fuzzsvc.triage.cause import Cause, TriggerOp
from fuzzsvc.triage.conditions import PROGRAM, Condition

TABLE = Path(__file__).with_name("architectures.json")


class OpCounts(BaseModel):
    """Each is a number of architectures."""

    count: int = 0  # That hold the op,
    readers: dict[str, int] = {}  # in which it feeds each other op,
    conditions: dict[str, int] = {}  # and in which it meets each condition, by `condition_key`.


class Table(BaseModel):
    architectures: list[str]
    ops: dict[str, OpCounts]  # By Paddle 3's name.


def condition_key(condition: Condition) -> str:
    return " ".join(filter(None, condition[1:]))


@cache
def table() -> Table:
    return Table.model_validate_json(TABLE.read_bytes())


def ordinariness(cause: Cause) -> float:
    """The share that holds its ops, times that of each condition, times how often it then fails."""
    total = len(table().architectures)
    choices = [_counts_of(op, cause.handover) for op in cause.ops]
    needs = {*cause.conditions, *cause.preconditions}
    # A pattern is at most as common as its rarest part.
    shares = [min(_parts(cause, choices, total)), _share(cause.failed, cause.tried)]
    # An export does not say how its predictor is used, so nothing is known of these.
    shares += [_share(0, 0) for each in needs if each.op == PROGRAM]
    for index, ops in enumerate(choices):
        keys = [condition_key(each) for each in needs if each.op == index]
        shares.append(_conditions_share(keys, list(ops.values()), total))
    return math.prod(shares)


def _counts_of(op: TriggerOp, handover: bool) -> dict[str, OpCounts]:
    """Of every op that could stand there. Only some hand over what a kernel misreads."""
    op = op.model_copy(update={"incidental": False}) if handover else op
    names = {op_name(each) for each in (*DECLARATIONS, *op.types) if op.accepts(each)}
    return {name: table().ops.get(name, OpCounts()) for name in names}


def _parts(cause: Cause, choices: list[dict[str, OpCounts]], total: int) -> Iterator[float]:
    """The share of each op, and of each pair of an op and its reader."""
    own = [_share(max(each.count for each in ops.values()), total) for ops in choices]
    yield from own
    for reader, op in enumerate(cause.ops):
        for producer in op.producers:
            counts = (each.readers for each in choices[producer].values())
            most = max(each.get(name, 0) for each in counts for name in choices[reader])
            # A pair that was never seen is the rarer, the rarer its ops are.
            yield _share(most, total) * (1 if most else own[producer] * own[reader])


def _conditions_share(keys: list[str], ops: list[OpCounts], total: int) -> float:
    """Among the architectures that hold one of these ops."""

    def meeting(op: OpCounts) -> float:
        shares = (_share(op.conditions.get(key, 0), op.count) for key in keys)
        return _share(op.count, total) * math.prod(shares)

    return max(map(meeting, ops)) / _share(max(op.count for op in ops), total)


def _share(count: int, total: int) -> float:
    """Jeffreys's estimate. What was never seen is rare but possible, and no data give one half."""
    return (count + 0.5) / (total + 1)
