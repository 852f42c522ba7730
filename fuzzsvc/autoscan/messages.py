"""What passes between a test file's process and ours."""

from dataclasses import dataclass
from pathlib import Path

from fuzzsvc.ir.case import Case, Pruned


class AutoScanError(ValueError):
    """A test file cannot be used. The message names the file and the cause."""


class NothingToRun(AutoScanError):
    """A test file is sound, but holds nothing for the CPU."""


@dataclass(frozen=True)
class Request:
    """Asks for the next batch. A process serves one file, so every request is the same."""

    path: Path
    seed: int
    signed_data: bool


@dataclass(frozen=True)
class Batch:
    draws: list[Case | Pruned]
    last: bool = False
    error: AutoScanError | None = None  # Comes after the draws.
