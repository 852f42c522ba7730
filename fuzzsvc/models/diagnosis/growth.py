"""How the error grows from op to op, measured on a copy of the model that fetches their results."""

from collections.abc import Collection

import numpy as np

from fuzzsvc.ir.pipelines import Pipeline
from fuzzsvc.ir.tensor import Array
from fuzzsvc.models.diagnosis.trials import Trials
from fuzzsvc.models.report import GrowthPoint
from fuzzsvc.oracles.values import distance, largest

MOST_POINTS, FEWEST_POINTS = 400, 16
FETCHED_BYTES = 2**30  # All that is fetched stays in memory at once.
RESULT_SIZE = 8  # A guess, in multiples of the inputs' size.
ELEMENTS = 8192  # Of each result are compared.
WORST = 1e3  # Also for another shape, and for NaN.


def growth(
    trials: Trials, pipeline: Pipeline, faulty: Collection[Collection[int]]
) -> list[GrowthPoint]:
    """Nothing is fetched within the faulty pieces, since that could undo what goes wrong there."""
    graph = trials.graph
    inner = {name for piece in faulty for each in piece for name in graph.ops[each].reads}
    results = {
        position: names[0]
        for position in graph.steps
        if (names := [name for name in graph.results(position) if name not in inner])
    }
    input_bytes = sum(each.nbytes for run in trials.runs for each in run.values())
    count = np.clip(FETCHED_BYTES // max(RESULT_SIZE * input_bytes, 1), FEWEST_POINTS, MOST_POINTS)
    wanted = {max(piece) for piece in faulty} | {
        position for position, name in results.items() if name in graph.outputs
    }
    spaced = list(results)[:: max(-(-len(results) // max(count - len(wanted), 1)), 1)]
    chosen = sorted(results.keys() & {*wanted, *spaced})[:MOST_POINTS]
    distinct = graph.distinct(results[each] for each in reversed(chosen))
    chosen = [each for each in chosen if results[each] in distinct]
    piece = graph.computing([results[each] for each in chosen])
    runs = [{name: run[name] for name in piece.inputs} for run in trials.runs]
    right = trials.runner.run(piece, runs, sample=ELEMENTS).calls
    actual = trials.runner.run(piece, runs, pipeline, sample=ELEMENTS).calls
    return [
        GrowthPoint(
            position=position + 1,
            op=graph.ops[position].type,
            layer=graph.ops[position].layer,
            error=max(_error(a[column], r[column]) for a, r in zip(actual, right, strict=True)),
        )
        for column, position in enumerate(chosen if right and actual else ())
    ]


def _error(actual: Array, right: Array) -> float:
    if actual.shape != right.shape:
        return WORST
    return min(float(distance(actual, right).max(initial=0)) / (largest(right) or 1), WORST)
