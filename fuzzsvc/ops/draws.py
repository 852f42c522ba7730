"""The random choices of which programs are made."""

import math
from collections.abc import Sequence
from random import Random
from typing import TypeVar

from fuzzsvc.ir.tensor import Shape

Option = TypeVar("Option")

# Kernels take 8 or 16 floats at a time, or four such vectors, and treat the remainder apart.
VECTOR_EDGES = (7, 8, 9, 15, 16, 17, 63, 64, 65)
REALISTIC_SIZES = (24, 32, 56, 96, 128, 224, 256)
USUAL_ELEMENTS = 6_000  # A larger tensor costs more time than the predictor that runs it.
LARGE_ELEMENTS = 100_000


class Draws:
    """The lowest draw is always the most ordinary, so that Hypothesis shrinks toward it."""

    def __init__(self, random: Random) -> None:
        self.random = random
        self.appetite = 1.0
        self.ordinary = False  # Then nothing unusual is drawn, whatever the appetite.

    def integer(self, low: int, high: int) -> int:
        """Both ends are included."""
        return self.random.randrange(low, high + 1)

    def chance(self, probability: float = 0.5) -> bool:
        return self.random.randrange(1024) >= 1024 * (1 - probability)

    def unusual(self, probability: float = 0.15) -> bool:
        """A chance that falls each time it comes up.

        A program that is odd in every way fails for the shallowest reason, and hides the rest.
        """
        if self.ordinary or not self.chance(probability * self.appetite):
            return False
        self.appetite *= 0.6
        return True

    def pick(self, options: Sequence[Option]) -> Option:
        return options[self.random.randrange(len(options))]

    def some(self, options: Sequence[Option], count: int) -> list[Option]:
        """Different options, in any order."""
        return self.random.sample(options, count)

    def axis(self, rank: int) -> int:
        """Counted from either end."""
        return self.integer(0, max(rank - 1, 0)) - (rank if self.chance(0.3) else 0)

    def dimension(self) -> int:
        """Never 0: only `shape` makes a tensor empty."""
        if not self.unusual(0.2):
            return self.integer(2, 6)
        if self.chance(0.55):
            return 1
        return self.pick(REALISTIC_SIZES if self.chance(0.1) else VECTOR_EDGES)

    def rank(self, least: int = 0, most: int = 6) -> int:
        if least == most:
            return least
        rank = self.pick((1, 5, 0, 1, 5, 6) if self.unusual(0.25) else (2, 3, 4, 4))
        return min(max(rank, least), most)

    def shape(self, rank: int | None = None, empty: float = 0.03) -> Shape:
        """`empty` is the chance of a dimension of 0."""
        sizes = [self.dimension() for _ in range(self.rank() if rank is None else rank)]
        if math.prod(sizes) > USUAL_ELEMENTS:
            budget = LARGE_ELEMENTS if self.chance(0.2) else USUAL_ELEMENTS
            # The smallest dimensions give way first, since the large ones were drawn on purpose.
            for axis in sorted(range(len(sizes)), key=sizes.__getitem__):
                if math.prod(sizes) > budget:
                    sizes[axis] = min(sizes[axis], 2)
        if sizes and self.unusual(empty):
            sizes[self.integer(0, len(sizes) - 1)] = 0
        return tuple(sizes)

    def divisor(self, number: int) -> int:
        return self.pick([each for each in range(1, number + 1) if number % each == 0] or [1])

    def factors(self, number: int, count: int) -> list[int]:
        """`count` whole numbers with this product."""
        factors = []
        for remaining in range(count, 1, -1):
            # Near the root, or the first factor would leave only ones to the others.
            most = max(2, round(2 * number ** (1 / remaining)))
            fitting = [each for each in range(2, most + 1) if number % each == 0]
            factors.append(self.pick(fitting or [1]))
            number //= factors[-1]
        return [*factors, number] if count else []
