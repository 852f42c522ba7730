"""Shares the time among targets, in favour of those that still yield something new."""

from collections import OrderedDict
from collections.abc import Callable, Generator
from dataclasses import dataclass, field
from random import Random

from fuzzsvc.ir.case import Case, Pruned

# Each draw with its target's name. None: there is nothing to draw just now.
Draws = Generator[tuple[str, Case | Pruned] | None, None, None]

CAUSE_REWARD, BEHAVIOUR_REWARD = 4.0, 0.3
MAX_BONUS = 8.0  # No target starves the others.
HALF_LIFE = 2.0  # Of a reward, in seconds of the target's own time.
FIRST_TURN, LARGEST_TURN = 8, 512  # In programs.
TURN_SECONDS = 1.0
MANY_FAILURES = 0.05
OTHER_COST = 4.0  # A second on runs that are not default counts as this many.
IDLE_SECONDS = 0.03  # For a wasted draw, or a target would spend its whole share on making them.
MAX_WAITING = 32  # With so many programs put off, a target leaves its turns to the others.
MAX_OPEN = 64  # An open test file holds an idle process.


@dataclass(eq=False)
class Arm:
    name: str
    open: Callable[[int], Draws]
    share: float = 1.0
    passes: tuple[str, ...] = ()
    in_reserve: bool = False  # It has every turn that asks for it, and no other.
    spent: float = 0.0  # Seconds, each divided by the weight that the arm had then.
    bonus: float = 0.0
    turn_size: int = FIRST_TURN
    pace: float = 0.001  # Seconds for one program, in the last turn.
    fruitless: int = 0  # Programs that could not be judged, since the last that could.
    waiting: list[tuple[str, Case]] = field(default_factory=list)  # Drawn, but put off.

    @property
    def is_full(self) -> bool:
        return len(self.waiting) >= MAX_WAITING

    def reward(self, causes: int = 0, behaviours: int = 0) -> None:
        self.bonus = min(
            self.bonus + CAUSE_REWARD * causes + BEHAVIOUR_REWARD * behaviours, MAX_BONUS
        )

    def programs_for(self, seconds_left: float) -> int:
        """For its next turn. What a turn has not finished when the time is up is lost."""
        in_time = int(min(TURN_SECONDS, seconds_left / 2) / self.pace)
        return max(FIRST_TURN, min(self.turn_size, in_time))

    def charge(
        self, seconds: float, programs: int, failures: int, other_seconds: float = 0, idle: int = 0
    ) -> None:
        """`other_seconds`, a part of `seconds`, went on runs that are not default.

        `idle` programs were not run, mostly for a known trigger.
        """
        self.bonus *= 0.5 ** (seconds / HALF_LIFE)
        cost = seconds + (OTHER_COST - 1) * other_seconds + IDLE_SECONDS * idle
        self.spent += cost / (self.share * (1 + self.bonus))
        self.pace = seconds / max(programs, 1)
        # Steering learns only between turns, so a target that still fails often gets short ones.
        wanted = programs // 2 if failures > MANY_FAILURES * programs else programs * 2
        self.turn_size = min(wanted, LARGEST_TURN)


class Schedule:
    def __init__(self, arms: list[Arm], random: Random) -> None:
        self.arms = random.sample(arms, len(arms))
        self._random = random
        self._open: OrderedDict[Arm, Draws] = OrderedDict()

    def next_arm(self, defaults_only: bool = False, reserve: bool = False) -> tuple[Arm, Draws]:
        def place(arm: Arm) -> tuple[bool, bool, float]:
            return arm.in_reserve != reserve, defaults_only and arm.is_full, arm.spent

        arm = min(self.arms, key=place)
        if arm not in self._open:
            self._open[arm] = arm.open(self._random.getrandbits(48))
        self._open.move_to_end(arm)
        if len(self._open) > MAX_OPEN:
            self._open.popitem(last=False)[1].close()
        return arm, self._open[arm]

    def retire(self, arm: Arm) -> None:
        self.arms.remove(arm)
        self._open.pop(arm).close()

    def close(self) -> None:
        for draws in self._open.values():
            draws.close()
