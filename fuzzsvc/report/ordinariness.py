"""How ordinary a trigger is: the share of real architectures that can be expected to meet it.

scripts/count_architectures.py derives the table from exported models.
"""

import math
import operator
from collections.abc import Iterable
from functools import cache, reduce
from pathlib import Path
from typing import NamedTuple, get_args

from pydantic import BaseModel

from fuzzsvc.ir.tensor import DataType
from fuzzsvc.ops.catalog import DECLARATIONS
from fuzzsvc.report.names import op_name
from fuzzsvc.triage.records.cause import Cause
from fuzzsvc.triage.records.conditions import PROGRAM, Condition, Kind

TABLE = Path(__file__).with_name("architectures.json")

IN_OTHER_MODEL: dict[Kind, Kind] = {
    "other-channels-last": "channels-last",
    "other-attribute": "not-default",
}

Architectures = int  # A set of them, with one bit for each.


class Usage(NamedTuple):
    """All the ops of one type that meet the same conditions."""

    name: str  # Paddle 3's.
    conditions: frozenset[str]  # By `condition_key`.
    architectures: Architectures
    # The usages whose results they read, each with the position of the slot, and where they do.
    producers: list[tuple[int, int, Architectures]]


class Table(BaseModel):
    architectures: list[str]
    usages: list[Usage]


def condition_key(condition: Condition) -> str:
    return " ".join(filter(None, condition[1:]))


DATA_TYPES = {condition_key(Condition(0, "data-type", value=each)) for each in get_args(DataType)}


@cache
def table() -> Table:
    return Table.model_validate_json(TABLE.read_bytes())


def ordinariness(*causes: Cause) -> float:
    """Of the variants of one finding: each architecture counts by its likeliest to fail."""
    total = len(table().architectures)
    found = [(_chance_of_failing(each), _holders(each)) for each in causes]
    seen = sum(max(chance * (held >> bit & 1) for chance, held in found) for bit in range(total))
    unseen = sum(_chance_of_failing(each) * _unseen_share(each) for each in causes)
    return min(seen / (total + 1) + unseen, 1)


@cache
def share_holding(op_type: str) -> float:
    name = op_name(op_type)
    holding = _union(each.architectures for each in table().usages if each.name == name)
    return _share(holding.bit_count(), len(table().architectures))


def _chance_of_failing(cause: Cause) -> float:
    of_use = (each for each in {*cause.conditions, *cause.preconditions} if each.op == PROGRAM)
    return _share(cause.failed, cause.tried) * math.prod(map(_chance_of_use, of_use))


def _chance_of_use(condition: Condition) -> float:
    """An export does not say how its predictor is used, but does say what other models hold."""
    if condition.kind not in IN_OTHER_MODEL:
        return _share(0, 0)
    key = condition_key(condition._replace(kind=IN_OTHER_MODEL[condition.kind]))
    holding = _union(each.architectures for each in table().usages if key in each.conditions)
    return _share(0, 0) * _share(holding.bit_count(), len(table().architectures))


def _holders(cause: Cause) -> Architectures:
    """Those that hold its ops, wired as they are, each with all its conditions."""
    matched: list[dict[int, Architectures]] = []  # For each op: where a usage can stand for it.
    for index, op in enumerate(cause.ops):
        wanted = _conditions(cause, index)
        matched.append({})
        for number, usage in _usages(cause, index).items():
            # A trigger that names no data type was tried on float32 alone, and sizes are int64.
            typed = usage.conditions & DATA_TYPES
            held = usage.architectures if typed <= wanted <= usage.conditions else 0
            for producer in op.producers if held else ():
                held &= _union(
                    matched[producer].get(other, 0) & where
                    for other, slot, where in usage.producers
                    if op.slots.get(producer, slot) == slot
                )
            matched[index][number] = held
    return reduce(operator.and_, (_union(each.values()) for each in matched))


def _unseen_share(cause: Cause) -> float:
    """What the table lacks is rare but possible, and the rarer, the rarer its parts are."""
    total, shares = len(table().architectures), []
    for index in range(len(cause.ops)):
        usages = _usages(cause, index).values()
        holding = _union(each.architectures for each in usages).bit_count()
        shares.append(_share(holding, total))
        for key in _conditions(cause, index):
            meeting = _union(each.architectures for each in usages if key in each.conditions)
            shares.append(_share(meeting.bit_count(), holding))
    return min(math.prod(shares), _share(0, total))


def _usages(cause: Cause, index: int) -> dict[int, Usage]:
    """Of every op that could stand there. Only some hand over what a kernel misreads."""
    op = cause.ops[index]
    op = op.model_copy(update={"incidental": False}) if cause.handover else op
    names = {op_name(each) for each in (*DECLARATIONS, *op.types) if op.accepts(each)}
    return {number: each for number, each in enumerate(table().usages) if each.name in names}


def _conditions(cause: Cause, index: int) -> set[str]:
    needs = (*cause.conditions, *cause.preconditions)
    return {condition_key(each) for each in needs if each.op == index}


def _union(sets: Iterable[Architectures]) -> Architectures:
    return reduce(operator.or_, sets, 0)


def _share(count: int, total: int) -> float:
    """Jeffreys's estimate. What was never seen is rare but possible, and no data give one half."""
    return (count + 0.5) / (total + 1)
