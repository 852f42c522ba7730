"""Failures that await triage, and the events that come of it."""

import itertools
import time
import traceback
from collections.abc import Iterator
from dataclasses import dataclass, replace

from fuzzsvc.ir.pipelines import Pipeline
from fuzzsvc.ir.program import ProgramConfig
from fuzzsvc.ir.writing import to_json
from fuzzsvc.oracles.values import Symptom
from fuzzsvc.report.evidence import OUTPUT_KEPT
from fuzzsvc.runner.errors import Exhausted
from fuzzsvc.runner.exhaustion import out_of_own_memory
from fuzzsvc.search import events
from fuzzsvc.search.coverage.corpus import MAX_KEPT_SIZE
from fuzzsvc.search.knowledge import Claim, Knowledge
from fuzzsvc.search.screen.screening import Failure
from fuzzsvc.search.tally import Tally
from fuzzsvc.transform.reshaping import size_of
from fuzzsvc.triage.fault import Fault
from fuzzsvc.triage.investigation import Conclusion, Investigator
from fuzzsvc.triage.records.cause import family_of

WAIT_SECONDS = 0.5

next_serial = itertools.count().__next__


@dataclass
class Claimed(Exception):
    """Another worker is analysing such a failure. Once it is done, ours is likely to be known."""

    claim: Claim


@dataclass(eq=False)
class Entry:
    failures: list[Failure]  # All those of one program.
    awaits: Claim | None = None


class Backlog:
    """A failure is counted when it comes in, so that a job which ends in any way has its count."""

    def __init__(self, investigator: Investigator, tally: Tally, knowledge: Knowledge) -> None:
        self.known_seconds = 0.0  # Spent so far on failures whose cause was known.
        self.other_seconds = 0.0  # And on programs that fail in no default run.
        self._investigator, self._tally, self._knowledge = investigator, tally, knowledge
        if investigator.effort.explores:  # A given program waits for nobody.
            self._investigator = replace(investigator, claim=self._claim)
        self._programs: list[Entry] = []
        self._has_claim = False

    def __len__(self) -> int:
        return len(self._programs)

    @property
    def is_ready(self) -> bool:
        return any(each.awaits is None for each in self._programs)

    def catch_up(self) -> None:
        if waiting := [each for each in self._programs if each.awaits]:
            claims = self._knowledge.claims()
            for each in waiting:
                each.awaits = each.awaits if each.awaits in claims else None

    def wait(self) -> None:
        time.sleep(WAIT_SECONDS)
        self.catch_up()

    def add(self, failures: list[Failure]) -> None:
        """All the failures of one program."""
        self._programs.append(Entry(sorted(failures, key=_urgency)))
        self._tally.count(failures[0].member.target, "failed")
        self._count_untriaged(failures, 1)

    def triage_next(self) -> Iterator[events.Event]:
        ready = (each for each in self._programs if each.awaits is None)
        entry = min(ready, key=lambda each: _urgency(each.failures[0]))
        first, target = entry.failures[0], entry.failures[0].member.target
        started = time.monotonic()
        try:
            yield from self._triage(entry.failures)
        except Claimed as claimed:
            entry.awaits = claimed.claim
        except (Exhausted, MemoryError) as error:
            limit = error if isinstance(error, Exhausted) else out_of_own_memory()
            yield events.Notice("warning", target, f"the triage of a failure ran {limit}")
        except (ArithmeticError, AssertionError, LookupError, TypeError, ValueError):
            if not self._investigator.effort.explores:
                raise
            # One program that triage cannot handle must not end a long search, nor get lost.
            met = occurrence(target, first.program, first.pipeline, first.verdict.symptom)
            yield events.Unconfirmed(met, traceback.format_exc())
            text = "triage broke on a failure, which is kept as unconfirmed"
            yield events.Notice("warning", target, text)
        self.other_seconds += 0 if first.is_default else time.monotonic() - started
        if self._has_claim:
            self._has_claim = not self._knowledge.claim(None)
        if not entry.awaits:
            self._programs.remove(entry)

    def _claim(self, fault: Fault, program: ProgramConfig) -> None:
        passes = tuple(sorted(fault.passes))
        claim = Claim(passes) if passes else Claim((), family_of(program.ops[-1].type))
        if not self._knowledge.claim(claim):
            raise Claimed(claim)
        self._has_claim = True

    def _triage(self, failures: list[Failure]) -> Iterator[events.Event]:
        serial, kinds = next_serial(), set()
        conclusions = (
            (each, conclusion)
            for each in failures
            for conclusion in self._investigator.investigate(
                each.program, each.pipeline, each.verdict, each.history
            )
        )
        try:
            for failure, conclusion in conclusions:
                kinds.add(conclusion.kind)
                known = conclusion.kind == "known"
                self.known_seconds += conclusion.seconds * known
                self._tally["time", "known" if known else "triage"] += conclusion.seconds  # type: ignore[assignment]
                yield from events_of(failure.member.target, failure.program, conclusion, serial)
        except Claimed:
            # A program that has one cause already is not done over: that would count it twice.
            if not kinds & {"diagnosed", "known"}:
                raise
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


def events_of(
    target: str, program: ProgramConfig, conclusion: Conclusion, serial: int
) -> Iterator[events.Diagnosed | events.Recognised | events.Unconfirmed]:
    verdict = conclusion.verdict
    met = occurrence(target, program, conclusion.pipeline, verdict.symptom)
    if conclusion.diagnosis:
        yield events.Diagnosed(conclusion.diagnosis, met, serial, conclusion.shared_workarounds)
    elif conclusion.kind == "known":
        yield events.Recognised(conclusion.variant_id, met, serial)
    elif conclusion.kind == "unconfirmed":
        yield events.Unconfirmed(met, verdict.outcome.output[:OUTPUT_KEPT])


def occurrence(
    target: str, program: ProgramConfig, pipeline: Pipeline, symptom: Symptom | None
) -> events.Occurrence:
    assert symptom
    return events.Occurrence(
        target,
        pipeline.name,
        symptom,
        to_json(program) if size_of(program) <= MAX_KEPT_SIZE else None,
        tuple(op.type for op in program.ops),
    )
