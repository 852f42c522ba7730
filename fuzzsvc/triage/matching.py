"""Finds the triggers of known causes in a program, without running it."""

from collections import Counter, defaultdict
from collections.abc import Hashable, Iterator
from functools import cached_property
from itertools import islice

from fuzzsvc.ir.program import ProgramConfig
from fuzzsvc.transform.edits import producers_of
from fuzzsvc.triage import forms
from fuzzsvc.triage.cause import Cause, TriggerOp
from fuzzsvc.triage.conditions import (
    SHARED_OPERAND,
    conditions_by_op,
    op_conditions,
    program_conditions,
)

Match = tuple[int, tuple[int, ...]]  # A variant's id, and the index of each of its trigger's ops.

VARIANTS_TO_WIDEN = 3
HOLDERS_TO_WIDEN = 3  # Types of op on which one oddity has caused one finding.
ANY_OP = "*"
MAX_PLACES = 3  # For one trigger in one program.


class KnownCauses:
    def __init__(self) -> None:
        self.causes: dict[int, Cause] = {}
        self.findings: dict[int, int] = {}  # By variant.
        self.variant_counts: Counter[int] = Counter()  # By finding.
        # What makes an op spoil another that it is not even connected to.
        self._contagious: set[frozenset[str]] = set()
        self._aliases: dict[int, int] = {}
        self._outlines: set[tuple[int, str]] = set()
        self._holders: dict[Hashable, set[str]] = defaultdict(set)
        # By the type of a trigger's main op, then by variant: all the conditions that it needs.
        self._by_op: dict[str, dict[int, frozenset[str]]] = defaultdict(dict)

    def learn(self, variant_id: int, finding_id: int, cause: Cause) -> None:
        """A stored variant. Once a finding has shown beside several ops, any neighbour will do."""
        self._add(variant_id, finding_id, cause)
        self.variant_counts[finding_id] += 1
        anchors = [op for op in cause.ops if op.conditions]
        if not anchors or len(anchors) == len(cause.ops):
            return
        if self.variant_counts[finding_id] > VARIANTS_TO_WIDEN:
            self.add_form(variant_id, forms.with_any_neighbours(cause))
        if len(anchors) == 1:
            holders = self._holders[finding_id, *anchors[0].conditions]
            holders.add(anchors[0].types[0])
            if len(holders) > HOLDERS_TO_WIDEN:
                self.add_form(variant_id, forms.with_any_ops(cause))

    def add_form(self, variant_id: int, cause: Cause) -> None:
        """Remember another trigger for a variant, for the life of this object only."""
        finding_id = self.findings[variant_id]
        outline = finding_id, _outline(cause)
        if outline not in self._outlines:
            alias = -len(self._aliases) - 1
            self._aliases[alias] = self.stored_id(variant_id)
            self._add(alias, finding_id, cause)

    def _add(self, variant_id: int, finding_id: int, cause: Cause) -> None:
        types = next((op.types for op in cause.ops if not op.incidental), [ANY_OP])
        needs = frozenset(cause.conditions).union(*(op.conditions for op in cause.ops))
        for op_type in types:
            self._by_op[op_type][variant_id] = needs
        if contagion := _contagion(cause):
            self._contagious.add(contagion)
        self._outlines.add((finding_id, _outline(cause)))
        self.causes[variant_id], self.findings[variant_id] = cause, finding_id

    def stored_id(self, variant_id: int) -> int:
        return self._aliases.get(variant_id, variant_id)

    def is_contagious(self, program: ProgramConfig) -> bool:
        """Whether it may spoil the other members of a batch. Only attributes are looked at."""
        held = (set(op_conditions(op, [])) for op in program.ops if op.attrs and self._contagious)
        return any(texts >= wanted for texts in held for wanted in self._contagious)

    def matches(self, program: ProgramConfig) -> Iterator[Match]:
        view = _View(program)
        plausible = {
            variant_id
            for op_type in self._by_op.keys() & {ANY_OP, *view.types}
            for variant_id, needs in self._by_op[op_type].items()
            if needs <= view.conditions
        }
        for variant_id in sorted(plausible):
            ops = self.causes[variant_id].ops
            if all(op.incidental or not view.types.isdisjoint(op.types) for op in ops):
                for indices in islice(view.embeddings(ops, ()), MAX_PLACES):
                    yield variant_id, indices


def _outline(cause: Cause) -> str:
    """The same for two triggers that match the same programs, with the same blame."""
    ops = [(op.incidental or op.types, op.conditions, op.producers) for op in cause.ops]
    cures = {pipeline: culprit.cure for pipeline, culprit in cause.culprits.items()}
    return repr((ops, cause.conditions, cures))


def _contagion(cause: Cause) -> frozenset[str] | None:
    """What is odd about the one odd op of a trigger whose ops have no tensor in common."""
    odd = [frozenset(op.conditions) for op in cause.ops if op.conditions]
    apart = len(cause.ops) > 1 and not any(op.producers for op in cause.ops)
    if apart and len(odd) == 1 and SHARED_OPERAND not in odd[0] and not cause.conditions:
        return odd[0]
    return None


class _View:
    """What triggers ask about a program, worked out once and only if some trigger does."""

    def __init__(self, program: ProgramConfig) -> None:
        self.types = {op.type for op in program.ops}
        self._program = program

    @cached_property
    def conditions(self) -> set[str]:
        return set(program_conditions(self._program)).union(*self._by_op)

    def embeddings(
        self, ops: list[TriggerOp], placed: tuple[int, ...]
    ) -> Iterator[tuple[int, ...]]:
        """The ways to place the rest of the trigger's ops."""
        if len(placed) == len(ops):
            yield placed
            return
        wanted = ops[len(placed)]
        feeders = {placed[each] for each in wanted.producers}
        for index, op in enumerate(self._program.ops):
            if (
                index not in placed
                and wanted.accepts(op.type)
                and self._by_op[index].issuperset(wanted.conditions)
                and (not feeders or feeders.issubset(self._producers[index]))
            ):
                yield from self.embeddings(ops, (*placed, index))

    @cached_property
    def _producers(self) -> list[list[int]]:
        return producers_of(self._program)

    @cached_property
    def _by_op(self) -> list[set[str]]:
        return list(map(set, conditions_by_op(self._program)))
