"""Programs with nothing unusual in them, from all targets. Their faults hit the most users."""

import heapq
from collections.abc import Iterator, Sequence
from contextlib import suppress
from itertools import islice

from fuzzsvc.formats.native import has_native_form
from fuzzsvc.ir.case import Case, Pruned
from fuzzsvc.ir.program import ProgramConfig
from fuzzsvc.search.generate.target import Target, TargetError
from fuzzsvc.search.schedule import Draws

OPS_PER_TARGET = 2_000  # Without unusual draws, a target soon has nothing new.
ATTEMPTS = 20  # Some targets draw no Paddle 3 model.


def ordinary_cases(targets: Sequence[Target], seed: int) -> Draws:
    """Each target gets as many ops as the others, so that large programs take no more time."""
    line = [(0, n, each.name, each.cases(seed, ordinary=True)) for n, each in enumerate(targets)]
    while line:
        ops, position, name, cases = heapq.heappop(line)
        if case := _next_native(cases):
            yield name, case
            if (ops := ops + len(case.program.ops)) < OPS_PER_TARGET:
                heapq.heappush(line, (ops, position, name, cases))


def _next_native(cases: Iterator[Case | Pruned]) -> Case | None:
    with suppress(TargetError):  # The target reports that in a turn of its own.
        for case in islice(cases, ATTEMPTS):
            if isinstance(case, Case) and _is_native_fp32(case.program):
                return case
    return None


def _is_native_fp32(program: ProgramConfig) -> bool:
    return program.precision == "fp32" and has_native_form(program)
