"""What the passes did to a graph, where a target or a test file says what they should do."""

from collections import Counter
from collections.abc import Iterable, Mapping
from typing import Any

from fuzzsvc.ir.case import Case, OwnConfiguration
from fuzzsvc.ir.pipelines import BY_NAME, Pipeline
from fuzzsvc.ir.program import ProgramConfig
from fuzzsvc.runner.errors import Exhausted
from fuzzsvc.runner.sandbox import Sandbox

# Looking at a graph costs a predictor, so the looks thin out as they keep finding the same.
FREE_LOOKS = 16
SILENT_PASS_TRIES = 12


class Expectations:
    def __init__(self, sandbox: Sandbox, tally: Counter[tuple[str, ...]]) -> None:
        self._sandbox, self._tally = sandbox, tally
        self._cases: Counter[str] = Counter()
        self._missing: set[str] = set()
        self._tries: Counter[tuple[str, str]] = Counter()
        self._fired: set[tuple[str, ...]] = set()

    def check_fusions(self, target: str, case: Case) -> None:
        for own in case.own_configurations:  # A pass test has few programs, each of its own kind.
            if own.expected_counts:
                self._check_counts(target, own, own.expected_counts)
        self._cases[target] += 1
        seen = self._cases[target]
        if seen > FREE_LOOKS and seen % FREE_LOOKS and target not in self._missing:
            return
        for own in case.own_configurations:
            if own.expected_ops is None:
                continue
            graph = self._graph(own.program, BY_NAME[own.pipeline], own.expected_after)
            found = graph and [op["type"] for op in graph["ops"]]
            if graph and found != list(own.expected_ops):
                self._missing.add(target)
                wanted, left = ", ".join(own.expected_ops), ", ".join(found or ())
                text = f"expected {wanted}, but the passes left {left}"
                self._tally["missed_fusions", target, text] += 1

    def _check_counts(self, target: str, own: OwnConfiguration, counts: Mapping[str, int]) -> None:
        if not (graph := self._graph(own.program, BY_NAME[own.pipeline], own.expected_after)):
            reason = f"the expected ops of {own.expected_by}: {own.expected_after} did not run"
            self._tally["skipped", target, reason] += 1
            return
        found = Counter(op["type"] for op in graph["ops"])
        for name, wanted in counts.items():
            if (left := found[name.removeprefix("pd_op.")]) != wanted:
                text = f"{own.expected_by} expected {wanted} {name}, but the passes left {left}"
                self._tally["missed_fusions", target, text] += 1

    def look_for_silent_passes(
        self, program: ProgramConfig, pipeline: Pipeline, passes: Iterable[str]
    ) -> None:
        """Some legacy passes log nothing. One has fired if the graph differs without it."""
        self._fired.update(key[2:] for key in self._tally if key[:2] == ("coverage", "passes"))
        listed = self._sandbox.inventory.passes.get(pipeline.name, ())
        for name in passes:
            key = pipeline.name, name
            if name not in listed or key in self._fired or self._tries[key] >= SILENT_PASS_TRIES:
                continue
            self._tries[key] += 1
            graphs = [self._graph(program, pipeline.without(gone)) for gone in ([name], [])]
            ops = [sorted(map(repr, graph["ops"])) for graph in graphs if graph]
            if len(ops) == 2 and ops[0] != ops[1]:
                self._tally["coverage", "passes", pipeline.name, name] += 1
                self._fired.add(key)

    def _graph(
        self, program: ProgramConfig, pipeline: Pipeline, after: str | None = None
    ) -> dict[str, Any] | None:
        try:
            return self._sandbox.graph(program, pipeline, after)
        except Exhausted:  # No verdict rests on these looks.
            return None
