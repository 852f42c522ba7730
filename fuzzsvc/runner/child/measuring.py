"""Measures what predictors' calls cost. Reproduction scripts are made of these functions too."""

from __future__ import annotations

import ctypes
import os
import pathlib
import time
from collections.abc import Callable, Iterable
from typing import Any

import numpy as np

from fuzzsvc.runner.child.calls import call

Feeds = dict[str, Any]
Workload = Callable[[int], Feeds]
Readings = list[list[float]]  # For each predictor.

WARM_UP_CALLS = 2
CALLS_PER_ROUND = 3
ROUND_SECONDS = 0.02  # Slower work gets fewer rounds.
# oneDNN's own cache is bounded, but takes 1,024 kernels to fill, and until then looks like a leak.
KERNELS_CACHED = 8
HeapInfo = type("HeapInfo", (ctypes.Structure,), {"_fields_": [("fields", ctypes.c_uint * 10)]})


def feeds_of(runs: list[Feeds], growth: dict[str, list[int]], number: int) -> Feeds:
    """The runs take turns, and each dimension grows by as much with every call."""
    return {
        name: np.resize(x, [size + number * growth[name][n] for n, size in enumerate(x.shape)])
        for name, x in runs[number % len(runs)].items()
    }


def seconds_per_call(makers: Iterable[Callable[[], Any]], feeds: Workload, rounds: int) -> Readings:
    """CPU time, round by round. They take turns, so that a busy machine slows them alike."""
    predictors = [make() for make in makers]
    for number in range(WARM_UP_CALLS):
        for predictor in predictors:
            call(predictor, feeds(number))
    readings = [list[float]() for _ in predictors]
    deadline = time.process_time() + rounds * ROUND_SECONDS
    for turn in range(rounds):
        first = WARM_UP_CALLS + turn * CALLS_PER_ROUND
        batch = [feeds(first + number) for number in range(CALLS_PER_ROUND)]
        for position, predictor in enumerate(predictors):
            started = time.process_time()
            for each in batch:
                call(predictor, each)
            readings[position].append((time.process_time() - started) / CALLS_PER_ROUND)
        if turn >= rounds // 4 and time.process_time() > deadline:
            break
    return readings


def bytes_held(
    makers: Iterable[Callable[[], Any]], feeds: Workload, rounds: int, calls: int
) -> Readings:
    """What the heap has gained after each round of calls, in a process that is new to oneDNN.

    Each round has sizes from the whole range, and none larger than the round before it. So
    neither a buffer that grows with its input nor a cache of the latest shapes adds anything.
    """
    os.environ["ONEDNN_PRIMITIVE_CACHE_CAPACITY"] = str(KERNELS_CACHED)
    predictors = [make() for make in makers]
    readings = [list[float]() for _ in predictors]
    for position, predictor in enumerate(predictors):
        before = heap_in_use()
        for turn in reversed(range(rounds)):
            for number in reversed(range(turn, rounds * calls, rounds)):
                call(predictor, feeds(number))
            readings[position].append(heap_in_use() - before)
    return readings


def heap_in_use() -> int:
    """Unlike resident memory, it is exact, and owes nothing to fragmentation or other processes."""
    while busy_threads() > 1:  # Paddle frees tensors in a thread of its own, which may lag.
        time.sleep(0.0002)
    mallinfo = ctypes.CDLL(None).mallinfo
    mallinfo.restype = HeapInfo
    _, _, _, _, mapped, _, _, allocated, _, _ = mallinfo().fields
    return int(mapped + allocated)


def busy_threads() -> int:
    states = (each.read_text() for each in pathlib.Path("/proc/self/task").glob("*/stat"))
    return sum(each.rpartition(") ")[2][0] in "RD" for each in states)
