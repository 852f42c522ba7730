"""Failures that await triage, and the events that come of it."""

import itertools
import traceback
from collections.abc import Iterator

from fuzzsvc.ir.pipelines import Pipeline
from fuzzsvc.ir.writing import to_json
from fuzzsvc.oracles.values import Verdict
from fuzzsvc.report.evidence import OUTPUT_KEPT
from fuzzsvc.runner.errors import Exhausted
from fuzzsvc.runner.exhaustion import out_of_own_memory
from fuzzsvc.search import events
from fuzzsvc.search.coverage.corpus import MAX_KEPT_SIZE
from fuzzsvc.search.screen.screening import Failure
from fuzzsvc.search.tally import Tally
from fuzzsvc.transform.reshaping import size_of
from fuzzsvc.triage.investigation import Conclusion, Investigator

_serials = itertools.count()


class Backlog:
    """A failure is counted when it comes in, so that a job which ends in any way has its count."""

    def __init__(self, investigator: Investigator, tally: Tally) -> None:
        self.known_seconds = 0.0  # Spent so far on failures whose cause was known.
        self._investigator, self._tally = investigator, tally
        self._programs: list[list[Failure]] = []

    def __len__(self) -> int:
        return len(self._programs)

    def add(self, failures: list[Failure]) -> None:
        """All the failures of one program."""
        self._programs.append(sorted(failures, key=_urgency))
        self._tally.count(failures[0].member.target, "failed")
        self._count_untriaged(failures, 1)

    def triage_next(self) -> Iterator[events.Event]:
        failures = min(self._programs, key=lambda each: _urgency(each[0]))
        first, target = failures[0], failures[0].member.target
        try:
            yield from self._triage(failures)
        except (Exhausted, MemoryError) as error:
            limit = error if isinstance(error, Exhausted) else out_of_own_memory()
            yield events.Notice("warning", target, f"the triage of a failure ran {limit}")
        except (ArithmeticError, AssertionError, LookupError, TypeError, ValueError):
            if not self._investigator.effort.explores:
                raise
            # One program that triage cannot handle must not end a long search, nor get lost.
            occurrence = _occurrence(first, first.pipeline, first.verdict)
            yield events.Unconfirmed(occurrence, traceback.format_exc())
            text = "triage broke on a failure, which is kept as unconfirmed"
            yield events.Notice("warning", target, text)
        self._programs.remove(failures)

    def _triage(self, failures: list[Failure]) -> Iterator[events.Event]:
        serial, kinds = next(_serials), set()
        for failure in failures:
            for conclusion in self._investigator.investigate(
                failure.program, failure.pipeline, failure.verdict, failure.history
            ):
                kinds.add(conclusion.kind)
                known = conclusion.kind == "known"
                self.known_seconds += conclusion.seconds * known
                self._tally["time", "known" if known else "triage"] += conclusion.seconds  # type: ignore[assignment]
                yield from _events_of(failure, conclusion, serial)
        self._count_untriaged(failures, -1)
        if not kinds & {"diagnosed", "known"}:
            target = failures[0].member.target
            self._tally.count(target, "failed", -1)
            for kind in kinds:
                self._tally.count(target, kind)

    def _count_untriaged(self, failures: list[Failure], change: int) -> None:
        target = failures[0].member.target
        self._tally.count(target, "untriaged", change)
        ways = (f"{each.pipeline.name} ({each.verdict.symptom})" for each in failures)
        self._tally["untriaged", target, f"fails on {', '.join(sorted(set(ways)))}"] += change


def _urgency(failure: Failure) -> tuple[bool, int]:
    """Default runs first. Then the smallest, which is quickest and may explain larger ones."""
    return not failure.is_default, len(failure.program.ops)


def _events_of(failure: Failure, conclusion: Conclusion, serial: int) -> Iterator[events.Event]:
    verdict = conclusion.verdict
    occurrence = _occurrence(failure, conclusion.pipeline, verdict)
    if conclusion.diagnosis:
        yield events.Diagnosed(
            conclusion.diagnosis, occurrence, serial, conclusion.shared_workarounds
        )
    elif conclusion.kind == "known":
        yield events.Recognised(conclusion.variant_id, occurrence, serial)
    elif conclusion.kind == "unconfirmed":
        yield events.Unconfirmed(occurrence, verdict.outcome.output[:OUTPUT_KEPT])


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
