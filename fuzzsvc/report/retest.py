"""Replays a stored diagnosis, which may earn it a wider reach."""

from dataclasses import replace

from fuzzsvc.ir.pipelines import BY_NAME, PIR, REFERENCE, Pipeline
from fuzzsvc.ir.reading import from_json
from fuzzsvc.ir.writing import to_json
from fuzzsvc.report import erasure
from fuzzsvc.report.reproduction.trial import reproduce_in_public
from fuzzsvc.runner.sandbox import Sandbox
from fuzzsvc.triage.costs.replay import replay_cost
from fuzzsvc.triage.experiment import Experiments
from fuzzsvc.triage.fault import confirm, fault_of
from fuzzsvc.triage.known.replay import replay
from fuzzsvc.triage.locate import guilty_passes
from fuzzsvc.triage.reach import native_nearby
from fuzzsvc.triage.records.diagnosis import Diagnosis, Environment, Replay
from fuzzsvc.triage.workaround import find_workarounds


def retest(diagnosis: Diagnosis, sandbox: Sandbox) -> list[Replay]:
    if diagnosis.erased:  # Its program would pass, and the finding be called fixed.
        environment = Environment(**sandbox.environment)
        return [
            Replay(
                pipeline=name, result="unavailable", detail=erasure.REASON, environment=environment
            )
            for name in diagnosis.pipelines
        ]
    if symptom := diagnosis.cause.cost:
        return [replay_cost(diagnosis, symptom, sandbox)]
    replays = replay(diagnosis, sandbox)
    for each in replays if diagnosis.reach == "legacy-model" else ():
        if each.result == "fails" and BY_NAME[each.pipeline] in (PIR, REFERENCE):
            each.widened = _widened(diagnosis, BY_NAME[each.pipeline], Experiments(sandbox))
    return replays


def _widened(
    diagnosis: Diagnosis, pipeline: Pipeline, experiments: Experiments
) -> Diagnosis | None:
    """With a script in the public API, if one shows the fault."""
    program = from_json(diagnosis.program)
    seen = fault_of(experiments, pipeline, experiments.run(program, pipeline))
    if not (confirmed := confirm(seen, program, 1)):
        return None
    fault = replace(confirmed.fault, passes=guilty_passes(confirmed.fault, program))
    native = native_nearby(fault, program)
    if not native or not (reproduction := reproduce_in_public(native, fault, diagnosis.title)):
        return None
    reproduction.nearby_program = None if native is program else to_json(native)
    widened = diagnosis.model_copy(update=dict(reproduction), deep=True)
    # What cured a legacy model may do nothing to a native one.
    if culprit := widened.cause.culprits.get(pipeline.name):
        culprit.workarounds = find_workarounds(fault, native, culprit.site)
        evidence = next(each for each in widened.evidence if each.pipeline == pipeline.name)
        evidence.workaround = next((each.statement for each in culprit.workarounds), None)
    return widened
