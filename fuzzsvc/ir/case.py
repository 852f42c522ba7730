"""What a target hands to the fuzz loop."""

from collections.abc import Mapping
from dataclasses import dataclass

from fuzzsvc.ir.pipelines import PipelineName
from fuzzsvc.ir.program import ProgramConfig


@dataclass(frozen=True, slots=True)
class OwnConfiguration:
    """A predictor configuration that a test file asks for, beside the job's pipelines."""

    pipeline: PipelineName
    program: ProgramConfig  # The case's program, with the file's passes and settings.
    expected_ops: tuple[str, ...] | None = None  # Op types after the passes, in order.
    expected_after: str | None = None  # The pass after which they are expected; else the last.
    expected_counts: Mapping[str, int] | None = None  # Or how many of some PIR ops, by full name.
    expected_by: str = ""  # The test, where a file has one for each program.
    judged: bool = True  # False where the file expects ops, but no right values.


@dataclass(frozen=True, slots=True)
class Case:
    """A program to judge."""

    program: ProgramConfig
    check_with_numpy: bool = False  # Also hold the plain CPU run to the ops' NumPy references.
    own_configurations: tuple[OwnConfiguration, ...] = ()
    ignore_reason: str | None = None  # A mismatch is counted under this, not triaged.
    skipped_configurations: tuple[str, ...] = ()  # Such as "GPU" or "TensorRT".
    is_seed: bool = False  # Its near misses follow once its file has no more programs.


@dataclass(frozen=True, slots=True)
class Pruned:
    """A draw that a validity filter stopped."""

    rule: str
