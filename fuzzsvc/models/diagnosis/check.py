"""The check of one model. What a user needs most comes first: verdict, place, remedy, finding."""

import time
from collections.abc import Generator, Iterator, Sequence
from contextlib import suppress
from typing import NamedTuple

from fuzzsvc.ir.errors import InvalidProgram
from fuzzsvc.ir.pipelines import REFERENCE, Pipeline
from fuzzsvc.models.diagnosis import wording
from fuzzsvc.models.diagnosis.examination import Examination
from fuzzsvc.models.diagnosis.growth import growth
from fuzzsvc.models.diagnosis.handover import Failing, failing_program
from fuzzsvc.models.diagnosis.locating import Located
from fuzzsvc.models.diagnosis.running import Runner
from fuzzsvc.models.diagnosis.runs import Rejected, choose_runs
from fuzzsvc.models.diagnosis.trials import Trials
from fuzzsvc.models.model import Model
from fuzzsvc.models.report import ModelFault, ModelReport, PipelineReport
from fuzzsvc.oracles.values import Verdict
from fuzzsvc.runner.errors import Exhausted
from fuzzsvc.runner.scratch import ScratchFolder
from fuzzsvc.triage import group
from fuzzsvc.triage.investigation import Conclusion, Investigator


class Step(NamedTuple):
    """The report is up to date, and this comes next."""

    text: str
    share: float


class Triaged(NamedTuple):
    """Store a diagnosis before going on."""

    failing: Failing
    conclusion: Conclusion


class Case(NamedTuple):
    examination: Examination
    report: PipelineReport
    pieces: list[Located]  # One for each of the report's faults.


class ModelCheck:
    def __init__(
        self, name: str, model: Model, pipelines: Sequence[Pipeline], investigator: Investigator
    ) -> None:
        self._model, self._investigator = model, investigator
        self._experiments = investigator.experiments
        self._started = time.monotonic()
        self._pipelines = [each for each in pipelines if each.pir or model.format == "legacy"]
        self._report = ModelReport(name=name, digest=model.digest, summary=model.summary)
        self._report.pipelines = [
            PipelineReport(pipeline=each.name, result="undecided", detail=wording.NOT_REACHED)
            for each in self._pipelines
        ]

    @property
    def report(self) -> ModelReport:
        seconds = time.monotonic() - self._started
        return self._report.model_copy(update={"seconds": seconds}, deep=True)

    def give_up(self, reason: str) -> None:
        undecided = [each for each in self._report.pipelines if each.result == "undecided"]
        for each in undecided:
            each.detail = f"{each.detail}, but {reason}" if each.symptom else reason
        if not undecided:
            self._report.remarks.append(reason)

    def run(self) -> Generator[Step | Triaged, None, None]:
        """Raises Rejected and Exhausted."""
        if not self._pipelines:
            raise Rejected("only the pir pipeline can load a .json model")
        folder = ScratchFolder()
        try:
            yield from self._steps(Runner(self._model, self._experiments.sandbox, folder.path))
        finally:
            folder.remove()

    def _steps(self, runner: Runner) -> Iterator[Step | Triaged]:
        yield Step("running it on plain CPU", 0)
        runs, plain = choose_runs(runner)
        self._report.runs = [{name: list(run[name].shape) for name in run} for run in runs]
        self._report.remarks += wording.remarks(self._model.graph, plain.calls)
        trials = Trials(runner, runs, plain)
        cases = [
            Case(Examination(trials, self._experiments, pipeline), report, [])
            for pipeline, report in zip(self._pipelines, self._report.pipelines, strict=True)
        ]
        for done, case in enumerate(cases):
            yield from self._examine(case, 0.1 + 0.4 * done / len(cases))
        for case in cases:
            yield from self._remedy(case) if case.pieces else ()
        faults = [(case, n) for case in cases for n in range(len(case.pieces))]
        for done, (case, number) in enumerate(faults):
            fault = case.report.faults[number]
            text = f"{case.report.pipeline}: cutting down {fault.where}"
            yield Step(text, 0.7 + 0.3 * done / len(faults))
            yield from self._triage(case.examination.pipeline, case.pieces[number], fault)

    def _examine(self, case: Case, share: float) -> Iterator[Step]:
        examination, report, graph = case.examination, case.report, self._model.graph
        pipeline = examination.pipeline
        yield Step(f"{pipeline.name}: running it", share)
        whole = examination.trials.verdict(graph.steps, pipeline)
        if _is_untranslatable(examination.trials, pipeline, whole):
            report.detail = wording.untranslatable(whole.outcome)
            return
        if whole.wrong:
            report.symptom, report.detail = whole.symptom, wording.failure(whole)
            yield Step(f"{pipeline.name}: {report.detail}; locating it", share + 0.05)
        for piece in examination.faults():
            case.pieces.append(piece)
            report.result, verdict = "faulty", piece.verdict(pipeline)
            if not report.symptom:
                report.symptom, report.detail = verdict.symptom, wording.failure(verdict)
            report.faults.append(wording.fault(graph, piece.positions, verdict))
            text = f"{pipeline.name}: {report.faults[-1].where}; looking for a fault behind it"
            yield Step(text, share + 0.1)
        if not (examination.is_complete and (case.pieces or whole.outcome.completed)):
            self._report.remarks.append(f"{pipeline.name}: {wording.UNFINISHED}")
        elif not case.pieces:
            report.result, report.symptom = "sound", None
            report.detail = "" if whole.status == "right" else wording.RIGHT_IN_PARTS

    def _remedy(self, case: Case) -> Iterator[Step]:
        pipeline, report = case.examination.pipeline, case.report
        yield Step(f"{pipeline.name}: verifying a workaround", 0.5)
        report.workaround = case.examination.workaround()
        if report.symptom and report.symptom.startswith("wrong"):
            yield Step(f"{pipeline.name}: measuring how the error grows", 0.6)
            faulty = [each.positions for each in case.pieces]
            with suppress(Exhausted):  # The findings matter more.
                report.growth = growth(case.pieces[0].trials, pipeline, faulty)
            if not report.growth:
                self._report.remarks.append(f"{pipeline.name}: {wording.NO_GROWTH}")

    def _triage(self, pipeline: Pipeline, piece: Located, fault: ModelFault) -> Iterator[Triaged]:
        try:
            failing = failing_program(self._experiments, piece, pipeline)
        except InvalidProgram as error:
            fault.detail = f"its ops cannot be made a program: {error}"
            return
        fault.detail = wording.NO_PROGRAM
        if not failing:
            return
        fault.own_data = failing.own_data
        for conclusion in self._investigator.investigate(*failing[:3]):
            if conclusion.diagnosis and failing.own_data:
                conclusion.diagnosis.values_from = self._model.digest
            yield Triaged(failing, conclusion)
            fault.variant_id = fault.variant_id or self._variant_of(conclusion)
            fault.detail = "" if fault.variant_id else f"triage left it {conclusion.kind}"
        cause = self._investigator.known().causes.get(fault.variant_id or 0)
        if cause and (cause.disputed or REFERENCE.name in cause.culprits):
            self._report.remarks.append(wording.doubtful_reference(fault, cause.disputed))

    def _variant_of(self, conclusion: Conclusion) -> int | None:
        if not (diagnosis := conclusion.diagnosis):
            return conclusion.variant_id or None
        causes = self._investigator.known().causes
        return next((n for n in causes if group.same_variant(causes[n], diagnosis.cause)), None)


def _is_untranslatable(trials: Trials, pipeline: Pipeline, whole: Verdict) -> bool:
    """Old ops are not meant to pass the translator."""
    if whole.outcome.model_format != "translated" or whole.outcome.stage != "load":
        return False
    return trials.verdict(trials.graph.steps, pipeline.without_onednn()).outcome.stage == "load"
