"""All that the fuzz loop shares with other workers."""

from dataclasses import dataclass
from typing import NamedTuple, Protocol

from fuzzsvc.triage.records.cause import Cause
from fuzzsvc.triage.records.diagnosis import ProgramJson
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


class Trigger(NamedTuple):
    """A known cause's, on one pipeline, as one kind of op holds it."""

    variant_id: int
    pipeline: str
    kinds: tuple[str, ...]


class Outcomes(NamedTuple):
    """Of the programs that held a trigger."""

    visits: int
    failures: int


class Claim(NamedTuple):
    """Where a new failure lies, as far as is known before analysis. One worker may have it."""

    passes: tuple[str, ...]  # The guilty ones,
    family: str = ""  # or else that of the last op.


class Knowledge(Protocol):
    """The news are what any worker has added since the last call; at the first, all."""

    def new_causes(self) -> list[KnownCause]: ...

    def new_corpus(self) -> list[CorpusEntry]: ...

    def variant(self, variant_id: int) -> StoredVariant: ...

    def outcomes(self) -> dict[Trigger, Outcomes]:
        """Over all searches on this build. Nothing, if it has said so a moment ago."""

    def claims(self) -> set[Claim]:
        """Those that other workers have."""

    def claim(self, claim: Claim | None) -> bool:
        """Take this one in place of the last, unless another worker has it."""
