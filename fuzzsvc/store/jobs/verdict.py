"""A job's verdict. The exit status, the report, JUnit and the pages all take it from here."""

from collections.abc import Iterator, Mapping
from typing import Literal

from fuzzsvc.search.coverage.aims import UNREACHED, is_reached
from fuzzsvc.store.jobs import tallies
from fuzzsvc.store.models import Job
from fuzzsvc.store.views import Counts, Doubt, JobVerdict, ProgramVerdict, Report

# Counts that do not keep a program from passing, but that its owner should know of.
CAVEATS = {
    "inconclusive": "too ill-conditioned to tell on some pipeline",
    "unconfirmed": "failed once, and never again",
}


def verdict_of(job: Job, findings: Mapping[int, str]) -> JobVerdict | None:
    """`findings` has the state of each that the job hit. A retest has its matrix instead."""
    if job.kind == "retest":
        return None
    news = {*job.changes.get("new", ()), *job.changes.get("regressed", ())}
    counted = sorted(
        finding_id
        for finding_id, state in findings.items()
        if state != "ignored" and (job.request.get("fail_on") != "new" or finding_id in news)
    )
    doubts = list(_doubts(job, Counts(**job.counts)))
    hit = _findings_in_words(job, findings)
    if counted:
        return JobVerdict(result="failed", headline=hit, findings=counted, doubts=doubts)
    if doubts:
        headline = f"No verdict, beside {hit}" if findings else "No verdict"
        return JobVerdict(result="undecided", headline=headline, doubts=doubts)
    return JobVerdict(result="passed", headline=hit if findings else "No finding")


def program_verdicts(job: Job, report: Report, names: list[list[str]]) -> Iterator[ProgramVerdict]:
    """The same for each program of a check, under each of its names."""
    assert report.verdict
    for name, *twins in names:
        counts = Counts(**report.targets.get(name, {}))
        hit = [finding.id for finding in report.findings if name in finding.targets]
        remarks = [f"{how}, not yet reduced" for how in report.untriaged.get(name, ())]
        remarks += report.unjudged.get(name, ())
        remarks += [text for count, text in CAVEATS.items() if getattr(counts, count)]
        result: Literal["passed", "failed", "undecided"] | None
        if set(hit) & set(report.verdict.findings):
            result = "failed"
        elif counts.checked and not counts.untriaged:
            result = "passed"
        elif remarks or job.finished_at:
            result, remarks = "undecided", remarks or ["the job ended before it was judged"]
        else:
            result = None
        for each in (name, *twins):
            same_as = None if each == name else name
            yield ProgramVerdict(
                name=each, same_as=same_as, result=result, findings=hit, remarks=remarks
            )


def _doubts(job: Job, counts: Counts) -> Iterator[Doubt]:
    if job.finished_at is None:
        yield Doubt(kind="unfinished", text="the job has not ended")
        return
    if job.state == "failed":
        yield Doubt(kind="error", text=job.error or "the job failed")
    obstacles = {name: getattr(counts, name) for name in ("invalid", "unsupported", "exhausted")}
    if job.kind == "check":
        given = job.size or 0
        obstacles["not reached"] = given - counts.checked - sum(obstacles.values())
        if missing := max(given - counts.checked, counts.unsupported):
            text = f"{missing:,} of {_counted(given, 'program')} could not be judged"
            yield Doubt(kind="unjudged", text=text + _details(obstacles))
    elif not counts.checked:
        yield Doubt(kind="nothing-judged", text="no program was judged" + _details(obstacles))
    if counts.untriaged:
        text = f"{_counted(counts.untriaged, 'failing program')} left untriaged"
        yield Doubt(kind="untriaged", text=text)
    yield from _unreached(job)


def _unreached(job: Job) -> Iterator[Doubt]:
    """Each shard says what kept it from an op or pass, but another may have got there."""
    names = [*job.request.get("ops", ()), *job.request.get("passes", ())]
    hits = dict(tallies.flat(job.tally.get("coverage", {}), ("coverage",))) if names else {}
    for name in names:
        if not is_reached(name, job.request["pipelines"], hits):
            why = next(iter(job.tally.get(UNREACHED, {}).get(name, ())), "the job ended first")
            yield Doubt(kind="unreached", text=f"{name} was not reached: {why}")


def _findings_in_words(job: Job, findings: Mapping[int, str]) -> str:
    ignored = sum(state == "ignored" for state in findings.values())
    new = len(findings.keys() & set(job.changes.get("new", ())))
    more = f", {ignored} ignored" if ignored else ""
    return f"{_counted(len(findings), 'finding')} ({new} new{more})"


def _details(counts: Mapping[str, int]) -> str:
    parts = ", ".join(f"{count:,} {name}" for name, count in counts.items() if count > 0)
    return f" ({parts})" if parts else ""


def _counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'s' * (count != 1)}"
