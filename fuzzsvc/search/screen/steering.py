"""Keeps the search away from known triggers, so that shallow faults do not hide deep ones."""

import time
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from random import Random

from fuzzsvc.ir.errors import InvalidProgram
from fuzzsvc.ir.pipelines import Pipeline
from fuzzsvc.ir.program import ProgramConfig
from fuzzsvc.ir.tensor import TensorConfig
from fuzzsvc.ops.validity import validate
from fuzzsvc.oracles.values import Verdict
from fuzzsvc.search.events import Visited
from fuzzsvc.search.knowledge import Outcomes, Trigger
from fuzzsvc.transform.edits import keep_ops, signatures_of, without_dependants
from fuzzsvc.triage.fault import signature_of
from fuzzsvc.triage.known.matching import KnownCauses, Match
from fuzzsvc.triage.records.cause import Signature, family_of
from fuzzsvc.triage.records.conditions import PROGRAM

# A trigger is only necessary, so the programs that hold it may mostly pass. By the share that fail:
WORTH_RUNNING = 0.3
ALWAYS_AFFORDABLE = 0.01
PRIOR_FAILURES = 0.3  # One pass makes a trigger worth running.
KNOWN_SHARE = 0.06  # Of the time. Beyond it, programs run only as far as is always affordable.
# A trial of a trigger that is not yet worth running mostly costs a failure, of about 0.1 s.
FREE_TRIALS, TRIALS_PER_SECOND = 5, 0.25
MIN_OPS_TO_TRIM = 4
STAND_IN_RANGE = 0.5, 1.0  # For the result of an op that is cut out. Nearly any op takes these.


@dataclass(eq=False)
class Record:
    """What became of the programs that held one trigger, on one pipeline."""

    trigger: Trigger
    signatures: list[Signature]  # How its cause shows there.
    visits: int = 0
    failures: int = 0
    own_failures: int = 0  # In this search. It tries even what others know, to report it.

    @property
    def risk(self) -> float:
        return (self.failures + PRIOR_FAILURES) / (self.visits + PRIOR_FAILURES)


@dataclass
class Route:
    program: ProgramConfig
    pipelines: list[Pipeline]
    # By pipeline, the known triggers that it may run into there.
    suspects: dict[Pipeline, list[Record]] = field(default_factory=dict)

    def risk(self, pipeline: Pipeline) -> float:
        return max((each.risk for each in self.suspects.get(pipeline, ())), default=0.0)


class Steering:
    def __init__(self, known: KnownCauses, random: Random) -> None:
        self._known = known
        self._random = random
        self._records: dict[Trigger, Record] = {}
        self._shared: dict[Trigger, Outcomes] = {}
        self._news = Visited()
        self._started = time.monotonic()
        self._has_time = True
        self._failed_trials = 0
        self._trials: set[Record] = set()  # Of this turn.
        self._trials_left = 0.0
        # By variant and pipeline: how many more kinds of op failed their trials than passed.
        self._bad_trials: Counter[tuple[int, str]] = Counter()

    def catch_up(self, shared: Mapping[Trigger, Outcomes]) -> None:
        """Those of all searches include ours, but for the latest."""
        self._shared.update(shared)
        for trigger, record in self._records.items():
            if trigger in shared and shared[trigger].visits > record.visits:
                record.visits, record.failures = shared[trigger]

    def news(self) -> Visited:
        """What it has learnt since the last call."""
        news, self._news = self._news, Visited()
        return news

    def begin_turn(self, known_seconds: float) -> None:
        """`known_seconds` have gone so far on failures of known causes."""
        elapsed = time.monotonic() - self._started
        self._has_time = known_seconds <= KNOWN_SHARE * elapsed
        self._trials_left = FREE_TRIALS + TRIALS_PER_SECOND * elapsed - self._failed_trials
        self._trials.clear()

    def route(self, program: ProgramConfig, pipelines: Sequence[Pipeline]) -> Route:
        places: dict[Pipeline, dict[Record, list[int]]] = {each: {} for each in pipelines}
        for match in self._known.matches(program):
            variant_id, indices = match.pattern.variant_id, match.indices
            cause = self._known.causes[variant_id]
            for pipeline in (each for each in places if each.name in cause.culprits):
                key = Trigger(variant_id, pipeline.name, _kinds(match, program))
                if key not in self._records:
                    signatures = cause.culprits[pipeline.name].signatures
                    self._records[key] = Record(key, signatures, *self._shared.get(key, (0, 0)))
                places[pipeline].setdefault(self._records[key], []).append(indices[-1])
        route, avoided = Route(program, []), set[int]()
        for pipeline, held in places.items():
            shunned = [each for each in held if not self._is_worth_a_visit(each)]
            avoided.update(index for each in shunned for index in held[each])
            if not shunned:
                route.pipelines.append(pipeline)
                route.suspects[pipeline] = list(held)
        if (
            avoided
            and len(program.ops) >= MIN_OPS_TO_TRIM
            and (trimmed := _trimmed(program, avoided))
        ):
            return self.route(trimmed, pipelines)
        for records in route.suspects.values():
            tried = [each for each in records if each.risk >= WORTH_RUNNING]
            self._trials.update(tried)
            self._trials_left -= bool(tried)
        return route

    def learn(self, route: Route, pipeline: Pipeline, verdict: Verdict) -> None:
        """A failure counts against the likeliest trigger alone, or wide ones would get them all."""
        records = route.suspects.get(pipeline, [])
        if verdict.wrong and records:
            signature = signature_of(verdict)
            records = [max(records, key=lambda each: (signature in each.signatures, each.risk))]
            self._failed_trials += records[0] in self._trials
        for record in records:
            if record in self._trials and not record.own_failures:
                self._bad_trials[record.trigger[:2]] += 1 if verdict.wrong else -1
            record.visits += 1
            record.failures += verdict.wrong
            record.own_failures += verdict.wrong
            self._news.visits[record.trigger] += 1
            self._news.failures[record.trigger] += verdict.wrong

    def _is_worth_a_visit(self, record: Record) -> bool:
        chance = self._random.random()
        if record.risk < WORTH_RUNNING:
            return self._has_time or chance * record.failures <= ALWAYS_AFFORDABLE * record.visits
        # One trial at a time, since its result decides about the next.
        affordable = self._trials_left > 0 and record not in self._trials
        others = max(self._bad_trials[record.trigger[:2]] - bool(record.own_failures), 0)
        return affordable and chance * (1 + record.own_failures) ** 4 * (1 + others) ** 2 < 1


def _kinds(match: Match, program: ProgramConfig) -> tuple[str, ...]:
    """A pattern may take any op, or any of a family. Each kind that it takes is judged apart."""
    types = (program.ops[index].type for index in match.indices)
    specific = any(each.op != PROGRAM for each in match.pattern.conditions)
    kinds = (
        "" if op.incidental and specific else op_type if op_type in op.types else family_of(op_type)
        for op, op_type in zip(match.pattern.ops, types, strict=True)
    )
    return *kinds, *(program.ops[index].type for index in match.between)


def _trimmed(program: ProgramConfig, avoided: set[int]) -> ProgramConfig | None:
    """A large graph nearly always holds some trigger. The rest of it is still worth running."""
    stand_ins = [
        {
            name: TensorConfig(run[name].shape, range=STAND_IN_RANGE).values(name)
            for index in avoided
            for name in program.ops[index].writes()
            if name in run and run[name].dtype == "float32"
        }
        for run in signatures_of(program)
    ]
    rest = set(range(len(program.ops))) - avoided
    trimmed = keep_ops(program, rest, stand_ins) or without_dependants(program, avoided)
    try:
        return trimmed if trimmed and validate(trimmed) else None
    except InvalidProgram:
        return None
