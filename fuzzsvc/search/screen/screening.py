"""Runs programs on the reference and on each pipeline, in batches where that is safe."""

import time
from collections import Counter, defaultdict, deque
from collections.abc import Callable, Hashable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property

from fuzzsvc.ir.pipelines import REFERENCE, Pipeline
from fuzzsvc.ir.program import ProgramConfig
from fuzzsvc.ir.unrolling import unrolled
from fuzzsvc.oracles.reference_run import ReferenceRun
from fuzzsvc.oracles.values import Verdict
from fuzzsvc.runner.encoding import model_format
from fuzzsvc.runner.errors import OutOfTime
from fuzzsvc.runner.outcome import Outcome
from fuzzsvc.runner.sandbox import Sandbox, traces_of
from fuzzsvc.search.coverage.corpus import Corpus, behaviours_of, modes_of
from fuzzsvc.search.knowledge import CorpusEntry
from fuzzsvc.search.screen import batch
from fuzzsvc.search.screen.reach import is_default
from fuzzsvc.transform.reshaping import size_of

HISTORY = 4  # Earlier calls of a process that a failure may be blamed on.
LOCATING_SHARE = 0.1  # Of the time, at most, for finding which member of a batch did something new.


@dataclass(eq=False)
class Member:
    program: ProgramConfig
    target: str
    pipelines: list[Pipeline]
    risks: dict[Pipeline, float] = field(default_factory=dict)  # That it spoils a batch.
    twin: "Member | None" = None  # It has the same ops and data, and so the same right values.
    position: int = 0
    reference: ReferenceRun = field(init=False)
    verdicts: dict[Pipeline, Verdict] = field(default_factory=dict)
    used_onednn: bool = False

    @cached_property
    def apart(self) -> ProgramConfig:
        return batch.apart(self.program, self.position)


@dataclass(eq=False)
class Failure:
    member: Member
    program: ProgramConfig  # The member's, or a whole batch that fails only together.
    pipeline: Pipeline
    verdict: Verdict
    history: tuple[ProgramConfig, ...] = ()

    @property
    def is_default(self) -> bool:
        return is_default(self.program, self.pipeline)


class Screen:
    def __init__(
        self,
        sandbox: Sandbox,
        corpus: Corpus,
        tally: Counter[tuple[str, ...]],
        stop: Callable[[], bool],
    ) -> None:
        self.sandbox, self.corpus, self.tally, self.stop = sandbox, corpus, tally, stop
        self.discoveries: list[CorpusEntry] = []
        self.novelties = 0
        self.other_seconds = 0.0  # Spent on runs that are not default.
        self._history: dict[str, deque[ProgramConfig]] = defaultdict(lambda: deque(maxlen=HISTORY))
        self._started, self._locating_seconds = time.monotonic(), 0.0

    def screen(self, members: Sequence[Member]) -> list[Failure]:
        """Sets each member's reference run and verdicts."""
        for position, member in enumerate(members):
            member.position = position
        originals = [member for member in members if not member.twin]
        for group in _batches(originals, REFERENCE):
            self._run_reference(group)
        for member in members:
            if member.twin:
                member.reference = ReferenceRun(
                    member.program, self.sandbox, member.twin.reference.plain
                )
        sound = [member for member in members if member.reference.plain.completed]
        failures: list[Failure] = []
        for pipeline in dict.fromkeys(each for member in sound for each in member.pipelines):
            wanted = [member for member in sound if pipeline in member.pipelines]
            for group in _batches(wanted, pipeline):
                failures += self._together(group, pipeline)
        kernels = set(self.sandbox.inventory.kernels)
        for member in sound:
            if member.used_onednn and not any(each.wrong for each in member.verdicts.values()):
                modes = modes_of(member.program, kernels)
                switches = [name for name, is_switch in modes.items() if is_switch]
                self.discoveries += self.corpus.offer(
                    member.program, member.target, set(modes), switches
                )
        return failures

    def _run_reference(self, members: Sequence[Member]) -> None:
        if self.stop():
            raise OutOfTime
        if len(members) == 1:
            members[0].reference = ReferenceRun(members[0].program, self.sandbox)
        else:
            programs = [member.apart for member in members]
            outcome = self.sandbox.run(batch.merge(programs), REFERENCE)
            if not outcome.completed:
                for half in _halves(members):
                    self._run_reference(half)
                return
            for member, share in zip(members, batch.split(outcome, programs), strict=True):
                member.reference = ReferenceRun(member.program, self.sandbox, share)

    def _together(self, members: Sequence[Member], pipeline: Pipeline) -> Iterator[Failure]:
        if len(members) < 2:
            for member in members:
                yield from self._alone(member, pipeline)
            return
        programs = [member.apart for member in members]
        merged = batch.merge(programs)
        outcome, history = self._run(merged, pipeline, members)
        failures: list[Failure] = []
        if outcome.completed and len(outcome.calls[0]) == len(merged.outputs):
            verdicts = [
                member.reference.judge(share)
                for member, share in zip(members, batch.split(outcome, programs), strict=True)
            ]
            suspects = [
                each for each, verdict in zip(members, verdicts, strict=True) if verdict.wrong
            ]
            for member, verdict in zip(members, verdicts, strict=True):
                member.verdicts[pipeline] = verdict
            for member in suspects:
                failures += self._alone(member, pipeline)
            if suspects:
                self.sandbox.retire(_lane(merged, pipeline))
            if unseen := self.corpus.unseen(behaviours_of(outcome, pipeline)):
                others = [each for each in members if each not in suspects]
                failures += self._locate(unseen, others, pipeline)
        else:
            suspects = list(members)
            for half in _halves(members):
                failures += self._together(half, pipeline)
        if suspects and not failures:
            verdict = self._judge(ReferenceRun(merged, self.sandbox), outcome, pipeline)
            failures += [Failure(suspects[0], merged, pipeline, verdict, history)] * verdict.wrong
        yield from failures

    def _alone(self, member: Member, pipeline: Pipeline) -> list[Failure]:
        outcome, history = self._run(member.program, pipeline, [member])
        verdict = member.verdicts[pipeline] = self._judge(member.reference, outcome, pipeline)
        if verdict.wrong:
            # A wrong kernel may have written anywhere.
            self.sandbox.retire(_lane(member.program, pipeline))
            return [Failure(member, member.program, pipeline, verdict, history)]
        if not verdict.judged:
            return []
        behaviours = behaviours_of(outcome, pipeline)
        self.novelties += len(self.corpus.unseen(behaviours))
        self.discoveries += self.corpus.offer(member.program, member.target, behaviours)
        return []

    def _judge(self, reference: ReferenceRun, outcome: Outcome, pipeline: Pipeline) -> Verdict:
        """Old ops are not meant to pass the translator. A native model has no such excuse."""
        verdict = reference.judge(outcome)
        if verdict.wrong and outcome.model_format == "translated" and outcome.stage == "load":
            plain = self.sandbox.run(reference.program, pipeline.without_onednn(), fresh=True)
            if plain.stage == "load":
                return Verdict("exhausted" if plain.exhausted else "unsupported", plain)
        return verdict

    def _locate(
        self, behaviours: set[str], members: Sequence[Member], pipeline: Pipeline
    ) -> Iterator[Failure]:
        """What is skipped for want of time stays unseen, and is located when it next shows."""
        for half in _halves(sorted(members, key=lambda each: size_of(each.program))):
            if self.corpus.unseen(behaviours) and self._has_time_to_locate():
                started, spent = time.monotonic(), self._locating_seconds
                yield from self._together(half, pipeline)
                # Set, not added to: the calls within have counted parts of this time.
                self._locating_seconds = spent + time.monotonic() - started
        if self._has_time_to_locate():
            self.corpus.give_up_on(behaviours)

    def _has_time_to_locate(self) -> bool:
        return self._locating_seconds < LOCATING_SHARE * (time.monotonic() - self._started)

    def _run(
        self, program: ProgramConfig, pipeline: Pipeline, members: Sequence[Member]
    ) -> tuple[Outcome, tuple[ProgramConfig, ...]]:
        if self.stop():
            raise OutOfTime
        lane = _lane(program, pipeline)
        if not self.sandbox.calls_made(lane):
            self._history[lane].clear()
        history = tuple(self._history[lane])
        if not program.steps:  # It has a process of its own.
            self._history[lane].append(program)
        limit = max(each.reference.time_limit() for each in members)
        outcome = self.sandbox.run(program, pipeline, lane=lane, time_limit=limit)
        self.other_seconds += 0 if is_default(program, pipeline) else outcome.seconds
        for kind, names in (("passes", outcome.passes), ("kernels", outcome.finished_kernels)):
            self.tally.update(("coverage", kind, pipeline.name, name) for name in names)
        for member in members:
            member.used_onednn |= bool(outcome.kernels)
        return outcome, history


def _lane(program: ProgramConfig, pipeline: Pipeline) -> str:
    """Each change of lasting settings costs a new process, which ordinary programs are spared."""
    return f"{pipeline.name} with settings" if traces_of(program) else pipeline.name


def _company(member: Member, pipeline: Pipeline) -> Hashable:
    """Members of equal company share batches."""
    program = member.program
    if pipeline == REFERENCE:
        return batch.can_share_reference(program) or member
    if not batch.can_share(program):
        return member
    return program.precision, program.settings, model_format(program, pipeline)


def _batches(members: Sequence[Member], pipeline: Pipeline) -> Iterator[Sequence[Member]]:
    groups: dict[Hashable, list[Member]] = defaultdict(list)
    for member in sorted(members, key=lambda each: traces_of(each.program)):
        groups[_company(member, pipeline)].append(member)
    for group in groups.values():
        members, ops, risk = [], 0, 0.0
        for member in sorted(group, key=lambda each: each.risks.get(pipeline, 0)):
            own_ops, own_risk = len(unrolled(member.program).ops), member.risks.get(pipeline, 0)
            if members and not batch.has_room(ops + own_ops, risk + own_risk, pipeline):
                yield members
                members, ops, risk = [], 0, 0.0
            members.append(member)
            ops, risk = ops + own_ops, risk + own_risk
        yield members


def _halves(members: Sequence[Member]) -> tuple[Sequence[Member], Sequence[Member]]:
    return members[: len(members) // 2], members[len(members) // 2 :]
