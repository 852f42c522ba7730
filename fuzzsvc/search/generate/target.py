"""A target draws programs: a function over a Builder, or a Hypothesis strategy."""

import inspect
import sys
import traceback
from collections.abc import Callable, Generator, Iterator, Sequence
from contextlib import redirect_stdout
from dataclasses import dataclass
from itertools import count
from random import Random
from typing import TYPE_CHECKING, Any, overload

from fuzzsvc.ir.case import Case, Pruned
from fuzzsvc.ir.errors import InvalidProgram
from fuzzsvc.ir.program import ProgramConfig
from fuzzsvc.ops.builder import Builder, Step, Value
from fuzzsvc.ops.validity import validate
from fuzzsvc.search.generate.history import vary
from fuzzsvc.search.generate.repetition import with_repetition
from fuzzsvc.search.generate.wrapping import wrapped
from fuzzsvc.search.screen.batch import can_share

if TYPE_CHECKING:
    from hypothesis.strategies import SearchStrategy

VARIED_SHARE = 1 / 12
REPEATING_SHARE = 1 / 25
WRAPPED_SHARE, NESTED_SHARE = 1 / 8, 1 / 6  # Get a block, and of those, one more.
# A program with runs or settings of its own cannot share a predictor, and costs ten times as much.
# Most faults that need one show early, so only half of them are kept after this many programs.
EARLY_PROGRAMS = 1_000
MAX_PRUNED_IN_A_ROW = 1_000
EXAMPLES_PER_ROUND = 100
MODULE_PREFIX = "fuzzsvc_targets_"  # Of the modules that files of targets are loaded as.

Drawn = ProgramConfig | InvalidProgram


class TargetError(Exception):
    """A target is unknown or broken. The text is meant for the user."""


@dataclass(eq=False)
class Target:
    name: str
    description: str
    source: Any  # A function over a Builder, or a strategy of ProgramConfig.
    ops: tuple[str, ...] = ()  # What it aims at.
    passes: tuple[str, ...] = ()
    check_with_numpy: bool = False
    patterns: Sequence[Step] = ()  # Offered to the function, as `builder.patterns`.

    @property
    def is_step(self) -> bool:
        """Whether it can start from a given value, and so be part of a larger graph."""
        return callable(self.source) and len(inspect.signature(self.source).parameters) > 1

    def __call__(self, builder: Builder, value: Value | None = None) -> Value:
        """Use the target within another."""
        result: Value = self.source(builder, value) if value else self.source(builder)
        return result

    def draw(self, random: Random, ordinary: bool = False) -> ProgramConfig:
        builder = Builder(random, self.patterns)
        builder.ordinary, builder.legacy = ordinary, builder.legacy and not ordinary
        result = self.source(builder)
        if isinstance(result, ProgramConfig):
            return result
        if isinstance(result, Value):
            builder.fetch(result)
        return builder.finish()

    @property
    def strategy(self) -> "SearchStrategy[ProgramConfig]":
        """The valid programs, for Hypothesis to search and shrink."""
        from hypothesis import strategies

        def attempt(random: Random) -> Any:
            return _attempt(lambda: self.draw(random))

        drawn: Any = strategies.randoms().map(attempt) if callable(self.source) else self.source
        valid: SearchStrategy[ProgramConfig] = drawn.map(_validated).filter(
            lambda each: isinstance(each, ProgramConfig)
        )
        return valid

    def cases(
        self, seed: int, signed_data: bool = False, ordinary: bool = False
    ) -> Generator[Case | Pruned, None, None]:
        """Without end, and the same for one seed. Raises TargetError if the target is broken.

        `signed_data` is for test files; a target chooses its own data.
        """
        random = Random(f"{self.name} {seed}")
        programs = (
            self._draws(random, ordinary) if callable(self.source) else self._examples(random)
        )
        pruned = 0
        for number in count():
            try:
                # Standard output may be carrying a report.
                with redirect_stdout(sys.stderr):
                    program = _validated(next(programs))
            except (Exception, SystemExit) as error:
                raise TargetError(f"target {self.name}: {describe(error)}") from error
            if isinstance(program, InvalidProgram):
                pruned += 1
                if pruned == MAX_PRUNED_IN_A_ROW:
                    raise TargetError(f"target {self.name} draws no valid program: {program}")
                yield Pruned(program.rule)
                continue
            pruned = 0
            if random.random() < REPEATING_SHARE:
                program = with_repetition(program, random) or program
            share = WRAPPED_SHARE
            while random.random() < share:
                program, share = wrapped(program, random) or program, NESTED_SHARE
            if random.random() < VARIED_SHARE:
                varied = vary(program, random)
                if number < EARLY_PROGRAMS or can_share(varied) or random.random() < 0.5:
                    program = varied
            yield Case(program, self.check_with_numpy)

    def _draws(self, random: Random, ordinary: bool) -> Iterator[Drawn]:
        # Hypothesis takes several times as long to make the same draws.
        while True:
            yield _attempt(lambda: self.draw(random, ordinary))

    def _examples(self, random: Random) -> Iterator[Drawn]:
        from hypothesis import HealthCheck, Phase, Verbosity, given, seed, settings, strategies

        examples: list[Drawn] = []

        @settings(
            max_examples=EXAMPLES_PER_ROUND,
            phases=[Phase.generate],
            database=None,
            deadline=None,
            suppress_health_check=list(HealthCheck),
            verbosity=Verbosity.quiet,
        )
        @given(strategies.data())
        def collect(data: strategies.DataObject) -> None:
            examples.append(_attempt(lambda: data.draw(self.source)))

        while True:
            seed(random.getrandbits(64))(collect)()
            yield from examples
            examples.clear()


@overload
def target(source: Any, /, *, name: str = ..., description: str = ...) -> Target: ...
@overload
def target(
    *,
    name: str = ...,
    description: str = ...,
    ops: str | Sequence[str] = ...,
    passes: str | Sequence[str] = ...,
    check_with_numpy: bool = ...,
) -> Callable[[Any], Target]: ...
def target(
    source: Any = None,
    /,
    *,
    name: str = "",
    description: str = "",
    ops: str | Sequence[str] = (),
    passes: str | Sequence[str] = (),
    check_with_numpy: bool = False,
) -> Target | Callable[[Any], Target]:
    """Make a target of a function or a strategy. It is named after the variable that holds it.

    A function that also takes a value to start from, and returns its result, can be a step of
    the `graph` target: `def conv_relu(builder, x=None): ...`.
    """

    def decorate(source: Any) -> Target:
        summary = (inspect.getdoc(source) or "") if callable(source) else ""
        if callable(source) and not inspect.signature(source).parameters:
            source = source()  # A function that returns a strategy, as `st.composite` makes.
        return Target(
            name,
            description or " ".join(summary.split("\n\n")[0].split()),
            source,
            _words(ops),
            _words(passes),
            check_with_numpy,
        )

    return decorate if source is None else decorate(source)


def describe(error: BaseException) -> str:
    """One line on an error in a user's code, with the innermost place in a target's file."""
    if isinstance(error, SyntaxError):
        return f"SyntaxError: {error.msg} ({error.filename}, line {error.lineno})"
    places = [
        f" ({frame.f_code.co_filename}, line {line})"
        for frame, line in traceback.walk_tb(error.__traceback__)
        if frame.f_globals.get("__name__", "").startswith(MODULE_PREFIX)
    ]
    what = "it calls exit" if isinstance(error, SystemExit) else f"{type(error).__name__}: {error}"
    return what + "".join(places[-1:])


def _words(names: str | Sequence[str]) -> tuple[str, ...]:
    return tuple(dict.fromkeys(names.split() if isinstance(names, str) else names))


def _attempt(draw: Callable[[], ProgramConfig]) -> Drawn:
    try:
        return draw()
    except InvalidProgram as error:
        return error


def _validated(drawn: Drawn) -> Drawn:
    if isinstance(drawn, InvalidProgram):
        return drawn
    if not isinstance(drawn, ProgramConfig):
        raise TypeError(f"it must draw a ProgramConfig, not {type(drawn).__name__}")
    try:
        validate(drawn)
    except InvalidProgram as error:
        return error
    return drawn
