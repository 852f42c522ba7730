"""Measures a stored slowdown or memory growth again, on whatever build the sandbox holds."""

from fuzzsvc.ir.pipelines import PIR
from fuzzsvc.ir.reading import from_json
from fuzzsvc.oracles.costs import CostSymptom, Oracle
from fuzzsvc.oracles.values import error_line
from fuzzsvc.runner.errors import Exhausted
from fuzzsvc.runner.sandbox import Sandbox
from fuzzsvc.triage.costs.fault import CONFIRMATIONS, CostFault
from fuzzsvc.triage.records.diagnosis import Diagnosis, Environment, Replay


def replay_cost(diagnosis: Diagnosis, symptom: CostSymptom, sandbox: Sandbox) -> Replay:
    """It passes only if it is clearly gone, as its script would say, in most measurements."""
    program, environment = from_json(diagnosis.program), Environment(**sandbox.environment)
    replay = Replay(pipeline=PIR.name, result="unavailable", environment=environment)
    if obstacle := sandbox.inventory.obstacle(program, PIR):
        return replay.model_copy(update={"detail": obstacle})
    fault = CostFault(sandbox, Oracle(symptom, thorough=True))
    for _ in range(CONFIRMATIONS):
        try:
            outcome = fault.measure(program)
        except Exhausted as limit:
            return replay.model_copy(update={"detail": str(limit)})
        if not outcome.readings:
            detail = error_line(outcome.error or outcome.signal or "")[:400]
            return replay.model_copy(update={"result": "hidden", "detail": detail})
        replay.attempts += 1
        replay.failures += not fault.is_gone(program, outcome)
    seen_with = diagnosis.environment.instruction_set
    if 2 * replay.failures > replay.attempts:
        replay.result, replay.symptom = "fails", symptom
    elif environment.instruction_set != seen_with:  # oneDNN has other kernels for each.
        replay.detail = f"it was seen only with {seen_with}"
    else:
        replay.result = "passes"
    return replay
