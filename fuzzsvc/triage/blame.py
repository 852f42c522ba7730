"""Finds the passes without which a program is right. If there are none, a kernel is wrong."""

import re
from collections.abc import Callable, Collection
from dataclasses import dataclass, field
from functools import partial

from fuzzsvc.ir.pipelines import BY_NAME
from fuzzsvc.ir.program import ProgramConfig
from fuzzsvc.oracles.reference_run import PATIENCE
from fuzzsvc.oracles.values import Verdict
from fuzzsvc.runner.logs import unfinished_pass
from fuzzsvc.transform.variations import shorter
from fuzzsvc.triage.examiner import Examiner

# These choose kernels or wire up inputs and outputs. Deleting one turns oneDNN or the precision
# off, which cures any fault of a kernel and so blames nobody.
SWITCH = re.compile(
    r"placement|shadow|cpu_bfloat16_pass|cpu_special_ops|cpu_quantize_pass|is_test|quant_dequant"
    r"|compute_propagate|delete_weight_dequant"
)
CONVERSIONS = ("cpu_bfloat16_pass", "cpu_quantize_pass")
MISSES = 6  # A fault that shows half the time then hides from one experiment in 64.


@dataclass
class Fault:
    """One failure under study, and the test of whether another program has the same."""

    examiner: Examiner
    pipeline: str
    verdict: Verdict
    flaky: bool = False  # Then every experiment is repeated, each time in a fresh process.
    cure: tuple[str, ...] = ()  # The passes to blame.
    alternatives: tuple[str, ...] = ()  # Others whose deletion alone also cures it.
    # Programs that failed in some other way during the study. Each may be a second finding.
    strays: dict[str, ProgramConfig] = field(default_factory=dict)

    def trial(
        self, program: ProgramConfig, deleted: Collection[str] = (), statement: str = ""
    ) -> Verdict:
        # Every sighting of a hang costs the whole wait, and small programs take milliseconds.
        patience = 0.5 if self.verdict.symptom == "hang" else PATIENCE
        options = {"deleted": deleted, "statement": statement, "fresh": self.flaky}
        for _ in range(MISSES if self.flaky else 1):
            verdict = self.examiner.trial(program, self.pipeline, patience=patience, **options)
            if verdict.status != "right":
                break
        return verdict

    def optional_passes(self, program: ProgramConfig) -> list[str]:
        settings = program.settings
        listed = self.examiner.sandbox.inventory.passes.get(self.pipeline, [])
        names = dict.fromkeys((*listed, *(settings.passes or ()), *settings.extra_passes))
        return [name for name in names if not SWITCH.search(name)]

    def is_cured(self, verdict: Verdict) -> bool:
        """A program that could not even load is cured once it does, whatever it then runs into."""
        return not verdict.wrong or (self.verdict.while_loading and not verdict.while_loading)

    def blame_holds(self, program: ProgramConfig, verdict: Verdict) -> bool:
        if self.cure:
            return self.is_cured(self.trial(program, self.cure))
        optional = self.optional_passes(program)
        if verdict.outcome.completed and not set(verdict.outcome.passes).intersection(optional):
            return True
        return not self.is_cured(self.trial(program, optional))

    def shows_in(self, program: ProgramConfig) -> Verdict | None:
        """The verdict, if the program fails in the same way and with the same blame."""
        verdict = self.trial(program)
        if not verdict.wrong:
            return None
        # An op that chokes on what a guilty pass has spoilt only passes on the news.
        root = (
            self.cure and self.verdict.outcome.stage == "run" and verdict.symptom == "wrong-shape"
        )
        if (root or verdict.signature == self.verdict.signature) and self.blame_holds(
            program, verdict
        ):
            return verdict
        self.strays.setdefault(verdict.signature, program)
        return None

    def assign_blame(self, program: ProgramConfig, thorough: bool = True) -> None:
        def cures(deleted: Collection[str]) -> bool:
            return self.is_cured(self.trial(program, deleted))

        optional = self.optional_passes(program)
        # Of two passes that cure it, the earlier usually just prepares the ground for the later.
        outcome = self.verdict.outcome
        suspects = outcome.passes + (
            unfinished_pass(outcome.log) if self.verdict.while_loading else []
        )
        fired = [name for name in dict.fromkeys(suspects[::-1]) if name in optional]
        fired.sort(key=lambda name: "fuse" not in name and "squash" not in name)
        self.cure = self.alternatives = ()
        for name in fired:
            if cures([name]):
                if self.cure:
                    self.alternatives += (name,)
                self.cure = self.cure or (name,)
                if not thorough:
                    break
        if not self.cure and optional and cures(optional):
            cure = _smallest(tuple(optional), cures)
            # Any change moves the heap about, which can hide a kernel's stray write by luck.
            graph = partial(self.examiner.sandbox.graph, program)
            record = BY_NAME[self.pipeline]
            self.cure = () if graph(record) == graph(record.without(cure)) is not None else cure
        if not self.cure and re.search(
            r"< \w*quantize > error|\b(de|re)?quantize raises", outcome.output
        ):
            # A conversion that the program does not hold has failed: blame whoever put it there.
            self.cure = tuple(
                name for name in CONVERSIONS if name in outcome.passes and cures([name])
            )


def _smallest(passes: tuple[str, ...], cures: Callable[[Collection[str]], bool]) -> tuple[str, ...]:
    while fewer := next(filter(cures, shorter(passes)), None):
        passes = fewer
    return passes
