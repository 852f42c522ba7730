"""How a model's error grows op by op, on a logarithmic scale. Places are in percent."""

import math
from collections.abc import Collection, Sequence
from typing import NamedTuple

from fuzzsvc.models.report import GrowthPoint

# Powers of ten. Less is below float32's precision, and is drawn at the foot with the exact.
LOWEST, STEP = -8, 2


class Dot(NamedTuple):
    x: float
    y: float
    point: GrowthPoint
    is_fault: bool


class Curve(NamedTuple):
    dots: list[Dot]
    levels: list[tuple[float, str]]


def curve(points: Sequence[GrowthPoint], faults: Collection[int]) -> Curve:
    """`faults` are the positions of the ops at which one shows."""
    powers = [math.log10(max(point.error, 10**LOWEST)) for point in points]
    highest = max(0, STEP * math.ceil(max(powers) / STEP))
    first, last = points[0].position, points[-1].position

    def height(power: float) -> float:
        return round(100 * (highest - power) / (highest - LOWEST), 2)

    def across(position: int) -> float:
        return round(100 * (position - first) / (last - first), 2) if last > first else 50

    return Curve(
        [
            Dot(across(point.position), height(power), point, point.position in faults)
            for point, power in zip(points, powers, strict=True)
        ],
        [
            (height(power), f"{10**power:g}" if power >= -2 else f"1e{power}")
            for power in range(LOWEST, highest + 1, STEP)
        ],
    )
