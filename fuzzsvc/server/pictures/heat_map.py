"""Right and actual values, element by element, with how far apart they are."""

import math
from dataclasses import dataclass
from itertools import zip_longest

import numpy as np

from fuzzsvc.triage.records.diagnosis import Comparison

LEVELS = 5  # Shades in pictures.css. Level 0 is within rounding.
WIDEST_ROW = 32
MOST_CELLS = 1024
LISTED = 10


@dataclass(frozen=True)
class Cell:
    index: str
    right: float | None  # None where that side has fewer elements.
    actual: float | None
    error: float
    level: int


@dataclass(frozen=True)
class HeatMap:
    cells: list[Cell]
    columns: int
    listed: list[Cell]  # The worst cells, in their own order.
    wrong: int
    compared: int
    size: int  # Of the whole right tensor.


def heat_map(comparison: Comparison) -> HeatMap:
    shape = comparison.right_shape
    right, actual = list(map(float, comparison.right)), list(map(float, comparison.actual))
    pairs = list(zip_longest(right, actual))
    allowed = list(map(float, comparison.allowed)) or [0.0] * len(pairs)
    errors = [_error(*pair) for pair in pairs]
    wrong = {place for place, error in enumerate(errors) if error > allowed[place]}
    largest = max((errors[place] for place in wrong if math.isfinite(errors[place])), default=1.0)

    def cell(place: int) -> Cell:
        share = min(errors[place] / largest, 1.0) if place in wrong else 0.0
        level = max(math.ceil(share * LEVELS), place in wrong)
        return Cell(_index(comparison.start + place, shape), *pairs[place], errors[place], level)

    worst = sorted(range(len(pairs)), key=lambda place: (place not in wrong, -errors[place]))
    columns = _columns(shape)
    first = min(wrong, default=0) // MOST_CELLS * MOST_CELLS // columns * columns
    return HeatMap(
        cells=[cell(place) for place in range(first, min(first + MOST_CELLS, len(pairs)))],
        columns=columns,
        listed=[cell(place) for place in sorted(worst[:LISTED])],
        wrong=len(wrong),
        compared=len(pairs),
        size=math.prod(shape),
    )


def _error(right: float | None, actual: float | None) -> float:
    if right is None or actual is None:
        return math.inf
    if right == actual or (math.isnan(right) and math.isnan(actual)):
        return 0.0
    return abs(right - actual) if math.isfinite(right) and math.isfinite(actual) else math.inf


def _index(flat: int, shape: list[int]) -> str:
    if flat >= math.prod(shape):
        return f"#{flat}"
    return str([int(part) for part in np.unravel_index(flat, shape)] if shape else [])


def _columns(shape: list[int]) -> int:
    """Whole trailing dimensions, so that a wrong channel or column shows as a stripe."""
    columns = 1
    for size in reversed(shape):
        if columns * size > WIDEST_ROW:
            return columns if columns >= 4 else WIDEST_ROW
        columns *= max(size, 1)
        if columns > 1 and 4 * columns * columns >= math.prod(shape):
            break
    return columns
