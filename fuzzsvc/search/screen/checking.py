"""Routes cases to the screen, counts what becomes of them, and queues the failures."""

import re
from collections.abc import Callable, Iterator, Sequence
from random import Random
from typing import Literal, NamedTuple

from fuzzsvc.ir.case import Case
from fuzzsvc.ir.pipelines import BY_NAME, REFERENCE, Pipeline
from fuzzsvc.ir.program import ProgramConfig
from fuzzsvc.oracles.values import Verdict, error_line, is_weak
from fuzzsvc.report.writeup import write_up
from fuzzsvc.runner.encoding import model_format
from fuzzsvc.runner.errors import OutOfTime
from fuzzsvc.runner.sandbox import Sandbox
from fuzzsvc.search import events
from fuzzsvc.search.backlog import Backlog
from fuzzsvc.search.coverage.corpus import Corpus
from fuzzsvc.search.coverage.expectations import Expectations
from fuzzsvc.search.knowledge import Knowledge
from fuzzsvc.search.screen.reach import Focus
from fuzzsvc.search.screen.screening import Failure, Member, Screen
from fuzzsvc.search.screen.steering import Route, Steering
from fuzzsvc.search.tally import Tally
from fuzzsvc.triage.experiment import Experiments
from fuzzsvc.triage.investigation import CHECKING, SEARCHING, Investigator
from fuzzsvc.triage.known.matching import KnownCauses

UNTRANSLATABLE = re.compile(r"Op (\w+) should have corresponding OpInfo")
MAX_REASONS = 5  # Worded for one target. Paddle's errors differ with every shape.
MAX_REASON_LENGTH = 300


class Obstacle(NamedTuple):
    """Why a program has no verdict, on one pipeline or on all."""

    kind: Literal["invalid", "unsupported", "exhausted"]
    reason: str


class Checker:
    def __init__(
        self,
        sandbox: Sandbox,
        knowledge: Knowledge,
        pipelines: Sequence[Pipeline],
        random: Random,
        stop: Callable[[], bool],
        searching: bool,
    ) -> None:
        self.tally = Tally()
        self.corpus = Corpus()
        self.screen = Screen(sandbox, self.corpus, self.tally, stop)
        self.expectations = Expectations(sandbox, self.tally)
        self.members: list[Member] = []  # Of the last call.
        self.unjudged: list[Obstacle] = []  # Likewise: one for each program not checked.
        self._searching = searching
        self._untranslatable: set[str] = set()  # Old op types that PIR has no form for.
        self._reasons: dict[str, set[str]] = {}
        self._sandbox, self._knowledge, self._pipelines = sandbox, knowledge, pipelines
        self._known = KnownCauses()
        self._steering = Steering(self._known, random) if searching else None
        self.focus = Focus()
        effort = SEARCHING if searching else CHECKING
        self.investigator = Investigator(
            Experiments(sandbox, stop), self.known, knowledge.variant, write_up, effort
        )
        self.backlog = Backlog(self.investigator, self.tally, knowledge)

    def known(self) -> KnownCauses:
        for each in self._knowledge.new_causes():
            self._known.learn(each.variant_id, each.cause)
        return self._known

    def catch_up(self) -> None:
        self.known()
        self.corpus.learn(self._knowledge.new_corpus())
        self.backlog.catch_up()
        if self._steering:
            self._steering.catch_up(self._knowledge.outcomes())

    def check(self, cases: Sequence[tuple[str, Case]]) -> Iterator[events.Event]:
        if self._steering:
            self._steering.begin_turn(self.backlog.known_seconds)
        barred = [[self._obstacle(case.program, p) for p in self._pipelines] for _, case in cases]
        routed = [
            (target, case, self._route(target, case, obstacles))
            for (target, case), obstacles in zip(cases, barred, strict=True)
        ]
        entries = [
            (case, route, self._member(target, case, route)) for target, case, route in routed
        ]
        own = {member: self._own_members(member, case, route) for case, route, member in entries}
        self.members = [member for member in own if member.pipelines or own[member]]
        self.unjudged = []
        try:
            failures = self.screen.screen(
                [*self.members, *(extra for each in own.values() for extra in each)]
            )
            plain_faults = {
                member: _numpy_failures(member)
                for case, _, member in entries
                if case.check_with_numpy and member.verdicts
            }
        except OutOfTime:
            for case, _, member in entries:
                self._queue(case, member, _failures_so_far([member, *own[member]]))
            raise
        for (case, route, member), obstacles in zip(entries, barred, strict=True):
            together = [member, *own[member]]
            if self._count_fate(together, obstacles):
                self._count(case, route, member, own[member])
            mine = [each for each in failures if each.member in together]
            self._queue(case, member, plain_faults.get(member) or mine)
        yield from map(events.Discovered, self.screen.discoveries)
        self.screen.discoveries.clear()
        if self._steering and (news := self._steering.news()).visits:
            yield news
        for case, _, member in entries:
            if any(each.verdicts for each in (member, *own[member])):
                self.expectations.check_fusions(member.target, case)

    def _queue(self, case: Case, member: Member, failures: list[Failure]) -> None:
        if failures and case.ignore_reason:
            self.tally.count(member.target, "ignored")
            self.tally["ignored", member.target, case.ignore_reason] += 1
        elif failures:
            self.backlog.add(failures)

    def _count_fate(self, together: list[Member], barred: list[Obstacle | None]) -> bool:
        """Count a program under one reason, and say whether that is `checked`.

        A search is content with a verdict on any pipeline. A given program needs one on each.
        """
        member, obstacles = together[0], list(filter(None, barred))
        verdicts = [pair for each in together for pair in each.verdicts.items()]
        ran = any(each.pipelines for each in together)
        if ran:
            rejected = [each.reference for each in together if not each.reference.plain.completed]
            verdicts = verdicts if member.reference.plain.completed else []
            verdicts += [(REFERENCE, each.judge(each.plain)) for each in rejected]
        obstacles[:0] = [self._learn_obstacle(*pair) for pair in verdicts if not pair[1].judged]
        for obstacle in dict.fromkeys(obstacles):
            self._count_reason(member.target, obstacle)
        if any(verdict.judged for _, verdict in verdicts) and (self._searching or not obstacles):
            self.tally.count(member.target, "checked")
            return True
        if not ran and not all(barred):
            self.tally.count(member.target, "steered")
        else:
            self.tally.count(member.target, obstacles[0].kind)
            self.unjudged.append(obstacles[0])
        return False

    def _count_reason(self, target: str, obstacle: Obstacle) -> None:
        reasons, reason = self._reasons.setdefault(target, set()), obstacle.reason
        if len(reasons) < MAX_REASONS:
            reasons.add(reason)
        self.tally["unjudged", target, reason if reason in reasons else "other reasons"] += 1

    def _learn_obstacle(self, pipeline: Pipeline, verdict: Verdict) -> Obstacle:
        outcome = verdict.outcome
        if outcome.exhausted:
            return Obstacle("exhausted", str(outcome.exhausted))
        reason = error_line(outcome.error or outcome.signal or "")[:MAX_REASON_LENGTH]
        if verdict.status == "invalid":
            return Obstacle("invalid", f"the plain CPU run rejects it: {reason}")
        lacking = UNTRANSLATABLE.findall(outcome.error or "")
        self._untranslatable.update(lacking)
        return _unloadable(pipeline, f"it has no form for {lacking[0]}" if lacking else reason)

    def _route(self, target: str, case: Case, barred: list[Obstacle | None]) -> Route:
        pipelines = [each for each, bar in zip(self._pipelines, barred, strict=True) if not bar]
        if not self._steering:
            return Route(case.program, pipelines)
        return self._steering.route(case.program, self.focus.pipelines(target, case, pipelines))

    def _obstacle(self, program: ProgramConfig, pipeline: Pipeline) -> Obstacle | None:
        """One that is known without a run."""
        for op in program.ops:
            if op.type in self._untranslatable and model_format(program, pipeline) == "translated":
                return _unloadable(pipeline, f"it has no form for {op.type}")
        reason = self._sandbox.inventory.obstacle(program, pipeline)
        return Obstacle("unsupported", reason) if reason else None

    def _member(self, target: str, case: Case, route: Route) -> Member:
        wary = case.ignore_reason or self._known.is_contagious(route.program)
        risks = {each: 1.0 if wary else route.risk(each) for each in route.pipelines}
        return Member(route.program, target, route.pipelines, risks)

    def _own_members(self, member: Member, case: Case, route: Route) -> list[Member]:
        """A test file's own configurations, where they are not among the job's already."""
        extras = []
        for own in case.own_configurations:
            pipeline = BY_NAME[own.pipeline]
            covered = own.program is case.program and pipeline in self._pipelines
            if covered or not own.judged:
                continue
            if obstacle := self._obstacle(own.program, pipeline):
                self.tally["skipped", member.target, obstacle.reason] += 1
                continue
            if own.program is route.program:
                member.pipelines = list(dict.fromkeys((*member.pipelines, pipeline)))
            else:
                same = (
                    own.program.ops is member.program.ops
                    and own.program.inputs is member.program.inputs
                )
                risks = {pipeline: max(member.risks.values(), default=0.0)}
                extras.append(
                    Member(
                        own.program,
                        member.target,
                        [pipeline],
                        risks,
                        member if same else None,
                    )
                )
        return extras

    def _count(self, case: Case, route: Route, member: Member, extras: list[Member]) -> None:
        target = member.target
        statuses = {
            verdict.status for each in (member, *extras) for verdict in each.verdicts.values()
        }
        if "inconclusive" in statuses and "wrong" not in statuses:
            self.tally.count(target, "inconclusive")
        self.tally["counts", "weak"] += all(map(is_weak, member.reference.plain.calls[0]))
        self.tally["targets", target, "onednn"] += any(
            each.used_onednn for each in (member, *extras)
        )
        self.tally.update(
            ("coverage", "ops", op_type) for op_type in {op.type for op in member.program.ops}
        )
        self.tally.update(("skipped", target, each) for each in case.skipped_configurations)
        for pipeline, verdict in member.verdicts.items():
            if self._steering and verdict.judged:
                self._steering.learn(route, pipeline, verdict)


def _unloadable(pipeline: Pipeline, reason: str) -> Obstacle:
    return Obstacle("unsupported", f"{pipeline.name} cannot load it even without oneDNN: {reason}")


def _numpy_failures(member: Member) -> list[Failure]:
    verdict = member.reference.judge(member.reference.plain, REFERENCE)
    return [Failure(member, member.program, REFERENCE, verdict)] * verdict.wrong


def _failures_so_far(members: list[Member]) -> list[Failure]:
    return [
        Failure(member, member.program, pipeline, verdict)
        for member in members
        for pipeline, verdict in member.verdicts.items()
        if verdict.wrong
    ]
