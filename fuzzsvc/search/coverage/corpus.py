"""Coverage on a stock wheel: what ran, and the smallest program for each behaviour."""

import re
from collections import deque
from collections.abc import Collection
from functools import lru_cache
from random import Random

from fuzzsvc.ir.pipelines import Pipeline
from fuzzsvc.ir.program import ProgramConfig
from fuzzsvc.ir.reading import from_json
from fuzzsvc.ir.writing import to_json
from fuzzsvc.runner.outcome import Outcome
from fuzzsvc.search.knowledge import CorpusEntry
from fuzzsvc.transform.reshaping import size_of
from fuzzsvc.triage.records.conditions import attribute_conditions

SAMPLES = 8
OP_SIZE = 100  # An op counts for as much as this many elements.
MAX_KEPT_SIZE = 20_000
ARGUMENT = re.compile(r"(?:src|dst)\w*:(\w+):\w*:\w+:(\w*)")
ALGORITHM = re.compile(
    r"(?:eltwise|binary|pooling|resampling|reduction|softmax)_[a-z_]+|\bsum\b|scales"
)


def behaviours_of(outcome: Outcome, pipeline: Pipeline) -> set[str]:
    return {
        *(f"pass {name} on {pipeline.name}" for name in outcome.passes),
        *(f"kernel {name} on {pipeline.name}" for name in outcome.finished_kernels),
        *(_primitive(line.rpartition(",")[0]) for line in outcome.primitives),
    }


def modes_of(program: ProgramConfig, kernels: Collection[str]) -> dict[str, bool]:
    """Attributes pick paths inside a kernel that no log shows. True for those that are switches."""
    return {
        " ".join(("mode", op.type, *each[1:])).strip(): each.kind in ("choice", "channels-last")
        for op in program.ops
        if op.type in kernels
        for each in attribute_conditions(op)
    }


@lru_cache(maxsize=4096)
def _primitive(line: str) -> str:
    """Its implementation, data types, layouts and post-ops, without sizes or coefficients."""
    kind, implementation, _, arguments, details = line.split(",", 4)
    found = ARGUMENT.findall(arguments)
    types = sorted({dtype for dtype, _ in found})
    # Every order of plain dimensions is a layout of its own. Only its kind tells code paths apart.
    layouts = sorted(
        {
            "blocked"
            if not tag.islower() and tag
            else "plain"
            if list(tag) == sorted(tag)
            else "permuted"
            for _, tag in found
        }
    )
    return " ".join(
        ["primitive", kind, implementation, *types, *layouts, *ALGORITHM.findall(details)]
    )[:300]


class Corpus:
    def __init__(self) -> None:
        self._entries: dict[str, CorpusEntry] = {}
        self._homeless: set[str] = set()
        self._sightings: dict[str, int] = {}
        # The first few small programs to set each new switch, with their targets.
        self.recent: deque[tuple[str, ProgramConfig]] = deque(maxlen=500)

    def learn(self, entries: list[CorpusEntry]) -> None:
        self._entries.update((entry.behaviour, entry) for entry in entries)

    def unseen(self, behaviours: set[str]) -> set[str]:
        return {each for each in behaviours if each not in self._entries} - self._homeless

    def give_up_on(self, behaviours: set[str]) -> None:
        """Only a batch, a failing program or a very large one has shown these."""
        self._homeless |= behaviours

    def offer(
        self,
        program: ProgramConfig,
        target: str,
        behaviours: set[str],
        switches: Collection[str] = (),
    ) -> list[CorpusEntry]:
        """The entries that this program now holds."""
        size = OP_SIZE * len(program.ops) + size_of(program)
        if size > MAX_KEPT_SIZE or program.others:
            self.give_up_on(behaviours)
            return []
        new = behaviours - self._entries.keys()
        won = [
            each
            for each in behaviours
            if each not in self._entries or size < self._entries[each].size
        ]
        document = to_json(program) if won else {}
        entries = [CorpusEntry(behaviour, target, size, document) for behaviour in won]
        self.learn(entries)
        self._sightings.update(dict.fromkeys(new.intersection(switches), 0))
        young = [each for each in behaviours if self._sightings.get(each, SAMPLES) < SAMPLES]
        if young and len(program.ops) <= 2:
            self._sightings.update({each: self._sightings[each] + 1 for each in young})
            self.recent.append((target, program))
        return entries

    def pick(self, random: Random, targets: set[str]) -> tuple[str, ProgramConfig] | None:
        entries = [entry for entry in self._entries.values() if entry.target in targets]
        if not entries:
            return None
        entry = random.choice(entries)
        return entry.target, from_json(entry.program)
