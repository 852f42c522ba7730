"""Turns a test method, which pushes examples, into something that we can pull from.

Each method runs in a thread of its own, but only between a call of `next` and its next draw. So
exactly one thread runs at a time, and the seed settles the whole sequence.
"""

import functools
import inspect
import random
import threading
import unittest
from collections.abc import Callable
from dataclasses import dataclass
from queue import SimpleQueue
from typing import Any, TypeVar

import hypothesis
import numpy as np
from hypothesis import strategies
from hypothesis.errors import DeadlineExceeded, FlakyStrategyDefinition

from fuzzsvc.ir.case import Case, Pruned

hypothesis.settings.register_profile(
    "test-files",
    # Hypothesis remembers every example of a round, and starts each round with its simplest.
    max_examples=500,
    phases=[hypothesis.Phase.explicit, hypothesis.Phase.generate],
    suppress_health_check=list(hypothesis.HealthCheck),
    database=None,
    deadline=None,
    derandomize=False,
)


@dataclass(frozen=True)
class Unusable:
    """An example that cannot run here. A test that gives nothing else is dropped."""

    rule: str
    reason: str
    broken: bool = False  # The file or Paddle is at fault, and not the lack of a device.


NO_CPU = "no-cpu-configuration"  # The rule for an example that needs some other device.
Draw = Case | Pruned | Unusable
Example = TypeVar("Example")


class RunningTest(threading.Thread):
    """Runs one test method again and again, each time with another seed, unless `runs_once`."""

    def __init__(self, test_class: type[unittest.TestCase], method: str, seed: int) -> None:
        super().__init__(name=f"{test_class.__name__}.{method}", daemon=True)
        self._test_class = test_class
        self._method = method
        self.runs_once: bool = getattr(test_class, "runs_once", False)
        self._function = inspect.unwrap(getattr(test_class, method))
        if hypothesis.is_hypothesis_test(self._function):
            handle = self._function.hypothesis
            handle.inner_test = _with_fresh_data(handle.inner_test)
        self._seeds = random.Random(f"{seed} {self.name}")
        self._turns: SimpleQueue[None] = SimpleQueue()
        self._results: SimpleQueue[Draw | BaseException | None] = SimpleQueue()
        self._has_drawn = False
        self.start()

    def next(self) -> Draw | BaseException | None:
        """Its next draw, the exception that ended it, or None once it has finished."""
        self._turns.put(None)
        return self._results.get()

    def run(self) -> None:
        self._turns.get()
        self.refresh_data()
        try:
            while True:
                self._has_drawn = False
                self._run_round()
                if not self._has_drawn:
                    raise unittest.SkipTest("it hands no program to the harness")
                if self.runs_once:
                    return self._results.put(None)
        except BaseException as error:
            self._results.put(error)

    def _run_round(self) -> None:
        hypothesis.settings.load_profile("test-files")
        hypothesis.seed(self.new_seed())(self._function)
        try:
            unittest.TestSuite([self._test_class(self._method)]).debug()
        except* (FlakyStrategyDefinition, DeadlineExceeded):
            # A strategy that calls `random` looks flaky once its data are fresh, and a file's own
            # deadline counts our wait for the next turn. Neither is the file's fault.
            pass

    def new_seed(self) -> int:
        return self._seeds.getrandbits(32)

    def refresh_data(self) -> None:
        # Much of a file's time goes into np.random, and NumPy's default generator is slower.
        np.random.mtrand.set_bit_generator(np.random.SFC64(self.new_seed()))
        random.seed(self.new_seed())

    def for_each_example(
        self, sample: Callable[[strategies.DrawFn], Example], use: Callable[[Example], None]
    ) -> None:
        """One round of Hypothesis over a file's sampling method."""

        @strategies.composite
        def examples(draw: strategies.DrawFn) -> Any:
            self.refresh_data()
            return sample(draw)

        @hypothesis.seed(self.new_seed())
        @hypothesis.given(examples())
        def each(example: Example) -> None:
            use(example)

        each()

    def hand_over(self, draw: Draw) -> None:
        self._has_drawn = True
        self._results.put(draw)
        self._turns.get()
        self.refresh_data()  # Other tests have used the generators meanwhile.


def _with_fresh_data(function: Callable[..., Any]) -> Callable[..., Any]:
    """Hypothesis resets the global generators for each example, which would repeat the data."""

    @functools.wraps(function)
    def refreshed(*arguments: Any, **keywords: Any) -> Any:
        running_test().refresh_data()
        return function(*arguments, **keywords)

    return refreshed


def running_test() -> RunningTest:
    thread = threading.current_thread()
    if not isinstance(thread, RunningTest):
        raise RuntimeError('a test ran on import; put the call under `if __name__ == "__main__":`')
    return thread
