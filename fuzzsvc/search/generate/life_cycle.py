"""Draws what an application does with its predictors, as a short random walk."""

from dataclasses import replace

from fuzzsvc.formats.native import has_native_form
from fuzzsvc.ir.life_cycle import loaded
from fuzzsvc.ir.program import Call, Clone, Load, ProgramConfig, Release, Shrink, Step, Thread
from fuzzsvc.ops.draws import Draws

MOVES = ("call", "call", "load", "clone", "clone", "shrink", "release")
MOST_MOVES = 5
MOST_PREDICTORS = 4  # Creating them is most of the cost.
THREADED_SHARE, OPTIMIZED_SHARE = 0.35, 0.25


def with_drawn_steps(program: ProgramConfig, draws: Draws, *others: ProgramConfig) -> ProgramConfig:
    """Each of its models is loaded and called, things happen, and then each run is called."""
    walk = _Walk((program, *others), draws)
    numbers = list(range(1 + len(others)))
    for number in numbers if draws.chance() else numbers[::-1]:
        walk.load(number)
    for number in numbers[::-1]:
        if number or draws.chance():
            walk.call(number, 0)
    for _ in range(draws.integer(0 if others else 1, MOST_MOVES)):
        walk.move(draws.pick(numbers))
    for run in range(len(program.runs)):
        walk.call(0, run)
    return replace(program, steps=tuple(walk.steps), others=others)


class _Walk:
    def __init__(self, programs: tuple[ProgramConfig, ...], draws: Draws) -> None:
        self.steps: list[Step] = []
        self._programs, self._draws = programs, draws
        self._threaded = draws.chance(THREADED_SHARE)
        self._optimized = draws.chance(OPTIMIZED_SHARE) and has_native_form(programs[0])

    def move(self, number: int) -> None:
        move, name = self._draws.pick(MOVES), self._draws.pick(self._alive(number))
        has_room = len(loaded(self.steps)) < MOST_PREDICTORS
        if move == "load" and has_room:
            self.load(number)
        elif move == "clone" and has_room:
            self.steps.append(Clone(self._new_name(), name))
        elif move == "release" and has_room:
            self.steps.append(Release(name))
        elif move == "shrink":
            self.steps.append(Shrink(name))
        else:
            self.call(number, self._draws.integer(0, len(self._programs[number].runs) - 1))

    def load(self, number: int) -> None:
        self.steps.append(Load(self._new_name(), number, self._optimized and not number))

    def call(self, number: int, run: int) -> None:
        names = self._alive(number)
        names = names if self._draws.chance(0.7) else [self._draws.pick(names)]
        threads: list[Thread] = ["main", "fresh"] if self._threaded else ["main"]
        if self._threaded and len(names) > 1:
            threads += ("concurrent", "concurrent")
        self.steps.append(Call(tuple(names), run, self._draws.pick(threads)))

    def _alive(self, number: int) -> list[str]:
        """Its predictors. If all have been released, the model is loaded again."""
        own = (name for name, each in loaded(self.steps).items() if each == number)
        if names := [name for name in own if Release(name) not in self.steps]:
            return names
        self.load(number)
        return self._alive(number)

    def _new_name(self) -> str:
        return f"p{len(loaded(self.steps)) + 1}"
