"""What one fuzz loop is to do."""

from dataclasses import dataclass
from pathlib import Path

from fuzzsvc.ir.pipelines import DEFAULT_PIPELINES, PipelineName
from fuzzsvc.ir.program import ProgramConfig
from fuzzsvc.models.model import Model
from fuzzsvc.search.generate.target import Target


@dataclass(frozen=True)
class Plan:
    targets: tuple[str, ...] = ()  # Names, or paths of test files and their folders. None: all.
    ops: tuple[str, ...] = ()  # Each adds the targets that aim at it, and then "none" is not "all".
    passes: tuple[str, ...] = ()  # Likewise.
    programs: tuple[tuple[str, ProgramConfig], ...] = ()  # With labels; judged in place of targets.
    models: tuple[tuple[str, Model], ...] = ()  # Likewise.
    duration: float | None = None  # Seconds, for search and triage together.
    max_programs: int | None = None  # Programs checked.
    seed: int = 0
    pipelines: tuple[PipelineName, ...] = DEFAULT_PIPELINES
    target_folders: tuple[Path, ...] = ()  # The operator's own targets.
    model_targets: tuple[Target, ...] = ()  # Those of watched models.
    signed_data: bool = False  # Give test files signed data in place of their own.

    @property
    def is_check(self) -> bool:
        return bool(self.programs or self.models)
