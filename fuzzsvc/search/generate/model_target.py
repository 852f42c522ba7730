"""A watched model as a target: its pieces, changed as its next revision might change them."""

import json
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import islice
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
PIECES_DRAWN = 150  # Each takes some 20 ms, while the user waits.
MOST_REPEATS = 20  # In a row. Then a small model has given all that it has.
MOST_CHANGES = 3


def pieces_to_keep(model: Model) -> list[ProgramJson]:
    """A model repeats its blocks, so pieces with the same ops and attributes count as one."""
    kept: dict[str, ProgramJson] = {}
    last_new = 0
    for number, piece in enumerate(islice(pieces(model, Random(model.digest)), PIECES_DRAWN)):
        document = to_json(piece)
        if kept.setdefault(json.dumps(document["ops"]), document) is document:
            last_new = number
        elif number - last_new >= MOST_REPEATS:
            break
    return list(kept.values())


@dataclass(eq=False)
class ModelTarget(Target):
    """Its source gives the pieces."""

    @classmethod
    def of(cls, name: str, kept: Sequence[ProgramJson]) -> "ModelTarget":
        return cls(name, DESCRIPTION, lambda: kept)

    def draw(self, random: Random) -> ProgramConfig:
        program = from_json(random.choice(self.source()))
        for _ in range(random.randint(1, MOST_CHANGES)):
            program = mutate(program, random) or program
        return program
