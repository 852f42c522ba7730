"""All that the fuzz loop reads from the outside world."""

from dataclasses import dataclass
from typing import Protocol

from fuzzsvc.triage.cause import Cause
from fuzzsvc.triage.diagnosis import ProgramJson
from fuzzsvc.triage.workaround import StoredVariant


@dataclass(frozen=True)
class KnownCause:
    """One variant of a finding. Merging and splitting move variants; their ids never change."""

    variant_id: int
    cause: Cause


@dataclass(frozen=True)
class CorpusEntry:
    behaviour: str  # At most 300 characters.
    target: str
    size: int  # The store keeps the smallest program per behaviour.
    program: ProgramJson


class Knowledge(Protocol):
    """The news are what any worker has added since the last call; at the first, all."""

    def new_causes(self) -> list[KnownCause]: ...

    def new_corpus(self) -> list[CorpusEntry]: ...

    def variant(self, variant_id: int) -> StoredVariant: ...
