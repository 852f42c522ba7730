"""A program's runs as a workload: calls that go on for as long as a measurement takes."""

import math
from dataclasses import replace
from typing import NamedTuple

from fuzzsvc.ir.program import ProgramConfig
from fuzzsvc.ir.tensor import Shape


class Measuring(NamedTuple):
    """A function of `child.measuring`, and its arguments after the predictors and the feeds."""

    function: str
    arguments: tuple[int, ...]


class Readings(NamedTuple):
    """Round by round."""

    onednn: list[float]
    plain: list[float]


def is_series(program: ProgramConfig) -> bool:
    """Whether each run has shapes of its own. The workload then never repeats one either."""
    return len(set(_shapes(program))) == len(program.runs) > 1


def continued(program: ProgramConfig) -> tuple[ProgramConfig, dict[str, list[int]]]:
    """The runs that take turns, and how much each axis of each input grows with every call.

    A series goes on from its smallest run, by the step that all its sizes have in common.
    """
    shapes = _shapes(program)
    if not is_series(program):
        own = tuple(run for run in program.runs if run.inputs) or program.runs[:1]
        growth = {name: [0] * len(tensor.shape) for name, tensor in program.inputs.items()}
        return replace(program, runs=own), growth
    growth = {
        name: [math.gcd(*(each - sizes[0] for each in sizes)) for sizes in zip(*own, strict=True)]
        for name, own in zip(program.inputs, zip(*shapes, strict=True), strict=True)
    }
    smallest = min(shapes, key=lambda run: sum(map(math.prod, run)))
    return replace(program, runs=(program.runs[shapes.index(smallest)],)), growth


def _shapes(program: ProgramConfig) -> list[tuple[Shape, ...]]:
    return [tuple(each.shape for each in program.run_inputs(run).values()) for run in program.runs]
