"""Keeps the search away from known triggers, so that shallow faults do not hide deep ones."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from random import Random

from fuzzsvc.ir.errors import InvalidProgram
from fuzzsvc.ir.program import ProgramConfig
from fuzzsvc.ops.validity import validate
from fuzzsvc.triage.edits import without_dependants
from fuzzsvc.triage.matching import KnownCauses

# A trigger is only necessary. If programs that hold it mostly pass, they are worth running.
LIKELY = 0.3
MIN_OPS_TO_TRIM = 5


@dataclass
class Route:
    program: ProgramConfig
    pipelines: list[str]
    # By pipeline, the known causes that it may run into there.
    suspects: dict[str, list[int]] = field(default_factory=dict)


class Steering:
    def __init__(self, known: KnownCauses, random: Random) -> None:
        self._known = known
        self._random = random
        self._visits: Counter[tuple[int, str]] = Counter()
        self._failures: Counter[tuple[int, str]] = Counter()

    def route(self, program: ProgramConfig, pipelines: Sequence[str], may_visit: bool) -> Route:
        route = Route(program, list(pipelines))
        avoided: set[int] = set()
        for variant_id, indices in self._known.matches(program):
            for pipeline in self._known.causes[variant_id].culprits.keys() & set(pipelines):
                key = variant_id, pipeline
                visits = self._visits[key]
                unlikely = (self._failures[key] + 1) / (visits + 1) < LIKELY
                if unlikely or (
                    may_visit and self._random.random() < 1 / (1 + visits) ** 2 + 0.002
                ):
                    route.suspects.setdefault(pipeline, []).append(variant_id)
                else:
                    avoided.add(indices[-1])
                    route.pipelines = [each for each in route.pipelines if each != pipeline]
        if (
            avoided
            and len(program.ops) >= MIN_OPS_TO_TRIM
            and (trimmed := _trimmed(program, avoided))
        ):
            return self.route(trimmed, pipelines, may_visit=False)
        return route

    def is_likely_to_fail(self, route: Route, pipeline: str) -> bool:
        keys = [(variant_id, pipeline) for variant_id in route.suspects.get(pipeline, ())]
        return any(
            (self._failures[key] + 1) / (self._visits[key] + 1) >= LIKELY / 3 for key in keys
        )

    def learn(self, route: Route, pipeline: str, failed: bool) -> None:
        for variant_id in route.suspects.get(pipeline, ()):
            self._visits[variant_id, pipeline] += 1
            self._failures[variant_id, pipeline] += failed


def _trimmed(program: ProgramConfig, avoided: set[int]) -> ProgramConfig | None:
    """A large graph nearly always holds some trigger. The rest of it is still worth running."""
    trimmed = without_dependants(program, avoided)
    try:
        return trimmed if trimmed and validate(trimmed) else None
    except InvalidProgram:
        return None
