"""Finds the trigger: the conditions that no failing program lacks.

Taking a condition away from the minimal program finds accidents too: without its padding it also
has another shape. So whatever seems to matter is then challenged, on fresh programs that lack it.
"""

import math
from collections.abc import Iterable
from dataclasses import dataclass
from itertools import chain, islice
from random import Random
from typing import get_args

import numpy as np

from fuzzsvc.ir.pipelines import REFERENCE
from fuzzsvc.ir.program import ProgramConfig
from fuzzsvc.oracles.values import Verdict
from fuzzsvc.transform import fresh
from fuzzsvc.transform.edits import leaves_of, main_results
from fuzzsvc.transform.reshaping import valid
from fuzzsvc.transform.variations import other_choices
from fuzzsvc.triage.fault import Fault, signature_of
from fuzzsvc.triage.locate import Place, enabling_passes
from fuzzsvc.triage.records import conditions as kinds
from fuzzsvc.triage.records.conditions import PROGRAM, Condition, added_conditions, conditions_of
from fuzzsvc.triage.removal import edits_without, fails_without, meets, without

SAMPLES = 8  # Fresh programs that meet the trigger.
RESIZINGS = 6  # Of each program that shows a condition to matter,
OTHER_EDITS = 3  # and of so many others that also take it away.
MOST_EDITS = 5  # Of the minimal program, for one condition.
# A condition is challenged until it would have fallen 19 times in 20, were it an accident.
DOUBT, LEAST_CHALLENGES, MOST_CHALLENGES = 0.05, 6, 12
SHAPE_KINDS = get_args(kinds.ShapeKind)
# A program can meet these by chance, whatever else is changed about it.
SIZE_KINDS = ("unit-trait", "unit", "large")
# No pass needs these, or a second run, to find its pattern.
NOT_PATTERN = ("side-result", "shared-result", "constant")
# Where a more telling condition always comes with one of these, that one is stated.
VAGUE_KINDS = ("unit-trait", "rank", "result-rank", "unit", "large", "fed", "weight")


@dataclass(frozen=True)
class Trigger:
    """See `Cause` for the kinds of condition."""

    cures: dict[Condition, ProgramConfig]  # Each stated one, with a program that lacks it.
    preconditions: list[Condition]
    implied: list[Condition]
    accidents: list[Condition]
    tried: int
    failing: dict[ProgramConfig, Verdict]  # Of the fresh programs that were tried.


def explain(fault: Fault, program: ProgramConfig, place: Place) -> Trigger:
    search = _Search(fault, program, place)
    for condition in list(search.needed):
        if condition in search.needed:
            search.take_away(condition)
    suspected = [each for each in search.needed if search.has_cure(each)]
    search.draw(fresh.like(search.witness, search.random))
    # Few of those may meet a narrow trigger.
    resizings = fresh.resizings(search.witness, search.random)
    search.draw(islice((each for each in resizings if meets(each, search.stated())), SAMPLES))
    challenged: set[Condition] = set()
    while True:
        tried, failing = search.sample()
        doubtful = [each for each in (*search.stated(), *search.needed) if each not in challenged]
        if not doubtful:
            break
        challenged.add(doubtful[0])
        search.challenge(doubtful[0], list(failing))
    cures, preconditions = search.stated(), search.preconditions()
    return Trigger(
        cures,
        preconditions,
        [each for each in search.needed if each not in cures and each not in preconditions],
        [each for each in suspected if each not in search.needed],
        len(tried),
        failing,
    )


class _Search:
    def __init__(self, fault: Fault, program: ProgramConfig, place: Place) -> None:
        self.fault, self.original, self.place = fault, program, place
        self.witness = program  # The plainest program that is known to fail.
        self.needed = [each for each in conditions_of(program) if each.op not in place.incidental]
        self.random = Random(0)
        # With one op, whatever makes a pass take it up is the trigger itself.
        self._needed_passes: list[str] = []
        if len(program.ops) > 1:
            self._needed_passes = [*fault.passes[:1], *enabling_passes(fault, program)]
        self._signatures = {fault.signature: True}  # Whether each is one of this fault's.
        self._fresh: list[ProgramConfig] = []
        self._unusual: list[ProgramConfig] = []  # Fresh too, but may bring faults of their own.
        self._cures: list[ProgramConfig] = []
        self._unmatched: list[ProgramConfig] = []  # The guilty pass left these alone.
        self._unproven: set[Condition] = set()

    def take_away(self, condition: Condition) -> None:
        """Other choices may fail as well, and other shapes may suit the guilty pass better."""
        is_choice = condition.kind == "choice"
        edits = MOST_EDITS if is_choice or condition.kind in SHAPE_KINDS else 1
        for variation in islice(without(self.witness, condition), edits):
            self.test(variation)
            if condition not in self.needed or not (is_choice or variation in self._unmatched):
                break

    def test(self, variation: ProgramConfig) -> None:
        if self._fails(variation):
            self.witness = variation
            return
        verdict, lacking = self.fault.run(variation), self._lacking(variation)
        if verdict.status == "right":
            if idle := self._idle_ops(variation):  # Another attribute may give it something to do.
                for each in valid(variation, other_choices(variation, idle[0])):
                    self.draw((each, *islice(fresh.resizings(each, self.random), 1)))
                return
            matters = any(each.op == PROGRAM or each.kind in NOT_PATTERN for each in lacking[:1])
            (self._cures if matters or self._reaches_site(variation) else self._unmatched).append(
                variation
            )
        elif verdict.wrong and not any(each.kind in SHAPE_KINDS for each in lacking[:1]):
            # Another fault was behind it. One of the plain run's would hide whether this is gone.
            self._cures += [variation] * (not self.fault.run(variation, REFERENCE).wrong)

    def draw(self, programs: Iterable[ProgramConfig]) -> None:
        for each in programs:
            (self._unusual if added_conditions(self.original, each) else self._fresh).append(each)

    def has_cure(self, condition: Condition) -> bool:
        return any(condition not in conditions_of(each) for each in self._cures)

    def stated(self) -> dict[Condition, ProgramConfig]:
        """A cure that also takes away a stated condition proves nothing about another."""
        stated: dict[Condition, ProgramConfig] = {}
        passed_over = {*self.preconditions(), *self._unproven}
        for cure in sorted(self._cures, key=lambda each: len(self._lacking(each))):
            lacking = self._lacking(cure)
            if lacking and stated.keys().isdisjoint(lacking) and lacking[0] not in passed_over:
                stated[lacking[0]] = cure
        return {each: stated[each] for each in self.needed if each in stated}

    def preconditions(self) -> list[Condition]:
        """What makes the pass match, or makes a producer hand over what the kernel misreads."""
        found = {each for program in self._unmatched for each in self._lacking(program)[:1]}
        found -= {each for program in self._cures for each in self._lacking(program)[:1]}
        for lacking in map(self._lacking, self._cures) if self.place.handover else ():
            if all(each.op not in (PROGRAM, self.place.focus) for each in lacking):
                found.update(lacking[:1])
        return [each for each in self.needed if each in found]

    def sample(self, *also: Condition) -> tuple[list[ProgramConfig], dict[ProgramConfig, Verdict]]:
        """Fresh programs that meet the trigger, and those of them that fail."""
        stated = list(self.stated())
        wanted = [*stated, *self.preconditions(), *also]
        tried: list[ProgramConfig] = []
        failing = {}
        for program in islice((each for each in self._fresh if meets(each, wanted)), 2 * SAMPLES):
            verdict = self.fault.shows_in(program)
            if verdict and signature_of(verdict) not in self._signatures:
                self._judge_symptom(self.fault.showing(verdict), program, stated)
            if verdict and self._fails(program):
                failing[program] = verdict
            tried += [program] * (program in failing or self._is_fair_test(program))
            if len(tried) == SAMPLES:
                break
        return tried, failing

    def challenge(self, condition: Condition, failing: list[ProgramConfig]) -> None:
        """Runs fresh programs that have the rest of the trigger, but not this condition."""
        if not self.has_cure(condition) and condition.kind not in SHAPE_KINDS:
            for program in failing[:2]:  # An edit that was illegal may be legal on other shapes.
                for variation in islice(without(program, condition), 1):
                    self.test(variation)
        tried, with_it = self.sample(condition)
        if condition not in self.needed:
            return
        # A trigger may be so narrow that only the witness meets it.
        stated, rate = self.stated(), len(with_it) / len(tried) if tried else 1.0
        if cure := stated.get(condition):
            for model in (cure, *islice(edits_without(self.witness, condition), OTHER_EDITS)):
                self.draw(islice(fresh.resizings(model, self.random), RESIZINGS))
        rest = [each for each in stated if each != condition and (not cure or meets(cure, [each]))]
        usual, unusual = (
            [each for each in programs if meets(each, rest) and not meets(each, [condition])]
            for programs in (self._fresh, self._unusual)
        )
        enough = math.log(DOUBT) / math.log(1 - min(max(rate, 0.01), 0.99))
        count = min(max(math.ceil(enough), LEAST_CHALLENGES), MOST_CHALLENGES)
        passing = self._passing(usual, count)
        # One that lacks less than the cure may part two conditions.
        if rate and (cure or not passing) and condition in self.needed:
            most = len(self._lacking(cure)) if cure else math.inf
            self._exchange(condition, [each for each in unusual if len(self._lacking(each)) < most])
        if rate and len(passing) >= min(enough, count):
            self._cures.append(passing[0])
        # If fresh programs pass with a size too, their passing without it shows nothing.
        elif cure and condition.kind in SIZE_KINDS and not (rate and passing):
            self._unproven.add(condition)

    def _passing(self, programs: list[ProgramConfig], count: int) -> list[ProgramConfig]:
        """Up to so many that reach the site and are right. None if one of them fails."""
        # The nearest show whether it is needed beside the rest, and the others try new ground.
        nearest = sorted(programs, key=lambda each: len(self._lacking(each)))
        alternating = dict.fromkeys(chain(*zip(nearest, nearest[::-1], strict=True)))
        passing: list[ProgramConfig] = []
        for position, program in enumerate(islice(alternating, 2 * count)):
            if self._fails(program):
                self.draw(islice(fresh.resizings(program, self.random), RESIZINGS))
                return []
            passing += [program] * self._is_fair_test(program)
            if len(passing) == count or (position == LEAST_CHALLENGES // 2 and not passing):
                break
        return passing

    def _exchange(self, condition: Condition, lacking: list[ProgramConfig]) -> None:
        """Some conditions only give way to another: a size is a tensor, or else an attribute.

        If such a program fails, the other may be why. So these can prove, but not refute.
        """
        nearest = sorted(lacking, key=lambda each: len(self._lacking(each)))[:MOST_CHALLENGES]
        alone = [each for each in nearest if self._lacking(each)[0] == condition]
        passing = list(filter(self._is_fair_test, alone))
        refuted = any(self.fault.shows_in(each, alike=True) for each in alone)
        if len(passing) >= LEAST_CHALLENGES // 2 and not refuted:
            self._cures.append(passing[0])

    def _judge_symptom(self, seen: Fault, program: ProgramConfig, stated: list[Condition]) -> None:
        """Another symptom is this fault's too, if the same changes cure it."""
        if stated:
            same = not any(fails_without(seen, program, each) for each in stated)
        else:  # With no cure to try, a second error is more likely a second fault.
            same = seen.signature.kind != self.fault.signature.kind
        self._signatures[seen.signature] = same

    def _fails(self, program: ProgramConfig) -> bool:
        """If it does, whatever it lacks is not needed."""
        verdict = self.fault.run(program)
        familiar = verdict.wrong and self._signatures.get(signature_of(verdict))
        if not (familiar and self.fault.shows_in(program)):
            return False
        self.needed = [each for each in self.needed if each in conditions_of(program)]
        return True

    def _lacking(self, program: ProgramConfig) -> list[Condition]:
        """The best description first."""
        lacking = [each for each in self.needed if each not in conditions_of(program)]
        return sorted(
            lacking,
            key=lambda c: (
                c.kind in VAGUE_KINDS,
                c.kind == "not-default",
                c.op not in (PROGRAM, self.place.focus),
            ),
        )

    def _idle_ops(self, program: ProgramConfig) -> list[int]:
        """Those that a default has left with nothing to do, as a power of 1 does."""
        plain = {each.op for each in self._lacking(program) if each.kind == "not-default"}
        return [index for index in plain if _does_nothing(self.fault, program, index)]

    def _is_fair_test(self, program: ProgramConfig) -> bool:
        right = self.fault.run(program).status == "right"
        return right and self._reaches_site(program) and not self._idle_ops(program)

    def _reaches_site(self, program: ProgramConfig) -> bool:
        """Whether every pass fired that the fault needs."""
        outcome, original = self.fault.run(program).outcome, self.fault.run(self.original).outcome
        for name in self._needed_passes:
            if name in outcome.passes or name in original.passes:
                fired = name in outcome.passes
            else:  # Some passes never say that they fired, but then other kernels run.
                unfused = self.fault.run(program, self.fault.pipeline.without([name]))
                fired = outcome.executed != unfused.outcome.executed
            if not fired:
                return False
        return True


def _does_nothing(fault: Fault, program: ProgramConfig, index: int) -> bool:
    op, values = program.ops[index], fault.experiments.reference(program).tensors[0]
    operand, result = next(op.reads(), ""), next(iter(main_results(op)), "")
    leaf = leaves_of(program).get(operand)
    before = leaf.values(operand) if leaf else values.get(operand)
    return before is not None and result in values and np.array_equal(before, values[result])
