"""A watched model as a target: its pieces, changed as its next revision might change them."""

from collections.abc import Sequence
from dataclasses import dataclass
from random import Random

from fuzzsvc.ir.program import ProgramConfig
from fuzzsvc.ir.reading import from_json
from fuzzsvc.ir.writing import to_json
from fuzzsvc.models.model import Model
from fuzzsvc.models.pieces import pieces
from fuzzsvc.search.generate.mutation import mutate
from fuzzsvc.search.generate.target import Target
from fuzzsvc.triage.records.diagnosis import ProgramJson

DESCRIPTION = "Pieces of this watched model, with other shapes, attributes and neighbours."
MOST_CHANGES = 3


def pieces_to_keep(model: Model) -> list[ProgramJson]:
    return list(map(to_json, pieces(model, Random(model.digest))))


@dataclass(eq=False)
class ModelTarget(Target):
    """Its source gives the pieces."""

    @classmethod
    def of(cls, name: str, kept: Sequence[ProgramJson]) -> "ModelTarget":
        return cls(name, DESCRIPTION, lambda: kept)

    def draw(self, random: Random, ordinary: bool = False) -> ProgramConfig:
        program = from_json(random.choice(self.source()))
        for _ in range(random.randint(1, MOST_CHANGES)):
            program = mutate(program, random) or program
        return program
