"""Turns a located piece into a program for triage, with as little of the model as can be."""

from collections.abc import Iterator
from functools import partial
from itertools import count
from typing import NamedTuple

import numpy as np

from fuzzsvc.ir.errors import InvalidProgram
from fuzzsvc.ir.limits import MAX_RANK
from fuzzsvc.ir.pipelines import Pipeline
from fuzzsvc.ir.program import ProgramConfig
from fuzzsvc.ir.tensor import TensorConfig, is_float
from fuzzsvc.models.diagnosis.trials import PlainRun
from fuzzsvc.oracles.values import Verdict, magnitudes
from fuzzsvc.transform import edits
from fuzzsvc.transform.reshaping import with_tensors
from fuzzsvc.triage.experiment import Experiments


class Failing(NamedTuple):
    program: ProgramConfig
    pipeline: Pipeline
    verdict: Verdict
    own_data: bool


def as_program(plain: PlainRun) -> ProgramConfig:
    """With the model's values, but none of its names. Raises InvalidProgram."""
    model, piece = plain.runner.model, plain.piece
    weights = {name: model.weights[name] for name in piece.weights}
    return edits.readable(model.graph.to_program(piece, weights, plain.runs))


def is_rounding(experiments: Experiments, plain: PlainRun, pipeline: Pipeline) -> bool:
    """By the oracle of programs, which knows how near each element is to an edge, as in argmax."""
    try:
        reference = experiments.reference(as_program(plain))
    except InvalidProgram:
        return False
    return reference.judge(plain.run(pipeline)).status in ("right", "inconclusive")


def failing_program(
    experiments: Experiments, program: ProgramConfig, pipeline: Pipeline
) -> Failing | None:
    for candidate, own_data in _least_private_first(program):
        # A `.pdmodel` reaches PIR through the translator, which may be what goes wrong.
        for each in dict.fromkeys((pipeline, pipeline.through_translator())):
            if (verdict := experiments.run(candidate, each)).wrong:
                return Failing(candidate, each, verdict, own_data)
    return None


def _least_private_first(program: ProgramConfig) -> Iterator[tuple[ProgramConfig, bool]]:
    made_up = partial(_made_up, count())  # Each run gets other values.
    yield with_tensors(program, edits.leaves_of(program), made_up), False
    yield with_tensors(program, program.weights, made_up), True
    yield program, True


def _made_up(seeds: Iterator[int], name: str, tensor: TensorConfig) -> TensorConfig:
    """Drawn from about the same range. A few whole numbers are sizes or axes, and stay."""
    values = tensor.values(name)
    if not values.size or (not is_float(tensor.dtype) and values.size <= MAX_RANK):
        return tensor
    finite = np.copysign(magnitudes(values), values)
    low, high = float(finite.min()), float(finite.max())
    if is_float(tensor.dtype):
        low, high = float(f"{low:.1g}"), float(f"{high:.1g}")
    return TensorConfig(tensor.shape, tensor.dtype, range=(low, high), seed=next(seeds))
