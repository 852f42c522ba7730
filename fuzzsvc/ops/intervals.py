"""Rough bounds on the values in a tensor. Generation uses them to keep ops in their domains."""

import math
from collections.abc import Callable, Iterable, Mapping

from fuzzsvc.ops.declaration import DECLARATIONS, Interval, Node

Bounds = Mapping[str, Interval]
IntervalRule = Callable[[Node, Bounds], Interval]

POSITIVE = (0.05, 1e6)
MODERATE = (-20.0, 20.0)  # exp of this is far from overflow, also after a few more ops.


def hull(intervals: Iterable[Interval]) -> Interval:
    ends = [end for interval in intervals for end in interval]
    return min(ends), max(ends)


def magnitude(interval: Interval) -> float:
    return max(-interval[0], interval[1])


def around_zero(size: float) -> Interval:
    return -size, size


def contains(outer: Interval, inner: Interval) -> bool:
    return outer[0] <= inner[0] and inner[1] <= outer[1]


def between(low: float, high: float) -> IntervalRule:
    """The rule of an op whose results have these bounds whatever it is given."""
    return lambda node, bounds: (low, high)


def sum_of_products(first: Interval, second: Interval, terms: int) -> Interval:
    """Terms of random sign grow with the root of their number; others with the number."""
    signed = min(first[0] * first[1], second[0] * second[1]) < 0
    growth = min(terms, 2 * math.sqrt(terms)) if signed else terms
    return around_zero(magnitude(first) * magnitude(second) * growth)


def of_result(node: Node, bounds: Bounds) -> Interval:
    declaration = DECLARATIONS[node.type]
    if declaration.interval:
        return declaration.interval(node, bounds)
    if declaration.exact:
        return bounds[next(iter(declaration.input_slots))]
    return around_zero(4 * max([1.0, *map(magnitude, bounds.values())]))
