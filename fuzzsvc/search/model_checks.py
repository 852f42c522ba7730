"""Tells the check of a model in the loop's events. A model counts as one program."""

from collections.abc import Callable, Iterator
from contextlib import closing
from dataclasses import replace

from fuzzsvc.models.diagnosis.check import ModelCheck, Step, Triaged
from fuzzsvc.models.diagnosis.runs import Rejected
from fuzzsvc.models.report import ModelReport
from fuzzsvc.runner.errors import Exhausted
from fuzzsvc.runner.exhaustion import out_of_own_memory
from fuzzsvc.search import events
from fuzzsvc.search.backlog import events_of, next_serial
from fuzzsvc.search.tally import Tally


def judge_model(
    check: ModelCheck, tally: Tally, progress: Callable[[], events.Progress]
) -> Iterator[events.Event]:
    """The counts follow the report at every step, so that a job which ends in any way has them."""
    name, serial, counted = check.report.name, next_serial(), Tally()
    obstacle = "unsupported"

    def news(ended: bool = False) -> Iterator[events.Event]:
        nonlocal counted
        report = check.report
        before, counted = counted, _counts(report, obstacle if ended else None)
        tally.update(counted)
        tally.subtract(before)
        yield events.ModelChecked(report)
        yield progress()

    try:
        with closing(check.run()) as steps:
            for step in steps:
                if isinstance(step, Step):
                    yield events.ModelProgress(name, *step)
                    yield from news()
                else:
                    tally["time", "triage"] += step.conclusion.seconds  # type: ignore[assignment]
                    yield from _told(step, name, serial)
    except Rejected as rejection:
        obstacle = "invalid"
        check.give_up(str(rejection))
    except (Exhausted, MemoryError) as error:
        obstacle = "exhausted"
        check.give_up(f"it ran {error if isinstance(error, Exhausted) else out_of_own_memory()}")
    yield from news(ended=True)


def _told(triaged: Triaged, name: str, serial: int) -> Iterator[events.Event]:
    """A program with the model's own values is not kept as a sample."""
    for event in events_of(name, triaged.failing.program, triaged.conclusion, serial):
        private = replace(event.occurrence, program=None)
        yield replace(event, occurrence=private) if triaged.failing.own_data else event


def _counts(report: ModelReport, obstacle: str | None) -> Tally:
    """`obstacle` is what it counts as if it has no verdict. None while it may still get one."""
    tally, name = Tally(), report.name
    tally.count(name, "generated")
    undecided = [each.detail for each in report.pipelines if each.result == "undecided"]
    if report.pipelines and not undecided:
        tally.count(name, "checked")
    elif obstacle:
        tally.count(name, obstacle)
        tally.update(("unjudged", name, each) for each in {*(undecided or report.remarks)})
    untriaged = [
        ("untriaged", name, f"fails on {each.pipeline} ({fault.symptom}) at {fault.where}")
        for each in report.pipelines
        for fault in each.faults
        if not fault.variant_id
    ]
    tally.update(untriaged)
    tally.count(name, "failed", report.result == "faulty")
    tally.count(name, "untriaged", bool(untriaged))
    return tally
