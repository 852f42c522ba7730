"""Which findings come first: those that hit the most of Paddle 3's users."""

import math
from typing import NamedTuple

from fuzzsvc.ir.pipelines import REACHES, Reach
from fuzzsvc.oracles.costs import COST_SYMPTOMS
from fuzzsvc.oracles.values import SYMPTOMS, Symptom

SEVERITIES = ("critical", "high", "medium", "low")
# In halvings: 1 in 64, which is about one of the architectures that were counted.
ORDINARY_RARITY = 6
# One slow op is rarely a model that is as slow, and that still works. So no cost is critical.
COST_RARITY = ORDINARY_RARITY + 1
PLACES = 64  # That each part of a rank has, so that five of them fit a 32-bit column.


class Impact(NamedTuple):
    """In the order of their weight."""

    reach: Reach
    models: int  # The watched ones that it breaks.
    ordinariness: float
    symptom: Symptom  # Its worst.

    @property
    def rarity(self) -> int:
        """In halvings: the estimate is no finer, and within one the symptom decides."""
        return round(-math.log2(self.ordinariness)) + COST_RARITY * (self.symptom in COST_SYMPTOMS)

    @property
    def severity(self) -> str:
        """It never rises down the list, so only a severity that people choose moves a finding."""
        if self.reach == "default":
            return "critical" if self.models or self.rarity <= ORDINARY_RARITY else "high"
        return "medium" if self.reach == "opt-in" else "low"

    def rank(self, severity: str) -> int:
        """Lowest first."""
        rank = SEVERITIES.index(severity)
        reach, symptom = REACHES.index(self.reach), SYMPTOMS.index(self.symptom)
        for part in (reach, PLACES - 1 - self.models, self.rarity, symptom):
            rank = rank * PLACES + min(max(part, 0), PLACES - 1)
        return rank
