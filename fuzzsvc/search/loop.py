"""The fuzz loop: draw, filter, check, triage, and report it all as events."""

import gc
import math
import time
from collections import Counter
from collections.abc import Callable, Generator, Iterator
from contextlib import closing, suppress
from dataclasses import replace
from functools import partial
from random import Random

import numpy as np

from fuzzsvc.autoscan.files import AutoScanError, NothingToRun
from fuzzsvc.ir.case import Case, Pruned
from fuzzsvc.ir.pipelines import BY_NAME, PIR
from fuzzsvc.models.diagnosis.check import ModelCheck
from fuzzsvc.runner.errors import OutOfTime
from fuzzsvc.runner.sandbox import Sandbox
from fuzzsvc.search import events
from fuzzsvc.search.costs import CostScreen
from fuzzsvc.search.coverage.aims import obstacles
from fuzzsvc.search.generate.mutants import mutants
from fuzzsvc.search.generate.ordinary import ordinary_cases
from fuzzsvc.search.generate.seeds import with_near_misses
from fuzzsvc.search.knowledge import Knowledge
from fuzzsvc.search.model_checks import judge_model
from fuzzsvc.search.plan import Plan
from fuzzsvc.search.schedule import Arm, Draws, Schedule
from fuzzsvc.search.screen.checking import Checker
from fuzzsvc.search.targets import AnyTarget, Target, TargetError, load_targets
from fuzzsvc.transform.reshaping import size_of
from fuzzsvc.triage.records.diagnosis import Environment

PROGRESS_SECONDS = 1.0
DRAW_SECONDS = 0.5  # A slow target hands over what it has by then.
MAX_FRUITLESS = 200
FAIR_SAMPLE = 30
TRIAGE_SECONDS = 2.0  # What a failure is expected to take, until the search has seen its own.
RESERVE_SHARE = 0.15  # Of the time, at most, is kept for failures that have yet to show.
MAX_BACKLOG = 100
OVERTIME = 5.0  # For a search to finish what it has begun: a failure left untriaged spoils a gate.
TURN_ELEMENTS = 4_000_000  # A turn holds all its programs and their results at once.
# A turn keeps many small objects alive, which Python's collector would scan again and again.
COLLECTION_THRESHOLDS = 100_000, 1, 1
# Of the time. Beyond it, only ordinary programs are drawn, so that the worst faults come first.
TRIAGE_SHARE = 0.6
MUTATION, ORDINARY = "mutation", "ordinary programs"
MUTATION_SHARE = 0.15  # Of what all the targets get.


def fuzz(
    plan: Plan,
    knowledge: Knowledge,
    sandbox: Sandbox,
    stop: Callable[[], bool] = lambda: False,
    wind_up: Callable[[], bool] = lambda: False,
) -> Generator[events.Event, None, None]:
    """`stop` ends it at once. `wind_up` ends a search as if its time were up."""
    deadline = time.monotonic() + (math.inf if plan.duration is None else plan.duration)
    inventory = sandbox.inventory
    yield events.Started(Environment(**inventory.environment), inventory.passes, inventory.kernels)
    # A build without PIR is still judged on the rest.
    present = tuple(name for name in plan.pipelines if name in inventory.passes) or plan.pipelines
    for name in (name for name in plan.pipelines if name not in present):
        yield events.Notice("warning", "", f"this build has no {name} pipeline")
    loop = Loop(replace(plan, pipelines=present), knowledge, sandbox, deadline, stop, wind_up)
    try:
        # Overflow and NaN are everyday data here.
        with suppress(OutOfTime), sandbox.until(loop.stop), np.errstate(all="ignore"):
            yield from loop.judge_given() if plan.is_check else loop.search()
    except (Exception, KeyboardInterrupt):
        yield loop.progress()
        raise
    loop.tally.update(obstacles(loop.plan, loop.targets, inventory, loop.reported + loop.tally))
    yield loop.progress()
    yield from loop.closing_notices()


def _is_target(arm: Arm) -> bool:
    return arm.name not in (MUTATION, ORDINARY)


class Loop:
    def __init__(
        self,
        plan: Plan,
        knowledge: Knowledge,
        sandbox: Sandbox,
        deadline: float,
        cancelled: Callable[[], bool],
        wind_up: Callable[[], bool],
    ):
        self.plan, self.sandbox = plan, sandbox
        self.deadline, self.cancelled, self.wind_up = deadline, cancelled, wind_up
        self.pipelines = [BY_NAME[name] for name in plan.pipelines]
        self.random = Random(plan.seed)
        self.checker = Checker(
            sandbox, knowledge, self.pipelines, self.random, self.stop, not plan.is_check
        )
        self.tally = self.checker.tally
        self.costs = CostScreen(sandbox, self.checker.known, self.tally, plan.seed, self.stop)
        self.reported: Counter[tuple[str, ...]] = Counter()
        self.started = self.last_report = time.monotonic()
        self.triage_seconds, self.triaged = 0.0, 0
        self.most_failures = 1  # That one turn has brought.
        self.targets: list[AnyTarget] = []

    def stop(self) -> bool:
        return self._seconds_left() <= (0 if self.plan.is_check else -OVERTIME) or self.cancelled()

    def _seconds_left(self) -> float:
        if self.wind_up():
            self.deadline = min(self.deadline, time.monotonic())
        return self.deadline - time.monotonic()

    def progress(self) -> events.Progress:
        now = time.monotonic()
        spent = sum(self.tally["time", each] for each in ("known", "triage", "costs"))
        self.tally["time", "search"] += max(now - self.last_report - spent, 0)  # type: ignore[assignment]
        news = Counter({key: count for key, count in self.tally.items() if count})
        self.reported.update(news)
        self.tally.clear()
        self.last_report = now
        return events.Progress(news)

    def judge_given(self) -> Iterator[events.Event]:
        """Judging is quick and triage is not, so a short budget still says which programs fail."""
        self.checker.catch_up()
        for label, program in self.plan.programs:
            self.tally.count(label, "generated")
            yield from self.checker.check([(label, Case(program))])
            yield from self.costs.judge_given(self.checker.members)
            if len(self.checker.backlog) >= MAX_BACKLOG:
                yield from self._triage([])
            yield from self._report_if_due()
        yield from self._clear_backlog([])
        for label, model in self.plan.models:
            check = ModelCheck(label, model, self.pipelines, self.checker.investigator)
            yield from judge_model(check, self.tally, self.progress)

    def search(self) -> Iterator[events.Event]:
        if self.stop() or self._seconds_left() <= 0:
            return
        gc.set_threshold(*COLLECTION_THRESHOLDS)
        catalog = load_targets(self.plan.target_folders, self.plan.model_targets)
        for path, reason in catalog.errors.items():
            yield events.Notice("warning", path, reason)
        targets = self.targets = catalog.select(self.plan.targets, self.plan.ops, self.plan.passes)
        arms = [
            Arm(each.name, partial(self._draws, each), passes=tuple(each.passes))
            for each in targets
        ]
        ours = {each.name for each in targets if isinstance(each, Target)}
        if ours:
            arms.append(
                Arm(
                    MUTATION,
                    partial(mutants, self.checker.corpus, ours),
                    MUTATION_SHARE * len(ours),
                    spent=0.1,
                )
            )
        if PIR in self.pipelines:
            built = [each for each in targets if isinstance(each, Target) and callable(each.source)]
            self.random.shuffle(built)
            arms.append(Arm(ORDINARY, partial(ordinary_cases, built), in_reserve=True))
        self.checker.catch_up()
        with closing(Schedule(arms, self.random)) as schedule:
            while any(map(_is_target, schedule.arms)) and self._wanted() > 0:
                if self.stop():
                    return
                if self.costs.is_due(time.monotonic() - self.started, self._seconds_to_search()):
                    yield from self.costs.measure_next()
                elif self._is_triage_due():
                    yield from self._triage(arms)
                elif self._seconds_to_search() > 0:
                    yield from self._take_turn(schedule)
                else:
                    break
                yield from self._report_if_due()
        yield from self._clear_backlog(arms)

    def _seconds_to_search(self) -> float:
        """What is left beside the triage of the failures that wait, and of the next turn's."""
        each = (self.triage_seconds + TRIAGE_SECONDS) / (self.triaged + 1)
        next_turn = max(each * self.most_failures, TRIAGE_SECONDS)
        reserve = min(next_turn, RESERVE_SHARE * (self.deadline - self.started))
        return self._seconds_left() - each * len(self.checker.backlog) - reserve

    def _is_triage_due(self) -> bool:
        """At once, so that steering knows the cause before more programs run into it."""
        backlog = len(self.checker.backlog)
        is_pressing = backlog >= MAX_BACKLOG or (backlog > 0 and self._seconds_to_search() <= 0)
        return is_pressing or self.checker.backlog.is_ready

    def _clear_backlog(self, arms: list[Arm]) -> Iterator[events.Event]:
        while self.checker.backlog and not self.stop():
            yield from self._triage(arms)
            yield from self._report_if_due()

    def _triage(self, arms: list[Arm]) -> Iterator[events.Event]:
        if self.tally["counts", "failed"] > 0:  # A job that is cancelled takes no more writes.
            yield self.progress()
        if not self.checker.backlog.is_ready:
            return self.checker.backlog.wait()
        started = time.monotonic()
        for event in self.checker.backlog.triage_next():
            if isinstance(event, events.Diagnosed):
                for arm in arms:
                    arm.reward(causes=arm.name == event.occurrence.target)
            yield event
        self.triage_seconds += time.monotonic() - started
        self.triaged += 1

    def _wanted(self) -> float:
        checked = self.reported["counts", "checked"] + self.tally["counts", "checked"]
        return math.inf if self.plan.max_programs is None else self.plan.max_programs - checked

    def _take_turn(self, schedule: Schedule) -> Iterator[events.Event]:
        started, screen = time.monotonic(), self.checker.screen
        focus = self.checker.focus
        focus.begin_turn(self.checker.backlog.other_seconds, started - self.started)
        if all(each.is_full for each in filter(_is_target, schedule.arms)):
            focus.defaults_only = False  # There is nothing better to do.
        is_swamped = self.triage_seconds > TRIAGE_SHARE * (started - self.started)
        arm, draws = schedule.next_arm(focus.defaults_only, is_swamped)
        focus.defaults_only |= arm.in_reserve
        count = int(min(arm.programs_for(self._seconds_to_search()), self._wanted()))
        released = 0 if focus.defaults_only else count
        cases, arm.waiting = arm.waiting[:released], arm.waiting[released:]
        try:
            self._draw(arm, draws, cases, count)
        except StopIteration:
            schedule.retire(arm)
        except (TargetError, AutoScanError) as error:
            schedule.retire(arm)
            level = "warning" if isinstance(error, NothingToRun) else "error"
            yield events.Notice(level, arm.name, str(error))  # type: ignore[arg-type]
        for target, _ in cases:
            self.tally.count(target, "generated")
        screen.novelties, screen.other_seconds, waiting = 0, 0.0, len(self.checker.backlog)
        yield from self.checker.check(cases)
        ours = (each.name for each in self.targets if isinstance(each, Target))
        if arm.in_reserve or arm.name in ours:
            self.costs.offer(self.checker.members)  # A test file's gate is about its values.
        sound = [each for each in self.checker.members if each.reference.plain.completed]
        for member in sound[:2]:
            for pipeline in (each for each in member.verdicts if not each.pir):
                self.checker.expectations.look_for_silent_passes(
                    member.program, pipeline, arm.passes
                )
        arm.reward(behaviours=screen.novelties)
        failures = len(self.checker.backlog) - waiting
        self.most_failures = max(self.most_failures, failures)
        seconds = max(time.monotonic() - started, 0.01)
        unjudged = self.checker.unjudged
        idle = len(cases) - len(self.checker.members)
        arm.charge(seconds, len(cases), failures, screen.other_seconds, idle)
        has_verdict = any(each.judged for member in sound for each in member.verdicts.values())
        arm.fruitless = 0 if has_verdict else arm.fruitless + len(unjudged)
        if arm.fruitless >= MAX_FRUITLESS and arm in schedule.arms:
            schedule.retire(arm)
            text = f"none of its programs can be judged: {unjudged[-1].reason}"
            is_broken = unjudged[-1].kind == "invalid"
            yield events.Notice("error" if is_broken else "warning", arm.name, text)

    def _draw(self, arm: Arm, draws: Draws, cases: list[tuple[str, Case]], count: int) -> None:
        until, elements = time.monotonic() + DRAW_SECONDS, 0
        may_wait = PIR in self.pipelines and not arm.in_reserve
        while len(cases) < count and time.monotonic() < until and elements < TURN_ELEMENTS:
            if arm.is_full or not (drawn := next(draws)):
                return
            target, case = drawn
            if isinstance(case, Pruned):
                self.tally.count(target, "generated")
                self.tally.update([("counts", "pruned"), ("pruned_by", case.rule)])
            elif may_wait and self.checker.focus.must_wait(case):
                arm.waiting.append((target, case))
            else:
                cases.append((target, case))
                elements += size_of(case.program)

    def _draws(self, target: AnyTarget, seed: int) -> Draws:
        default_passes = self.sandbox.inventory.passes.get("pir", ())
        with closing(target.cases(seed, self.plan.signed_data)) as cases:
            for case in with_near_misses(cases, seed, default_passes):
                yield target.name, case

    def _report_if_due(self) -> Iterator[events.Event]:
        if time.monotonic() - self.last_report >= PROGRESS_SECONDS:
            yield self.progress()
            self.checker.catch_up()

    def closing_notices(self) -> Iterator[events.Event]:
        for target in self.targets if any(each.onednn for each in self.pipelines) else ():
            # A test file repeats one pattern, but a target may just have drawn a few plain ops.
            enough = FAIR_SAMPLE if isinstance(target, Target) else 1
            checked, onednn = (
                self.reported["targets", target.name, each] for each in ("checked", "onednn")
            )
            if checked >= enough and not onednn:
                yield events.Notice(
                    "warning", target.name, "no oneDNN kernel ran in any of its programs"
                )
