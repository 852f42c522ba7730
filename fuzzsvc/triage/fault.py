"""The one definition of "the same fault", which every search over experiments shares."""

import re
from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import NamedTuple

from fuzzsvc.ir.life_cycle import is_concurrent
from fuzzsvc.ir.pipelines import REFERENCE, Pipeline
from fuzzsvc.ir.program import ProgramConfig
from fuzzsvc.oracles.oracle import Oracle, compare_values
from fuzzsvc.oracles.reference_run import PATIENCE
from fuzzsvc.oracles.values import Verdict, error_line
from fuzzsvc.runner.backtraces import failed_check
from fuzzsvc.triage.experiment import Experiments
from fuzzsvc.triage.records.cause import Signature

# These choose kernels or wire up inputs and outputs. Deleting one turns oneDNN or the precision
# off, which cures any fault of a kernel and so blames nobody.
SWITCH = re.compile(
    r"placement|shadow|cpu_bfloat16_pass|cpu_special_ops|cpu_quantize_pass|is_test|quant_dequant"
    r"|compute_propagate|delete_weight_dequant"
)
DOUBTFUL_CONFIRMATIONS = 8  # For crashes, and for whatever has once failed to show.
UNSEEN_CONFIRMATIONS = 3  # Before a failure that no fresh process shows is given up.
HANG_PATIENCE = 5.0  # To confirm a hang. A busy machine must not pass for one.
KNOWN_HANG_PATIENCE = 0.5  # Every sighting costs the whole wait, and small programs take 20 ms.


def signature_of(verdict: Verdict) -> Signature:
    outcome = verdict.outcome
    if verdict.symptom in ("crash", "hang"):
        return Signature("crash", while_loading=outcome.failed_loading)
    if verdict.symptom != "error":
        return Signature("wrong")
    if check := failed_check(outcome.error or ""):
        return Signature("error", f"{check.path}:{check.line}", "", outcome.failed_loading)
    message = re.sub(r"\[.*?\]|-?\d+", "", error_line(outcome.error or ""))[:100]
    return Signature("error", "", message, outcome.failed_loading)


@dataclass(frozen=True)
class Fault:
    experiments: Experiments
    pipeline: Pipeline
    signature: Signature
    passes: tuple[str, ...] = ()  # Deleting these cures it. None: no optional pass has a part.
    oracle: Oracle = compare_values
    flaky: bool = False  # Then every experiment is repeated, each time in a fresh process.
    hangs: bool = False
    # NumPy has nothing against the plain run here, so a program where it has shows another fault.
    settled: bool = False

    def showing(self, verdict: Verdict) -> "Fault":
        """The same fault, in the way that it shows here."""
        return replace(self, signature=signature_of(verdict), hangs=verdict.symptom == "hang")

    def run(self, program: ProgramConfig, pipeline: Pipeline | None = None) -> Verdict:
        ask = self.experiments.insist if self.flaky else self.experiments.run
        patience = KNOWN_HANG_PATIENCE if self.hangs else PATIENCE
        return ask(program, pipeline or self.pipeline, self.oracle, patience=patience)

    def shows_in(self, program: ProgramConfig, alike: bool = False) -> Verdict | None:
        """The verdict, if the program fails at the same site and, if `alike`, in the same way."""
        verdict = self.run(program)
        if not verdict.wrong:
            return None
        signature = signature_of(verdict)
        if alike and signature != self.signature:
            return None
        if self.passes:
            return verdict if self.is_cured_without(program, self.passes, signature) else None
        if _exclude(signature, self.signature):
            return None
        if self.settled and self.experiments.run(program, REFERENCE).wrong:
            return None
        optional = self.optional_passes(program)
        if verdict.outcome.completed and set(optional).isdisjoint(verdict.outcome.passes):
            return verdict
        return None if self.is_cured_without(program, optional, signature) else verdict

    def is_cured_without(
        self, program: ProgramConfig, passes: Iterable[str], signature: Signature
    ) -> bool:
        """A failure at a definite place is also cured if the program now gets past that place."""
        verdict = self.run(program, self.pipeline.without(passes))
        if not verdict.wrong:
            return verdict.status in ("right", "inconclusive")
        now = signature_of(verdict)
        if signature.while_loading or now.while_loading:
            return not now.while_loading
        return bool(signature.check) and now.check != signature.check

    def optional_passes(self, program: ProgramConfig) -> list[str]:
        settings = program.settings
        listed = self.experiments.sandbox.inventory.passes.get(self.pipeline.name, [])
        own = (*(settings.passes or ()), *settings.extra_passes, *(settings.pir_passes or ()))
        names = dict.fromkeys((*listed, *own))
        return [name for name in names if not SWITCH.search(name)]

    def plain_run_is_wrong(self, program: ProgramConfig, verdict: Verdict) -> bool:
        """NumPy sides with the pipeline under test, against the reference."""
        return (
            verdict.outcome.completed
            and self.experiments.run(program, REFERENCE).wrong
            and self.experiments.reference(program).judge(verdict.outcome, REFERENCE).status
            == "right"
        )


def fault_of(experiments: Experiments, pipeline: Pipeline, verdict: Verdict) -> Fault:
    return Fault(experiments, pipeline, signature_of(verdict), hangs=verdict.symptom == "hang")


class Confirmation(NamedTuple):
    fault: Fault  # As it last showed.
    attempts: int
    failures: int


def confirm(fault: Fault, program: ProgramConfig, wanted: int) -> Confirmation | None:
    """Runs it in fresh processes. None if it fails in none.

    Concurrent threads must fail in all. How often a race shows depends on the machine's load, so
    no number of repeats would make an experiment's silence mean a cure.
    """
    attempts = failures = 0
    if racing := is_concurrent(program):
        wanted = max(wanted, DOUBTFUL_CONFIRMATIONS)
    while attempts < wanted:
        verdict = fault.experiments.run(
            program, fault.pipeline, fault.oracle, fresh=True, patience=HANG_PATIENCE
        )
        if verdict.outcome.exhausted:
            raise verdict.outcome.exhausted
        attempts += 1
        if verdict.wrong:
            failures += 1
            fault = fault.showing(verdict)
        elif racing:
            return None
        if verdict.symptom == "hang" and not racing:
            break
        if not verdict.wrong or verdict.symptom == "crash":
            wanted = max(wanted, DOUBTFUL_CONFIRMATIONS if failures else UNSEEN_CONFIRMATIONS)
    fault = replace(fault, flaky=fault.flaky or failures < attempts)
    return Confirmation(fault, attempts, failures) if failures else None


def is_unsupported(fault: Fault, program: ProgramConfig) -> bool:
    """Old ops are not meant to pass the translator. A native model has no such excuse."""
    if not fault.pipeline.pir or not fault.signature.while_loading:
        return False
    plain = fault.run(program, fault.pipeline.without_onednn()).outcome
    return plain.stage == "load" and plain.model_format == "translated"


def _exclude(first: Signature, second: Signature) -> bool:
    """Other shapes can give one fault another symptom, but do not move it to another check."""
    both_checked = bool(first.check and second.check)
    return first.while_loading != second.while_loading or (
        both_checked and first.check != second.check
    )
