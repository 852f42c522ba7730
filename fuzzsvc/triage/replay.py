"""Tries a stored diagnosis again, on whatever build the sandbox holds."""

from fuzzsvc.ir.pipelines import BY_NAME
from fuzzsvc.ir.program import ProgramConfig
from fuzzsvc.ir.reading import from_json
from fuzzsvc.oracles.values import Verdict, error_line
from fuzzsvc.runner.inventory import INSTRUCTION_SETS
from fuzzsvc.runner.sandbox import Sandbox
from fuzzsvc.triage.blame import Fault
from fuzzsvc.triage.diagnosis import Diagnosis, Environment, Replay
from fuzzsvc.triage.examiner import Examiner
from fuzzsvc.triage.investigation import HANG_PATIENCE

ATTEMPTS = 3
FLAKY_ATTEMPTS = 30  # A fault that shows one time in five passes them all one time in 800.


def replay(diagnosis: Diagnosis, sandbox: Sandbox) -> list[Replay]:
    """On the pipelines where it failed, and their counterparts."""
    others = () if diagnosis.blame.onednn_innocent else ("legacy", "pir")
    examiner, program = Examiner(sandbox), from_json(diagnosis.program)
    pipelines = dict.fromkeys((*others, *diagnosis.pipelines))
    return [_replay(diagnosis, program, pipeline, examiner) for pipeline in pipelines]


def _replay(
    diagnosis: Diagnosis, program: ProgramConfig, pipeline: str, examiner: Examiner
) -> Replay:
    environment = Environment(**examiner.sandbox.environment)
    result = Replay(pipeline=pipeline, result="unavailable", environment=environment)
    if obstacle := examiner.sandbox.inventory.obstacle(program, BY_NAME[pipeline]):
        return result.model_copy(update={"detail": obstacle})
    steady = diagnosis.reproductions == diagnosis.attempts and "crash" not in diagnosis.symptoms
    verdicts: list[Verdict] = []
    for _ in range(ATTEMPTS if steady else FLAKY_ATTEMPTS):
        verdicts.append(examiner.trial(program, pipeline, fresh=True, patience=HANG_PATIENCE))
        if verdicts[-1].symptom == "hang" or sum(each.wrong for each in verdicts) >= ATTEMPTS:
            break
    failures = [each for each in verdicts if each.wrong]
    result.attempts, result.failures = len(verdicts), len(failures)
    if failures:
        verdict = failures[0]
        same = _is_same_fault(diagnosis, program, pipeline, verdict, examiner)
        result.result, result.symptom = "fails" if same else "hidden", verdict.symptom
        result.detail = error_line(verdict.outcome.error or verdict.outcome.signal or "")[:400]
    elif verdicts[0].status == "invalid":
        reason = error_line(verdicts[0].outcome.output)[:400]
        result.detail = f"the plain CPU run of this build fails: {reason}"
    elif _cpu_is_too_old(diagnosis, environment):
        result.detail = f"it was seen only with {diagnosis.environment.instruction_set}"
    else:
        result.result = "passes"
    return result


def _is_same_fault(
    diagnosis: Diagnosis,
    program: ProgramConfig,
    pipeline: str,
    verdict: Verdict,
    examiner: Examiner,
) -> bool:
    """The change that cured it must still do so, or it must at least look the same."""
    cure = diagnosis.cause.culprits.get(pipeline)
    seen = {each.symptom for each in diagnosis.evidence}
    looks_alike = verdict.symptom in seen or {verdict.symptom, *seen} <= {"crash", "hang"}
    if cure and cure.cure:
        if not examiner.trial(program, pipeline, deleted=cure.cure, fresh=True).wrong:
            return True
    elif cure:  # A kernel was to blame, so a pass that cures it now is another fault.
        optional = Fault(examiner, pipeline, verdict).optional_passes(program)
        if not examiner.trial(program, pipeline, deleted=optional, fresh=True).wrong:
            return False
    if diagnosis.nearest_passing:
        nearest = examiner.trial(from_json(diagnosis.nearest_passing), pipeline, fresh=True)
        if nearest.status == "right":
            return True
        if nearest.wrong and nearest.signature == verdict.signature:
            return False
    return looks_alike


def _cpu_is_too_old(diagnosis: Diagnosis, environment: Environment) -> bool:
    order = list(INSTRUCTION_SETS).index
    lower = order(environment.instruction_set) < order(diagnosis.environment.instruction_set)
    return lower and diagnosis.curing_instruction_set is not None
