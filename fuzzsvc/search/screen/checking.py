"""Routes cases to the screen, counts what becomes of them, and queues the failures."""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from random import Random

import numpy as np

from fuzzsvc.ir.case import Case
from fuzzsvc.ir.pipelines import BY_NAME, REFERENCE, Pipeline
from fuzzsvc.ir.program import ProgramConfig
from fuzzsvc.ir.tensor import Array
from fuzzsvc.runner.sandbox import Sandbox
from fuzzsvc.search import events
from fuzzsvc.search.backlog import Backlog
from fuzzsvc.search.coverage.corpus import Corpus
from fuzzsvc.search.coverage.expectations import Expectations
from fuzzsvc.search.knowledge import Knowledge
from fuzzsvc.search.screen.screening import Failure, Member, Screen
from fuzzsvc.search.screen.steering import Route, Steering
from fuzzsvc.triage.examiner import Examiner
from fuzzsvc.triage.investigation import CHECKING, SEARCHING, Investigator
from fuzzsvc.triage.matching import KnownCauses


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
        self.tally: Counter[tuple[str, ...]] = Counter()
        self.corpus = Corpus()
        self.screen = Screen(sandbox, self.corpus, self.tally, stop)
        self.expectations = Expectations(sandbox, self.tally)
        self.members: list[Member] = []  # Of the last call.
        self._sandbox, self._knowledge, self._pipelines = sandbox, knowledge, pipelines
        self._known = KnownCauses()
        self._steering = Steering(self._known, random) if searching else None
        effort = SEARCHING if searching else CHECKING
        self.backlog = Backlog(
            Investigator(Examiner(sandbox, stop), self.known, effort), self.tally
        )

    def known(self) -> KnownCauses:
        for each in self._knowledge.new_causes():
            self._known.learn(each.variant_id, each.finding_id, each.cause)
        return self._known

    def catch_up(self) -> None:
        self.known()
        self.corpus.learn(self._knowledge.new_corpus())

    def check(self, cases: Sequence[tuple[str, Case]]) -> Iterator[events.Event]:
        if self._steering:
            self._steering.begin_turn(self.backlog.known_seconds)
        routed = [(target, case, self._route(case.program)) for target, case in cases]
        entries = [
            (case, route, self._member(target, case, route)) for target, case, route in routed
        ]
        own = {member: self._own_members(member, case, route) for case, route, member in entries}
        self.tally["counts", "steered"] += sum(not (each.pipelines or own[each]) for each in own)
        entries = [entry for entry in entries if entry[2].pipelines or own[entry[2]]]
        self.members = [member for _, _, member in entries]
        failures = self.screen.screen(
            [*self.members, *(extra for each in own.values() for extra in each)]
        )
        yield from map(events.Discovered, self.screen.discoveries)
        self.screen.discoveries.clear()
        for case, route, member in entries:
            if not member.reference.plain.completed:
                self.tally.update([("counts", "invalid"), ("targets", member.target, "invalid")])
                continue
            mine = [each for each in failures if each.member in (member, *own[member])]
            if (
                case.check_with_numpy
                and (verdict := member.reference.judge(member.reference.plain, REFERENCE)).wrong
            ):
                mine = [Failure(member, member.program, REFERENCE, verdict)]
            self._count(case, route, member, own[member])
            if mine and case.ignore_reason:
                self.tally.update(
                    [("counts", "ignored"), ("ignored", member.target, case.ignore_reason)]
                )
            elif mine:
                self.backlog.add(mine)

    def _route(self, program: ProgramConfig) -> Route:
        pipelines = [each for each in self._pipelines if self._can_run(program, each)]
        if not self._steering:
            return Route(program, pipelines)
        return self._steering.route(program, pipelines)

    def _can_run(self, program: ProgramConfig, pipeline: Pipeline) -> bool:
        if pipeline.pir and any(op.type in self.backlog.untranslatable for op in program.ops):
            self.tally["counts", "unsupported"] += 1
            return False
        return not self._sandbox.inventory.obstacle(program, pipeline)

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
            if covered or not self._can_run(own.program, pipeline):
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
        self.tally.update([("counts", "checked"), ("targets", target, "checked")])
        self.tally["counts", "inconclusive"] += (
            "inconclusive" in statuses and "wrong" not in statuses
        )
        self.tally["counts", "weak"] += all(map(_is_weak, member.reference.plain.calls[0]))
        self.tally["targets", target, "onednn"] += any(
            each.used_onednn for each in (member, *extras)
        )
        self.tally.update(
            ("coverage", "ops", op_type) for op_type in {op.type for op in member.program.ops}
        )
        self.tally.update(("skipped", target, each) for each in case.skipped_configurations)
        for pipeline, verdict in member.verdicts.items():
            if self._steering:
                self._steering.learn(route, pipeline, verdict)
        self.expectations.check_fusions(target, case)


def _is_weak(values: Array) -> bool:
    """Constant or mostly not finite, so that a wrong kernel could well give the same."""
    flat = values.ravel()[:256]
    return flat.size > 1 and bool(
        (flat == flat[0]).all() or np.isfinite(flat).sum() * 2 < flat.size
    )
