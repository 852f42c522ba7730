"""What the fuzz loop reports. The command line and the workers consume the same stream."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Literal

from fuzzsvc.models.report import ModelReport
from fuzzsvc.oracles.values import Symptom
from fuzzsvc.search.knowledge import CorpusEntry, Trigger
from fuzzsvc.triage.records.diagnosis import Diagnosis, Environment, ProgramJson
from fuzzsvc.triage.workaround import Verified


@dataclass(frozen=True)
class Started:
    """The sandbox is up. Always the first event."""

    environment: Environment
    passes: dict[str, list[str]]  # By pipeline, as the installed wheel lists them.
    kernels: list[str]  # The wheel's oneDNN inference kernels.


@dataclass(frozen=True)
class Progress:
    """Counts since the last such event. One comes about every second, and one at the end.

    Each key is a path into the report, and all values add up. A failure counts as `failed` and
    `untriaged` at once, and triage takes back what it refutes, so a value may be negative.
      ("counts", "generated" | "pruned" | "invalid" | "steered" | "unsupported" | "exhausted"
                 | "checked" | "inconclusive" | "weak" | "ignored" | "failed" | "untriaged"
                 | "unconfirmed")
      ("pruned_by", rule)
      ("coverage", "ops", op type)
      ("coverage", "passes", pipeline, pass)
      ("coverage", "kernels", pipeline, oneDNN kernel)
      ("targets", target, "onednn" | one of the counts but pruned and weak)
      ("unjudged", target, reason), ("untriaged", target, symptom and pipeline)
      ("ignored", target, reason), ("skipped", target, configuration)
      ("missed_fusions", target, description)
      ("unreached", an op or pass that the plan names, reason)
      ("time", "search" | "known" | "triage" | "costs"), in seconds
    """

    tally: Counter[tuple[str, ...]] = field(default_factory=Counter)


@dataclass(frozen=True)
class Occurrence:
    """One failing program, as it was met."""

    target: str
    pipeline: str
    symptom: Symptom
    program: ProgramJson | None  # None if it is too large to keep.
    op_types: tuple[str, ...]


@dataclass(frozen=True)
class Diagnosed:
    """A failure went through triage. Store it before taking the next event: the loop reads it back.

    Another worker may have met its cause meanwhile, so the store decides whether it is new.
    """

    diagnosis: Diagnosis
    occurrence: Occurrence
    serial: int | None = None  # As in `Recognised`.
    shared_workarounds: Sequence[Verified] = ()


@dataclass(frozen=True)
class Recognised:
    """A failure has a known cause."""

    variant_id: int
    occurrence: Occurrence
    # Of the failing program, whose events come in a row. It counts once for each variant and
    # symptom, on however many pipelines; only the store knows which variant a diagnosis became.
    serial: int | None = None


@dataclass(frozen=True)
class Unconfirmed:
    """A failure that never came back. It is kept, but is no finding."""

    occurrence: Occurrence
    output: str


@dataclass(frozen=True)
class Discovered:
    """A program showed a new behaviour, or is the smallest yet to show it."""

    entry: CorpusEntry


@dataclass(frozen=True)
class Visited:
    """Programs that hold known triggers have run."""

    visits: Counter[Trigger] = field(default_factory=Counter)
    failures: Counter[Trigger] = field(default_factory=Counter)


@dataclass(frozen=True)
class Notice:
    """Something the user should read. An error makes the job fail."""

    level: Literal["warning", "error"]
    target: str
    text: str


@dataclass(frozen=True)
class ModelProgress:
    """What the check of a model is doing now."""

    target: str
    text: str
    share: float  # Of this model's check that is done, roughly.


@dataclass(frozen=True)
class ModelChecked:
    """All that is known of a model so far. It replaces any earlier report of the same name."""

    report: ModelReport


Event = (
    Started
    | Progress
    | Diagnosed
    | Recognised
    | Unconfirmed
    | Discovered
    | Visited
    | Notice
    | ModelProgress
    | ModelChecked
)
