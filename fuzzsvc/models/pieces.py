"""Pieces of a model as programs, which keep as little of the model as they can."""

from collections.abc import Collection, Iterator, Sequence
from contextlib import suppress
from itertools import count
from random import Random

import numpy as np

from fuzzsvc.ir.errors import InvalidProgram
from fuzzsvc.ir.limits import MAX_RANK
from fuzzsvc.ir.program import ProgramConfig
from fuzzsvc.ir.tensor import TensorConfig, is_float
from fuzzsvc.models import inputs
from fuzzsvc.models.graphs.graph import Feeds, Graph, Piece
from fuzzsvc.models.model import Model
from fuzzsvc.ops.validity import validate
from fuzzsvc.oracles.values import magnitudes
from fuzzsvc.transform import edits
from fuzzsvc.transform.reshaping import Programs, size_of, valid, with_tensors
from fuzzsvc.transform.variations import much_smaller_shapes

MOST_OPS = 6  # Of a random piece, without its constants. The longest fusions are as long.
MOST_WITH_CONSTANTS = 30
MOST_ELEMENTS = 20_000  # That it is shrunk to.
MOST_BYTES = 16 * 2**20  # That it may start from.
DRAWS = 150  # Each new one takes some 10 ms, while the user waits.


def as_program(
    model: Model,
    piece: Piece,
    runs: Sequence[Feeds],
    verbatim: Collection[str] | None = None,
    open_trips: int | None = None,
) -> ProgramConfig:
    """With the model's values, but none of its names. Raises InvalidProgram."""
    weights = {name: model.weights[name] for name in piece.weights}
    return edits.readable(model.graph.to_program(piece, weights, runs, verbatim, open_trips))


def made_up(program: ProgramConfig, names: Collection[str]) -> ProgramConfig:
    """With these tensors drawn from about their range. A few whole numbers are sizes, and stay."""
    seeds = count()  # Each run gets other values.

    def drawn(name: str, tensor: TensorConfig) -> TensorConfig:
        values = tensor.values(name)
        if not values.size or (not is_float(tensor.dtype) and values.size <= MAX_RANK):
            return tensor
        finite = np.copysign(magnitudes(values), values)
        low, high = float(finite.min()), float(finite.max())
        if is_float(tensor.dtype):
            low, high = float(f"{low:.1g}"), float(f"{high:.1g}")
        return TensorConfig(tensor.shape, tensor.dtype, range=(low, high), seed=next(seeds))

    return with_tensors(program, names, drawn)


def smaller(program: ProgramConfig) -> Programs:
    candidates = valid(program, much_smaller_shapes(program))
    return (each for each in candidates if size_of(each) < size_of(program))


def pieces(model: Model, random: Random) -> Iterator[ProgramConfig]:
    """Small valid programs of neighbouring ops, with made-up values.

    A model repeats its blocks, so pieces with the same ops and attributes count as one.
    """
    graph, seen = model.graph, set()
    for _ in range(DRAWS if graph.steps else 0):
        piece = _neighbours(graph, random)
        kind = tuple((graph.ops[each].type, graph.ops[each].settings) for each in piece.ops)
        if kind in seen or len(piece.ops) > MOST_WITH_CONSTANTS:
            continue
        with suppress(InvalidProgram):
            if program := _small_program(model, piece, random):
                validate(program)
                seen.add(kind)
                yield program


def _neighbours(graph: Graph, random: Random) -> Piece:
    chosen = {random.choice(graph.steps)}
    for _ in range(random.randrange(MOST_OPS)):
        results = (name for position in sorted(chosen) for name in graph.results(position))
        if readers := [n for name in results for n in graph.readers[name] if n not in chosen]:
            chosen.add(random.choice(readers))
    return graph.cut(chosen)


def _small_program(model: Model, piece: Piece, random: Random) -> ProgramConfig | None:
    types = {name: model.graph.tensors[name] for name in piece.inputs}
    shapes = random.choice(list(inputs.guessed_shapes(types, {})))
    size = inputs.bytes_of(shapes, types) + sum(model.weights[n].nbytes for n in piece.weights)
    if not piece.outputs or size > MOST_BYTES:
        return None
    run = {name: np.ones(shapes[name], dtype) for name, (_, dtype) in types.items()}
    for values in run.values():  # Only their range will be kept.
        values.flat[1:2] = -1 if values.dtype.kind == "f" else 0
    program: ProgramConfig | None = as_program(model, piece, [run])
    program = program and made_up(program, edits.leaves_of(program))
    while program and size_of(program) > MOST_ELEMENTS:
        program = next(smaller(program), None)
    return program
