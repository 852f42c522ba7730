"""The life of a test file's process: load it, then draw from its tests in turn."""

import functools
import time
import unittest
import zlib
from collections import deque
from collections.abc import Iterator
from dataclasses import replace

import hypothesis
import numpy as np

from fuzzsvc.autoscan.child.dialect.pass_test import PassTest
from fuzzsvc.autoscan.child.failures import describe, needs_xpu_build
from fuzzsvc.autoscan.child.loading import load_tests
from fuzzsvc.autoscan.child.signs import with_signed_data
from fuzzsvc.autoscan.child.tracing import enter_static_mode
from fuzzsvc.autoscan.child.turns import NO_CPU, RunningTest, Unusable
from fuzzsvc.autoscan.messages import AutoScanError, Batch, NothingToRun, Request
from fuzzsvc.ir.case import Case, Pruned
from fuzzsvc.ir.tensor import Array

# Small examples share a message. A slow one, which is also a large one, goes at once.
BATCH_SECONDS = 0.01
# When a test is given up. Which device a test wants shows at once, but a validity filter may
# rightly pass only one draw in a hundred.
MOST_UNUSABLE_AT_START = 30
MOST_SECONDS_WITHOUT_DEVICE = 1.0  # Of CPU time: some GPU files draw gigabytes.
MOST_DRAWS_WITHOUT_NEWS = 2_000
MOST_REPEATS_IN_A_ROW = 200
FINGERPRINTS_KEPT = 50_000
FINGERPRINT_SAMPLES = 4_096  # Elements of a large tensor.


def next_batch(request: Request) -> Batch:
    draws: list[Case | Pruned] = []
    deadline = time.monotonic() + BATCH_SECONDS
    try:
        for draw in _file_draws(request):
            if draw:
                draws.append(draw)
            if time.monotonic() > deadline:
                return Batch(draws)
    except AutoScanError as error:
        return Batch(draws, error=error)
    return Batch(draws, last=True)


class _GivenUp(Exception):
    """A test has given no program, and is not going to."""

    def __init__(self, reason: str, broken: bool = False) -> None:
        super().__init__(reason)
        self.broken = broken


@functools.cache
def _file_draws(request: Request) -> Iterator[Case | Pruned | None]:
    """None stands for a draw that gave nothing, so that the caller keeps an eye on the time."""
    tests = deque((test, _test_draws(test)) for test in _start_tests(request))
    signs = np.random.default_rng(request.seed % 2**64)
    given_up: list[_GivenUp] = []
    untold: list[str] = []
    last_case: Case | None = None
    while tests:
        test, draws = tests.popleft()
        try:
            draw = next(draws)
        except StopIteration:
            continue
        except _GivenUp as reason:
            given_up.append(reason)
            untold.append(f"{test.name}: {reason}")
            continue
        # Such a test may pause within a guard of Paddle's, which is global, so it keeps its turn.
        tests.insert(0 if test.runs_once else len(tests), (test, draws))
        if isinstance(draw, Case):
            last_case = draw
            draw = replace(draw, skipped_configurations=(*draw.skipped_configurations, *untold))
            untold.clear()
            if request.signed_data:
                draw = with_signed_data(draw, signs)
        yield draw
    if last_case and untold:  # Only a case can carry this news.
        yield Case(last_case.program, skipped_configurations=tuple(untold))
    if not last_case:
        if broken := [reason for reason in given_up if reason.broken]:
            raise AutoScanError(str(broken[0]))
        reasons = "; ".join(dict.fromkeys(map(str, given_up)))
        raise NothingToRun(f"nothing to run: {reasons}")


def _start_tests(request: Request) -> list[RunningTest]:
    hypothesis.settings.load_profile("test-files")  # @given reads it as the file loads.
    try:
        tests = load_tests(request.path)
    except unittest.SkipTest as reason:
        raise NothingToRun(f"nothing to run: the file skips itself ({reason})") from None
    except BaseException as error:
        if needs_xpu_build(error):
            raise NothingToRun("nothing to run: it needs Paddle's XPU build") from None
        raise AutoScanError(f"loading it raised {describe(error)}") from None
    if not tests:
        raise AutoScanError("it has no test method in a class derived from the harness's")
    enter_static_mode(old_ir=not any(issubclass(each, PassTest) for each, _ in tests))
    return [RunningTest(test_class, method, request.seed) for test_class, method in tests]


def _test_draws(test: RunningTest) -> Iterator[Case | Pruned | None]:
    seen: set[int] = set()
    pruned: list[Pruned] = []
    without_news = unusable = repeats = 0
    last_unusable: Unusable | None = None
    start = time.process_time()
    while without_news < MOST_DRAWS_WITHOUT_NEWS and repeats < MOST_REPEATS_IN_A_ROW:
        without_news += 1
        match draw := test.next():
            case None:
                if last_unusable and not seen:
                    raise _GivenUp(last_unusable.reason, last_unusable.broken)
                return
            case unittest.SkipTest():
                raise _GivenUp(f"skipped ({draw})")
            case Exception() if test.runs_once:  # It holds one of the file's many programs.
                raise _GivenUp(f"it raised {describe(draw)}", broken=True)
            case BaseException():
                raise AutoScanError(f"{test.name} raised {describe(draw)}")
            case Unusable():
                unusable, last_unusable = unusable + 1, draw
                slow = time.process_time() - start > MOST_SECONDS_WITHOUT_DEVICE
                hopeless = unusable >= MOST_UNUSABLE_AT_START or (slow and draw.rule == NO_CPU)
                if hopeless and not seen:
                    raise _GivenUp(draw.reason, draw.broken)
                pruned.append(Pruned(draw.rule))
            case Pruned():
                pruned.append(draw)
            case Case() if (fingerprint := _fingerprint(draw)) not in seen:
                if len(seen) >= FINGERPRINTS_KEPT:
                    seen.clear()
                seen.add(fingerprint)
                without_news = repeats = 0
                yield draw
            case _:
                repeats += 1
        # While the test may yet be given up, the caller gets nothing. With many files it would
        # close this one after a few draws, and never learn that it has nothing to run.
        if seen or not unusable:
            yield from pruned
            pruned.clear()
        if not isinstance(draw, Case) or repeats:
            yield None
    if not seen:
        raise _GivenUp(f"all of its first {without_news} programs were pruned")


def _fingerprint(case: Case) -> int:
    program = case.program
    tensors = [*program.weights.values(), *program.run_inputs(program.runs[0]).values()]
    contents = [(each.shape, each.dtype, each.lod, _checksum(each.values(""))) for each in tensors]
    declared = [tensor.shape for tensor in program.inputs.values()]
    settings = [(own.pipeline, own.program.settings) for own in case.own_configurations]
    return hash(repr((program.ops, program.outputs, contents, declared, settings)))


def _checksum(data: Array) -> int:
    step = data.size // FINGERPRINT_SAMPLES | 1
    return zlib.crc32(data.ravel()[::step].tobytes())
