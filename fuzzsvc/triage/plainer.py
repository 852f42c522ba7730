"""Finds the variations of a program that lack a given condition.

No variation is labelled: what it removes is read from the result, so triggers and recognition draw
on the same few edits, for any declared op.
"""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from functools import lru_cache
from itertools import count, islice
from random import Random

from fuzzsvc.ir.errors import InvalidProgram
from fuzzsvc.ir.program import ProgramConfig
from fuzzsvc.ops.builder import Builder
from fuzzsvc.transform.variations import neutralising, valid
from fuzzsvc.triage.conditions import (
    PROGRAM,
    Condition,
    conditions_of,
)

REDRAWS = 80
MAX_VARIATIONS = 300  # Ample for a reduced program, and a bound on the time for any other.


class Plainer:
    """The valid variations of a program that take conditions away, found as they are needed."""

    def __init__(self, program: ProgramConfig) -> None:
        self._program = program
        self._conditions = conditions_of(program).keys()
        self._found: list[tuple[ProgramConfig, set[Condition], int]] = []
        self._pending = valid(program, islice(neutralising(program), MAX_VARIATIONS))

    def without(self, condition: Condition) -> Iterator[tuple[ProgramConfig, set[Condition]]]:
        """Each with all that it removes. Those that change the least else come first."""
        for position in count():
            if position == len(self._found) and not self._find_one():
                break
            variation, removed, added = self._found[position]
            if removed == {condition} and not added:
                yield variation, removed
        others = [each for each in self._found if condition in each[1]]
        others.sort(key=lambda each: (each[2], len(each[1])))
        yield from ((each, gone) for each, gone, added in others if added or len(gone) > 1)
        if not others and condition.op != PROGRAM and not condition.text.startswith("a dimension"):
            yield from self._redrawn(condition)

    def _redrawn(self, condition: Condition) -> Iterator[tuple[ProgramConfig, set[Condition]]]:
        """Where attributes are tied to shapes no edit works, but the op's generator knows how."""
        drawn = [each for each in _redraws(self._program) if condition not in conditions_of(each)]
        drawn.sort(key=lambda each: len(conditions_of(each).keys() ^ self._conditions))
        for each in drawn:
            yield each.with_data(), self._conditions - conditions_of(each).keys()

    def _find_one(self) -> bool:
        for variation in self._pending:
            now = conditions_of(variation).keys()
            if removed := self._conditions - now:
                self._found.append((variation, removed, len(now - self._conditions)))
                return True
        return False


@lru_cache(maxsize=1)
def _redraws(program: ProgramConfig) -> list[ProgramConfig]:
    """Other programs of the same single op, with the same settings."""
    drawn = []
    for seed in range(REDRAWS * (len(program.ops) == len(program.runs) == 1)):
        builder = Builder(Random(seed))
        with suppress(InvalidProgram):
            builder.fetch(builder.grow(program.ops[0].type))
            drawn.append(
                replace(builder.finish(), precision=program.precision, settings=program.settings)
            )
    return [each for each in drawn if len(each.ops) == 1]
