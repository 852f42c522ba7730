"""Keeps most of a search on the runs that Paddle 3's users make every day."""

from collections import Counter

from fuzzsvc.formats.native import has_native_form
from fuzzsvc.ir.blocks import has_blocks
from fuzzsvc.ir.case import Case
from fuzzsvc.ir.pipelines import LEGACY, PIR, Pipeline
from fuzzsvc.ir.program import ProgramConfig
from fuzzsvc.runner.configuration import touches_config

BOTH_EVERY = 4  # One in this many of a target's programs runs on both `legacy` and `pir`.
OTHER_TRIAGE_SHARE = 0.2  # Of the time, at most, for the triage of runs that are not default.


def is_default(program: ProgramConfig, pipeline: Pipeline) -> bool:
    """Whether the run loads a native model with an untouched `Config`."""
    native = pipeline == PIR and has_native_form(program)
    return native and not touches_config(program, pipeline)


class Focus:
    """A saved model meets one pipeline: `pir` if it is native, and otherwise `legacy`."""

    def __init__(self) -> None:
        self.defaults_only = False
        self._programs: Counter[str] = Counter()

    def begin_turn(self, other_triage_seconds: float, elapsed: float) -> None:
        """A failure costs a thousand programs, and once it has shown it must be triaged."""
        self.defaults_only = other_triage_seconds > OTHER_TRIAGE_SHARE * elapsed

    def must_wait(self, case: Case) -> bool:
        return self.defaults_only and not (case.own_configurations or is_default(case.program, PIR))

    def pipelines(self, target: str, case: Case, possible: list[Pipeline]) -> list[Pipeline]:
        # A test file has said itself where its programs belong.
        if case.own_configurations or LEGACY not in possible or PIR not in possible:
            return possible
        self._programs[target] += 1
        is_due = self._programs[target] % BOTH_EVERY == 1 and not self.defaults_only
        # `legacy` would get blocks unrolled, which is nothing new.
        if is_due and not has_blocks(case.program):
            return possible
        other = LEGACY if has_native_form(case.program) else PIR
        return [each for each in possible if each != other]
