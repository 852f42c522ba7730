"""Failures that await triage, and the events that come of it."""

import re
import traceback
from collections import Counter
from collections.abc import Iterator

from fuzzsvc.ir.pipelines import BY_NAME, Pipeline
from fuzzsvc.ir.writing import to_json
from fuzzsvc.oracles.values import Verdict
from fuzzsvc.search import events
from fuzzsvc.search.coverage.corpus import MAX_KEPT_SIZE
from fuzzsvc.search.screen.screening import Failure
from fuzzsvc.transform.reshaping import size_of
from fuzzsvc.triage.evidence import OUTPUT_KEPT
from fuzzsvc.triage.investigation import Conclusion, Investigator

UNTRANSLATABLE = re.compile(r"Op (\w+) should have corresponding OpInfo")


class Backlog:
    def __init__(self, investigator: Investigator, tally: Counter[tuple[str, ...]]) -> None:
        self.known_seconds = 0.0  # Spent so far on failures whose cause was known.
        self.untranslatable: set[str] = set()  # Old op types that PIR has no form for.
        self._investigator, self._tally = investigator, tally
        self._programs: list[list[Failure]] = []

    def __len__(self) -> int:
        return len(self._programs)

    def add(self, failures: list[Failure]) -> None:
        """All the failures of one program."""
        self._programs.append(failures)

    def triage_next(self) -> Iterator[events.Event]:
        """The smallest first: it is the quickest, and its trigger may explain the larger ones."""
        failures = min(self._programs, key=lambda each: len(each[0].program.ops))
        try:
            yield from self._triage(failures)
        except (ArithmeticError, AssertionError, LookupError, TypeError, ValueError):
            if not self._investigator.effort.explores:
                raise
            # One program that triage cannot handle must not end a long search, nor get lost.
            first = failures[0]
            self._tally["counts", "untriaged"] += 1
            occurrence = _occurrence(first, first.pipeline, first.verdict)
            yield events.Unconfirmed(occurrence, traceback.format_exc())
            text = "triage broke on a failure, which is kept as unconfirmed"
            yield events.Notice("warning", first.member.target, text)
        self._programs.remove(failures)

    def _triage(self, failures: list[Failure]) -> Iterator[events.Event]:
        """A program counts once for each cause and symptom, on however many pipelines."""
        counted: set[tuple[int, str | None]] = set()
        kinds = set()
        for failure in failures:
            for conclusion in self._investigator.investigate(
                failure.program, failure.pipeline.name, failure.verdict, failure.history
            ):
                kinds.add(conclusion.kind)
                known = conclusion.kind == "known"
                self.known_seconds += conclusion.seconds * known
                self._tally["time", "known" if known else "triage"] += conclusion.seconds  # type: ignore[assignment]
                yield from self._report(failure, conclusion, counted)
        if kinds & {"diagnosed", "known"}:
            target = failures[0].member.target
            self._tally.update([("counts", "failed"), ("targets", target, "failed")])
        else:
            self._tally.update(("counts", kind) for kind in kinds)

    def _report(
        self, failure: Failure, conclusion: Conclusion, counted: set[tuple[int, str | None]]
    ) -> Iterator[events.Event]:
        verdict = conclusion.verdict
        occurrence = _occurrence(failure, BY_NAME[conclusion.pipeline], verdict)
        if conclusion.diagnosis:
            before = set(self._investigator.known().causes)
            yield events.Diagnosed(conclusion.diagnosis, occurrence)
            stored = self._investigator.known().causes.keys() - before
            counted.update((variant_id, verdict.symptom) for variant_id in stored)
        elif conclusion.kind == "known" and (conclusion.variant_id, verdict.symptom) not in counted:
            counted.add((conclusion.variant_id, verdict.symptom))
            yield events.Recognised(conclusion.variant_id, occurrence)
        elif conclusion.kind == "unconfirmed":
            yield events.Unconfirmed(occurrence, verdict.outcome.output[:OUTPUT_KEPT])
        elif conclusion.kind == "unsupported":
            self.untranslatable.update(UNTRANSLATABLE.findall(verdict.outcome.error or ""))


def _occurrence(failure: Failure, pipeline: Pipeline, verdict: Verdict) -> events.Occurrence:
    assert verdict.symptom
    program = failure.program
    return events.Occurrence(
        failure.member.target,
        pipeline.name,
        verdict.symptom,
        to_json(program) if size_of(program) <= MAX_KEPT_SIZE else None,
        tuple(op.type for op in program.ops),
    )
