"""Finds the triggers of known causes in a program, without running it."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from functools import cached_property
from itertools import islice

from fuzzsvc.ir.program import ProgramConfig
from fuzzsvc.triage.cause import Cause
from fuzzsvc.triage.conditions import op_conditions, program_conditions, wiring_conditions
from fuzzsvc.triage.edits import producers_of, signatures_of

Match = tuple[int, tuple[int, ...]]  # A variant's id, and the index of each of its trigger's ops.


VARIANTS_TO_WIDEN = 3
MAX_PLACES = 3  # For one trigger in one program.


class KnownCauses:
    def __init__(self) -> None:
        self.causes: dict[int, Cause] = {}
        self.findings: dict[int, int] = {}  # By variant.
        # What makes an op spoil another that it is not even connected to.
        self._contagious: list[list[str]] = []
        self.variant_counts: Counter[int] = Counter()  # By finding.
        self._aliases: dict[int, int] = {}
        self._by_op: dict[str, list[int]] = defaultdict(list)

    def _add(self, variant_id: int, finding_id: int, cause: Cause) -> None:
        if variant_id not in self.causes:
            core = next((op for op in cause.ops if not op.incidental), cause.ops[0])
            for op_type in core.types:
                self._by_op[op_type].append(variant_id)
            if sum(not op.producers for op in cause.ops) > 1 and not cause.ops[-1].producers:
                for op in cause.ops:
                    if (
                        op.conditions
                        and op.conditions not in self._contagious
                        and not cause.conditions
                    ):
                        self._contagious.append(op.conditions)
        self.causes[variant_id], self.findings[variant_id] = cause, finding_id

    def learn(self, variant_id: int, finding_id: int, cause: Cause) -> None:
        """A stored variant. Once a finding has shown beside several ops, any neighbour will do."""
        self._add(variant_id, finding_id, cause)
        self.variant_counts[finding_id] += 1
        neighbours = any(not (op.conditions or op.incidental) for op in cause.ops)
        anchored = any(op.conditions for op in cause.ops)
        if neighbours and anchored and self.variant_counts[finding_id] > VARIANTS_TO_WIDEN:
            self.add_form(variant_id, cause)

    def add_form(self, variant_id: int, cause: Cause) -> None:
        """Remember another trigger for a variant, for the life of this object only."""
        alias = -len(self._aliases) - 1
        self._aliases[alias] = self.stored_id(variant_id)
        if any(op.conditions for op in cause.ops):  # Enough neighbours have been seen by now.
            ops = [op.model_copy(update={"incidental": not op.conditions}) for op in cause.ops]
            cause = cause.model_copy(update={"ops": ops})
        self._add(alias, self.findings[variant_id], cause)

    def stored_id(self, variant_id: int) -> int:
        return self._aliases.get(variant_id, variant_id)

    def is_contagious(self, program: ProgramConfig) -> bool:
        """Whether it may spoil the other members of a batch. Only attributes are looked at."""
        held = (set(op_conditions(op, [])) for op in program.ops if op.attrs and self._contagious)
        return any(texts.issuperset(wanted) for texts in held for wanted in self._contagious)

    def matches(self, program: ProgramConfig) -> Iterator[Match]:
        view = _View(program)
        for variant_id in sorted(
            {each for name in view.types for each in self._by_op.get(name, ())}
        ):
            cause = self.causes[variant_id]
            if view.general.issuperset(cause.conditions) and all(
                op.incidental or not view.types.isdisjoint(op.types) for op in cause.ops
            ):
                yield from (
                    (variant_id, each) for each in islice(view.embeddings(cause, ()), MAX_PLACES)
                )


class _View:
    """A program's conditions, worked out only for the ops that some trigger asks about."""

    def __init__(self, program: ProgramConfig) -> None:
        self.general = set(program_conditions(program))
        self._program = program
        self.types = {op.type for op in program.ops}
        self._conditions: dict[int, set[str]] = {}

    def embeddings(self, cause: Cause, placed: tuple[int, ...]) -> Iterator[tuple[int, ...]]:
        """The ways to place the rest of the trigger's ops."""
        if len(placed) == len(cause.ops):
            yield placed
            return
        wanted = cause.ops[len(placed)]
        for index, op in enumerate(self._program.ops):
            if index in placed or not wanted.accepts(op.type):
                continue
            if any(placed[each] not in self._producers[index] for each in wanted.producers):
                continue
            if not wanted.conditions or self._conditions_at(index).issuperset(wanted.conditions):
                yield from self.embeddings(cause, (*placed, index))

    @cached_property
    def _producers(self) -> list[list[int]]:
        return producers_of(self._program)

    def _conditions_at(self, index: int) -> set[str]:
        if not self._conditions:
            self._runs = signatures_of(self._program)
            self._readers = Counter(name for op in self._program.ops for name in op.reads())
        if index not in self._conditions:
            op = self._program.ops[index]
            wiring = wiring_conditions(op, self._program, self._readers)
            self._conditions[index] = {*op_conditions(op, self._runs), *wiring}
        return self._conditions[index]
