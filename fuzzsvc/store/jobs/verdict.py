"""A job's verdict. The exit status, the report, JUnit and the pages all take it from here."""

from collections.abc import Iterator, Mapping

from fuzzsvc.store.models import Job
from fuzzsvc.store.views import Counts, Doubt, JobVerdict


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
