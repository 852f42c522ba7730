"""Looks for slowdowns and memory growth, in parts of programs whose values were right."""

import time
from collections import Counter, defaultdict, deque
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from random import Random
from typing import NamedTuple

from fuzzsvc.ir.pipelines import PIR
from fuzzsvc.ir.program import ProgramConfig, Settings
from fuzzsvc.oracles.costs import (
    COST_SYMPTOMS,
    CostSymptom,
    Oracle,
    is_measurable,
)
from fuzzsvc.report.costs.writeup import write_up_cost
from fuzzsvc.report.ordinariness import share_holding
from fuzzsvc.runner import sources
from fuzzsvc.runner.errors import Exhausted
from fuzzsvc.runner.sandbox import Sandbox
from fuzzsvc.search import events
from fuzzsvc.search.backlog import occurrence
from fuzzsvc.search.screen.screening import Member
from fuzzsvc.search.tally import Tally
from fuzzsvc.transform import edits, workloads
from fuzzsvc.triage.costs.analysis import analyse, covering_variant, locate
from fuzzsvc.triage.costs.explain import conditions_of_use
from fuzzsvc.triage.costs.fault import CostFault
from fuzzsvc.triage.costs.reduce import Reduced, reduce
from fuzzsvc.triage.known.matching import KnownCauses

SHARE = 0.1  # Of a search's time, with the triage of what it finds.
DIAGNOSIS_SECONDS = 4.0  # Must be in hand before a measurement, so a short search makes none.
REDUCTION_SECONDS = 5.0
SCREENING_SECONDS = 3.0  # One heavy workload must not use up the whole share.
SEARCH_FACTOR = 3.5  # Room above the least that is slow, so that `check` sees a finding again.
SMALL_ELEMENTS = 2**12  # As in a small model of speech or text.
LARGE_ELEMENTS = 2**17  # As in the middle of an image network.
RAREST_SHARE = 0.2  # Added to each op's share of real architectures.
SAMPLED, KEPT = 24, 8  # Programs of a turn, and places for each op type.
NEIGHBOUR_CHANCE = 0.3


class Trial(NamedTuple):
    """One way to use a predictor, and what to watch."""

    symptom: CostSymptom
    elements: int
    new_shapes: bool
    cache_capacity: int | None = None


# By their shares. What is done once for each shape shows best beside little other work.
TRIALS = {
    Trial("slow", LARGE_ELEMENTS, new_shapes=False): 12,
    Trial("slow", SMALL_ELEMENTS, new_shapes=True): 12,
    Trial("memory-growth", SMALL_ELEMENTS, new_shapes=False): 2,
    Trial("memory-growth", SMALL_ELEMENTS, new_shapes=True): 2,
    Trial("memory-growth", SMALL_ELEMENTS, new_shapes=True, cache_capacity=0): 1,
}


class Place(NamedTuple):
    target: str
    program: ProgramConfig
    op: int


class CostScreen:
    def __init__(
        self,
        sandbox: Sandbox,
        known: Callable[[], KnownCauses],
        tally: Tally,
        seed: int,
        stop: Callable[[], bool],
    ) -> None:
        self._sandbox, self._known, self._tally = sandbox, known, tally
        self._random, self._stop = Random(seed), stop
        self._places: dict[str, deque[Place]] = defaultdict(lambda: deque(maxlen=KEPT))
        self._tried = {trial: Counter[str]() for trial in TRIALS}
        self._repeats: Counter[Trial] = Counter()  # Sightings of a cause that any op may show.
        self._seconds = 0.0

    def offer(self, members: Sequence[Member]) -> None:
        """Keeps the places of some of a turn's ops that have a oneDNN kernel."""
        kernels = self._sandbox.inventory.kernels
        for member in filter(_is_sound, members[:SAMPLED]):
            for index, op in enumerate(member.program.ops):
                if op.type in kernels or sources.kernel_name(op.type, legacy=True) in kernels:
                    self._places[op.type].append(Place(member.target, member.program, index))

    def is_due(self, elapsed: float, seconds_left: float) -> bool:
        in_credit = self._seconds + DIAGNOSIS_SECONDS <= SHARE * elapsed
        return in_credit and seconds_left > 3 * DIAGNOSIS_SECONDS and any(self._places.values())

    def measure_next(self) -> Iterator[events.Event]:
        """The trial, and then the op, that have had least of their shares."""
        started = time.monotonic()
        trial = min(
            TRIALS,
            key=lambda one: (1 + self._tried[one].total()) * (1 + self._repeats[one]) / TRIALS[one],
        )
        tried = self._tried[trial]
        op_type = min(
            (name for name, places in self._places.items() if places),
            key=lambda name: (1 + tried[name]) / (RAREST_SHARE + share_holding(name)),
        )
        place = self._places[op_type].pop()
        tried[op_type] += 1
        fault = CostFault(self._sandbox, Oracle(trial.symptom, factor=SEARCH_FACTOR), self._stop)
        if (program := self._workload(place, trial)) and _shows_at_once(fault, program):
            for event in self._triage(place.target, fault, program):
                self._repeats[trial] += trial.new_shapes
                yield event
        self._seconds += (seconds := time.monotonic() - started)
        self._tally["time", "costs"] += seconds  # type: ignore[assignment]

    def judge_given(self, members: Sequence[Member]) -> Iterator[events.Event]:
        """A program with many runs is measured as it is."""
        for member in members:
            if len(member.program.runs) >= workloads.MANY_RUNS and _is_sound(member):
                for symptom in COST_SYMPTOMS:
                    fault = CostFault(self._sandbox, Oracle(symptom), self._stop)
                    yield from self._triage(member.target, fault, member.program, is_given=True)

    def _workload(self, place: Place, trial: Trial) -> ProgramConfig | None:
        """Alone, an op's cost is not hidden by others'. With neighbours, fusions have a part."""
        producers = edits.producers_of(place.program)
        readers = [index for index, each in enumerate(producers) if place.op in each]
        neighbours = (*producers[place.op], *readers)
        kept = {place.op, *(n for n in neighbours if self._random.random() < NEIGHBOUR_CHANCE)}
        part = workloads.part(workloads.first_run(place.program), kept)
        if not (large := part and workloads.enlarged(part, trial.elements, long=trial.new_shapes)):
            return None
        large = replace(large, settings=Settings(cache_capacity=trial.cache_capacity))
        return workloads.on_new_shapes(large) if trial.new_shapes else workloads.repeated(large)

    def _triage(
        self, target: str, fault: CostFault, program: ProgramConfig, is_given: bool = False
    ) -> Iterator[events.Event]:
        """Once it has shown in a long measurement, it counts as a failure that awaits triage."""
        try:
            if is_given and not fault.shows_in(program):
                return
            if not (outcome := fault.confirm(program, 1)):
                return
            met = occurrence(target, program, PIR, fault.oracle.symptom)
            self._count_untriaged(target, fault, 1)
            event = self._conclude(met, fault, Reduced(program, outcome))
        except Exhausted as limit:
            yield events.Notice("warning", target, f"measuring time or memory ran {limit}")
            return
        self._count_untriaged(target, fault, -1)
        if event:
            self._tally.count(target, "failed")
            yield event
        elif is_given:  # A search meets many that are near the bound, and none is worth keeping.
            self._tally.count(target, "unconfirmed")
            yield events.Unconfirmed(met, "It did not show in every measurement.")

    def _conclude(
        self, met: events.Occurrence, fault: CostFault, start: Reduced
    ) -> events.Diagnosed | events.Recognised | None:
        """None for one that is too near the oracle's bounds to show every time."""
        program, outcome = reduce(fault, start, REDUCTION_SECONDS)
        conditions = list(conditions_of_use(fault, program))
        if not (cause := locate(fault, program, outcome, conditions)):
            return None
        if variant_id := covering_variant(cause, self._known()):
            return events.Recognised(variant_id, met)
        diagnosis = (analysis := analyse(fault, program, outcome)) and write_up_cost(analysis)
        return events.Diagnosed(diagnosis, met) if diagnosis else None

    def _count_untriaged(self, target: str, fault: CostFault, change: int) -> None:
        self._tally.count(target, "failed", change)
        self._tally.count(target, "untriaged", change)
        self._tally["untriaged", target, f"fails on {PIR.name} ({fault.oracle.symptom})"] += change


def _shows_at_once(fault: CostFault, program: ProgramConfig) -> bool:
    try:
        return replace(fault, time_limit=SCREENING_SECONDS).shows_in(program)
    except Exhausted:
        return False


def _is_sound(member: Member) -> bool:
    verdict = member.verdicts.get(PIR)
    return bool(verdict and verdict.judged and not verdict.wrong) and is_measurable(member.program)
