"""What a target hands to the fuzz loop."""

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


@dataclass(frozen=True, slots=True)
class Case:
    """A program to judge."""

    program: ProgramConfig
    check_with_numpy: bool = False  # Also hold the plain CPU run to the ops' NumPy references.
    own_configurations: tuple[OwnConfiguration, ...] = ()
    ignore_reason: str | None = None  # A mismatch is counted under this, not triaged.
    skipped_configurations: tuple[str, ...] = ()  # Such as "GPU" or "TensorRT".


@dataclass(frozen=True, slots=True)
class Pruned:
    """A draw that a validity filter stopped."""

    rule: str
