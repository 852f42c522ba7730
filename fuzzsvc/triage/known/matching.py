"""Finds the triggers of known causes in a program, without running it."""

from collections import defaultdict
from collections.abc import Iterator
from functools import cached_property
from itertools import islice
from typing import NamedTuple

from fuzzsvc.ir.program import ProgramConfig
from fuzzsvc.transform.edits import producers_of
from fuzzsvc.triage import group
from fuzzsvc.triage.records.cause import Cause, TriggerOp, family_of
from fuzzsvc.triage.records.conditions import (
    PROGRAM,
    Condition,
    attribute_conditions,
    conditions_of,
)

ANY_OP = "*"
MAX_PLACES = 3  # For one trigger in one program.
# Passes fold these into the op before them, so a later pass finds its pattern across them.
FOLDED = ("batch_norm", "affine_channel", "elementwise_add", "scale", "dropout")
MAX_FOLDED = 2  # In a row, as a bias and a norm are.


class Pattern(NamedTuple):
    """A variant's trigger, or the ops of a failure that turned out to be an occurrence of it."""

    variant_id: int
    ops: list[TriggerOp]
    conditions: list[Condition]
    preconditions: list[Condition]

    @classmethod
    def of(cls, variant_id: int, program: ProgramConfig, conditions: list[Condition]) -> "Pattern":
        ops = [
            TriggerOp(types=[op.type], producers=producers)
            for op, producers in zip(program.ops, producers_of(program), strict=True)
        ]
        return cls(variant_id, ops, conditions, [])


class Match(NamedTuple):
    pattern: Pattern
    indices: tuple[int, ...]  # Of the pattern's ops in the program.
    between: tuple[int, ...] = ()  # Of the `FOLDED` ops that stand between those.

    def placed(self, conditions: list[Condition]) -> list[Condition]:
        return [
            each if each.op == PROGRAM else each.at(self.indices[each.op]) for each in conditions
        ]


class KnownCauses:
    def __init__(self) -> None:
        self.causes: dict[int, Cause] = {}  # By variant.
        self.profiles: dict[int, group.Profile] = {}
        self._contagious: set[frozenset[Condition]] = set()
        # By the family of a pattern's main op, each with all the conditions that it needs.
        self._patterns: dict[str, list[tuple[Pattern, set[Condition]]]] = defaultdict(list)

    def learn(self, variant_id: int, cause: Cause) -> None:
        self.causes[variant_id], self.profiles[variant_id] = cause, group.profile(cause)
        if cause.cost:  # Its programs give right values, so nothing is to be steered round.
            return
        self.add_pattern(Pattern(variant_id, cause.ops, cause.conditions, cause.preconditions))
        own = frozenset(each.at(0) for each in cause.conditions if each.op != PROGRAM)
        if cause.spreads and len(own) == len(cause.conditions) > 0:
            self._contagious.add(own)

    def add_pattern(self, pattern: Pattern) -> None:
        """For the life of this object only."""
        family = next((op.family for op in pattern.ops[::-1] if not op.incidental), ANY_OP)
        needs = {each.at(0) for each in (*pattern.conditions, *pattern.preconditions)}
        if (pattern, needs) not in self._patterns[family]:
            self._patterns[family].append((pattern, needs))

    def is_contagious(self, program: ProgramConfig) -> bool:
        """Whether it may spoil the other members of a batch. Only attributes are looked at."""
        held = (
            set(attribute_conditions(op)) for op in program.ops if op.attrs and self._contagious
        )
        return any(own >= wanted for own in held for wanted in self._contagious)

    def matches(self, program: ProgramConfig) -> Iterator[Match]:
        view = _View(program)
        for family in dict.fromkeys((ANY_OP, *(family_of(op.type) for op in program.ops))):
            for pattern, needs in self._patterns.get(family, ()):
                if not needs or needs <= view.anywhere:
                    culprits = self.causes[pattern.variant_id].culprits.values()
                    folds = any(each.passes for each in culprits)
                    yield from islice(view.embeddings(Match(pattern, ()), folds), MAX_PLACES)


class _View:
    """What patterns ask about a program, worked out once and only if some pattern does."""

    def __init__(self, program: ProgramConfig) -> None:
        self._program = program

    @cached_property
    def anywhere(self) -> set[Condition]:
        return {each.at(0) for each in conditions_of(self._program)}

    @cached_property
    def _ways(self) -> list[dict[int, tuple[int, ...]]]:
        """For each op, those that feed it directly or across folded ops, each with these."""
        ways: list[dict[int, tuple[int, ...]]] = []
        for producers in producers_of(self._program):
            across = {
                source: (*between, each)
                for each in producers
                if each < len(ways) and self._program.ops[each].type in FOLDED
                for source, between in ways[each].items()
                if len(between) < MAX_FOLDED
            }
            ways.append(across | dict.fromkeys(producers, ()))
        return ways

    def embeddings(self, match: Match, folds: bool) -> Iterator[Match]:
        """The ways to place the rest of the pattern's ops."""
        pattern, placed = match.pattern, match.indices
        if len(placed) == len(pattern.ops):
            yield match
            return
        wanted = pattern.ops[len(placed)]
        feeders = [placed[each] for each in wanted.producers]
        own = [c for c in (*pattern.conditions, *pattern.preconditions) if c.op == len(placed)]
        for index, op in enumerate(self._program.ops):
            if index in placed or index in match.between or not wanted.accepts(op.type):
                continue
            if not all(each in self._ways[index] for each in feeders):
                continue
            between = tuple(n for each in feeders for n in self._ways[index][each])
            if (folds or not between) and all(
                each.at(index) in conditions_of(self._program) for each in own
            ):
                further = Match(pattern, (*placed, index), match.between + between)
                yield from self.embeddings(further, folds)
