"""Whether one program is right, with no triage and no database. A test can ask this many times."""

import json
from dataclasses import dataclass
from typing import Literal, NamedTuple

import numpy as np

from fuzzsvc.ir.pipelines import BY_NAME, Pipeline, PipelineName
from fuzzsvc.ir.program import ProgramConfig
from fuzzsvc.ir.writing import to_json
from fuzzsvc.oracles.values import Symptom, error_line
from fuzzsvc.report import wording
from fuzzsvc.report.evidence import compared_values
from fuzzsvc.runner.errors import Exhausted
from fuzzsvc.runner.sandbox import Sandbox
from fuzzsvc.triage.experiment import Experiments
from fuzzsvc.triage.fault import confirm, fault_of, is_unsupported

Result = Literal["failed", "undecided", "passed"]  # As a check's.


class PipelineJudgement(NamedTuple):
    result: Result
    summary: str
    symptom: Symptom | None = None


@dataclass(frozen=True)
class Judgement:
    program: ProgramConfig
    pipelines: dict[PipelineName, PipelineJudgement]

    @property
    def result(self) -> Result:
        results = {each.result for each in self.pipelines.values()}
        return (
            "failed" if "failed" in results else "undecided" if "undecided" in results else "passed"
        )

    def __str__(self) -> str:
        """The last line is the program's JSON, which `fuzzsvc check` takes."""
        lines = [f"{name} {each.result}: {each.summary}" for name, each in self.pipelines.items()]
        return "\n".join([*lines, json.dumps(to_json(self.program))])


@np.errstate(all="ignore")
def judge_program(
    program: ProgramConfig, pipelines: list[PipelineName], sandbox: Sandbox
) -> Judgement:
    experiments, judged = Experiments(sandbox), {}
    for name in pipelines:
        try:
            judged[name] = _judge(experiments, program, BY_NAME[name])
        except Exhausted as exhausted:
            judged[name] = PipelineJudgement("undecided", f"It ran {exhausted}.")
    return Judgement(program, judged)


def _judge(
    experiments: Experiments, program: ProgramConfig, pipeline: Pipeline
) -> PipelineJudgement:
    if obstacle := experiments.sandbox.inventory.obstacle(program, pipeline):
        return PipelineJudgement("undecided", f"It cannot run: {obstacle}.")
    verdict = experiments.run(program, pipeline)
    if verdict.outcome.exhausted:
        raise verdict.outcome.exhausted
    reason = error_line(verdict.outcome.error or verdict.outcome.signal or "")
    if not verdict.judged and verdict.outcome.ended_in_other:
        return PipelineJudgement("undecided", f"The process dies of {reason} in another program.")
    if not verdict.judged:
        return PipelineJudgement("undecided", f"The plain CPU run rejects it: {reason}")
    if not verdict.wrong:
        vague = verdict.status == "inconclusive"
        return PipelineJudgement(
            "passed", "It is too ill-conditioned to tell." if vague else "It agrees."
        )
    # What another example has left in the shared process would mislead whoever shrinks this one.
    experiments.forget_process()
    if not (confirmed := confirm(fault_of(experiments, pipeline, verdict), program, 1)):
        return PipelineJudgement("passed", "It failed once, but not in a fresh process.")
    if is_unsupported(confirmed.fault, program):
        return PipelineJudgement("undecided", f"It cannot be loaded even without oneDNN: {reason}")
    right, actual, allowed = compared_values(experiments.reference(program), pipeline, verdict)
    summary = wording.summary(verdict, right, actual, allowed, disputed=False)
    return PipelineJudgement("failed", summary, verdict.symptom)
