"""Finds the triggers of known causes in a program, without running it."""

from collections import Counter, defaultdict
from collections.abc import Iterator

from fuzzsvc.ir.program import ProgramConfig
from fuzzsvc.triage.cause import Cause
from fuzzsvc.triage.conditions import op_conditions, program_conditions, wiring_conditions
from fuzzsvc.triage.edits import producers_of, signatures_of

Match = tuple[int, tuple[int, ...]]  # A variant's id, and the index of each of its trigger's ops.


class KnownCauses:
    def __init__(self) -> None:
        self.causes: dict[int, Cause] = {}
        self.findings: dict[int, int] = {}  # By variant.
        self._by_first_op: dict[str, list[int]] = defaultdict(list)

    def add(self, variant_id: int, finding_id: int, cause: Cause) -> None:
        if variant_id not in self.causes:
            for op_type in cause.ops[0].types:
                self._by_first_op[op_type].append(variant_id)
        self.causes[variant_id], self.findings[variant_id] = cause, finding_id

    def matches(self, program: ProgramConfig) -> Iterator[Match]:
        view = _View(program)
        for index, op in enumerate(program.ops):
            for variant_id in self._by_first_op.get(op.type, ()):
                cause = self.causes[variant_id]
                if view.general.issuperset(cause.conditions) and (
                    found := next(view.embeddings(cause, (), index), None)
                ):
                    yield variant_id, found


class _View:
    """A program's conditions, worked out only for the ops that some trigger asks about."""

    def __init__(self, program: ProgramConfig) -> None:
        self.general = set(program_conditions(program))
        self._program = program
        self._types = {op.type for op in program.ops}
        self._conditions: dict[int, set[str]] = {}
        self._producers: list[list[int]] = []

    def embeddings(
        self, cause: Cause, placed: tuple[int, ...], index: int
    ) -> Iterator[tuple[int, ...]]:
        """The ways to go on, with the trigger's next op at this index."""
        wanted = cause.ops[len(placed)]
        if index in placed or self._program.ops[index].type not in wanted.types:
            return
        if not placed and any(self._types.isdisjoint(op.types) for op in cause.ops):
            return
        if wanted.producers:
            self._producers = self._producers or producers_of(self._program)
            if any(placed[each] not in self._producers[index] for each in wanted.producers):
                return
        if wanted.conditions and not self._conditions_at(index).issuperset(wanted.conditions):
            return
        if len(placed) + 1 == len(cause.ops):
            yield (*placed, index)
            return
        for following in range(len(self._program.ops)):
            yield from self.embeddings(cause, (*placed, index), following)

    def _conditions_at(self, index: int) -> set[str]:
        if not self._conditions:
            self._runs = signatures_of(self._program)
            self._readers = Counter(name for op in self._program.ops for name in op.reads())
        if index not in self._conditions:
            op = self._program.ops[index]
            wiring = wiring_conditions(op, self._program, self._readers)
            self._conditions[index] = {*op_conditions(op, self._runs), *wiring}
        return self._conditions[index]
