"""Tries a stored diagnosis again, on whatever build the sandbox holds."""

from dataclasses import replace

from fuzzsvc.ir.pipelines import BY_NAME, DEFAULT_PIPELINES, Pipeline
from fuzzsvc.ir.program import ProgramConfig
from fuzzsvc.ir.reading import from_json
from fuzzsvc.oracles.values import Verdict, error_line
from fuzzsvc.runner.inventory import INSTRUCTION_SETS
from fuzzsvc.runner.sandbox import Sandbox
from fuzzsvc.triage.experiment import Experiments
from fuzzsvc.triage.fault import HANG_PATIENCE, Fault, fault_of
from fuzzsvc.triage.records.diagnosis import Diagnosis, Environment, Replay

ATTEMPTS = 3
FLAKY_ATTEMPTS = 30  # A fault that shows one time in five passes them all one time in 800.


def replay(diagnosis: Diagnosis, sandbox: Sandbox) -> list[Replay]:
    """On the pipelines where it failed, and their counterparts."""
    others = () if diagnosis.blame.onednn_innocent else DEFAULT_PIPELINES
    experiments, program = Experiments(sandbox), from_json(diagnosis.program)
    names = dict.fromkeys((*others, *diagnosis.pipelines))
    return [_replay(diagnosis, program, BY_NAME[name], experiments) for name in names]


def _replay(
    diagnosis: Diagnosis, program: ProgramConfig, pipeline: Pipeline, experiments: Experiments
) -> Replay:
    environment = Environment(**experiments.sandbox.environment)
    result = Replay(pipeline=pipeline.name, result="unavailable", environment=environment)
    if obstacle := experiments.sandbox.inventory.obstacle(program, pipeline):
        return result.model_copy(update={"detail": obstacle})
    steady = diagnosis.reproductions == diagnosis.attempts and "crash" not in diagnosis.symptoms
    verdicts: list[Verdict] = []
    for _ in range(ATTEMPTS if steady else FLAKY_ATTEMPTS):
        verdicts.append(experiments.run(program, pipeline, fresh=True, patience=HANG_PATIENCE))
        if verdicts[-1].symptom == "hang" or sum(each.wrong for each in verdicts) >= ATTEMPTS:
            break
    failures = [each for each in verdicts if each.wrong]
    result.attempts, result.failures = len(verdicts), len(failures)
    if failures:
        verdict = failures[0]
        seen = replace(
            fault_of(experiments, pipeline, verdict), flaky=len(failures) < len(verdicts)
        )
        result.result = "fails" if _is_same_fault(diagnosis, program, seen) else "hidden"
        result.symptom = verdict.symptom
        result.detail = error_line(verdict.outcome.error or verdict.outcome.signal or "")[:400]
    elif limit := next(filter(None, (each.outcome.exhausted for each in verdicts)), None):
        result.detail = str(limit)
    elif verdicts[0].status == "invalid":
        reason = error_line(verdicts[0].outcome.output)[:400]
        result.detail = f"the plain CPU run of this build fails: {reason}"
    elif _cpu_is_too_old(diagnosis, environment):
        result.detail = f"it was seen only with {diagnosis.environment.instruction_set}"
    else:
        result.result = "passes"
    return result


def _is_same_fault(diagnosis: Diagnosis, program: ProgramConfig, seen: Fault) -> bool:
    """Lines move between builds, so the cures decide, and failing those the kind of symptom."""
    if culprit := diagnosis.cause.culprits.get(seen.pipeline.name):
        at_site = bool(replace(seen, passes=tuple(culprit.passes)).shows_in(program))
        # A pass may have been renamed, but one that now cures a kernel's fault is another fault.
        if at_site == bool(culprit.passes):
            return at_site
    if diagnosis.nearest_passing:
        nearest = from_json(diagnosis.nearest_passing)
        if seen.run(nearest).status == "right":
            return True
        if seen.shows_in(nearest, alike=True):
            return False
    culprits = diagnosis.cause.culprits.values()
    return any(each.kind == seen.signature.kind for one in culprits for each in one.signatures)


def _cpu_is_too_old(diagnosis: Diagnosis, environment: Environment) -> bool:
    order = list(INSTRUCTION_SETS).index
    lower = order(environment.instruction_set) < order(diagnosis.environment.instruction_set)
    return lower and diagnosis.curing_instruction_set is not None
