"""What came of running a program on one pipeline."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property

from fuzzsvc.ir.pipelines import ModelFormat
from fuzzsvc.ir.tensor import Array
from fuzzsvc.runner import logs
from fuzzsvc.runner.errors import Exhausted
from fuzzsvc.runner.workload import Readings


@dataclass
class Outcome:
    calls: list[list[Array]] = field(default_factory=list)  # The outputs of each judged call.
    error: str | None = None
    stage: str | None = None  # Of an error: build, load or run.
    signal: str | None = None
    hung: bool = False
    log: str = ""
    seconds: float = 0.0
    run_seconds: float | None = None  # The CPU time of one run, if that was asked for.
    readings: Readings | None = None  # Of `Sandbox.measure`, which gives no outputs.
    exhausted: Exhausted | None = None  # If so, its error, signal or hang is not Paddle's fault.
    model_format: ModelFormat = "legacy"
    runs: Sequence[int] = ()  # The one that each call answers, unless each run has one call.

    @property
    def completed(self) -> bool:
        return bool(self.calls)

    @property
    def failed_loading(self) -> bool:
        """In the translator or the passes, before any kernel could run."""
        if self.signal or self.hung:
            return self.log.rfind(logs.RUNNING) <= self.log.rfind(logs.LOADING)
        return self.stage == "load"

    @property
    def ended_in_other(self) -> bool:
        """Whether the process died or hung in a step of another program, or of an earlier one."""
        return logs.OTHER_BEGINS in self.log

    @property
    def raiser(self) -> str | None:
        """The op that passed on an error of oneDNN's."""
        raised = logs.RAISED.search(self.log)
        return raised[1] if raised else None

    @cached_property
    def passes(self) -> list[str]:
        return logs.fired_passes(self.log)

    @cached_property
    def executed(self) -> list[logs.Kernel]:
        return logs.kernels(self.log)

    @cached_property
    def kernels(self) -> list[str]:
        """Those of oneDNN's that Paddle chose, each once."""
        return list(dict.fromkeys(each.name for each in self.executed if each.onednn))

    @property
    def finished_kernels(self) -> list[str]:
        """Paddle names a kernel before it starts, so only a whole run shows that it has run."""
        return self.kernels if self.completed else []

    @cached_property
    def primitives(self) -> list[str]:
        return logs.primitives(self.log)

    @property
    def output(self) -> str:
        """The error, with whatever else was printed out of the ordinary."""
        return "\n".join(filter(None, [self.error, logs.unusual_lines(self.log)])).strip()
