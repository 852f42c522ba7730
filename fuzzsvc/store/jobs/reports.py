"""A job's report."""

from collections import Counter, defaultdict
from collections.abc import Mapping

from sqlalchemy import select
from sqlalchemy.orm import Session, defer
from sqlalchemy.orm.attributes import flag_modified

from fuzzsvc.models.report import ModelFault, ModelReport
from fuzzsvc.report import names, wording
from fuzzsvc.report.finding import with_workarounds
from fuzzsvc.search.coverage.aims import UNREACHED
from fuzzsvc.search.events import Notice
from fuzzsvc.store.findings import findings
from fuzzsvc.store.jobs import tallies
from fuzzsvc.store.jobs.verdict import program_verdicts
from fuzzsvc.store.models import Finding, Hit, Job, JobItem, ModelCheck, Variant
from fuzzsvc.store.views import FindingSummary, JobVerdict, Report, ReportedFinding
from fuzzsvc.triage.records.cause import Cause
from fuzzsvc.triage.records.diagnosis import Diagnosis

MAX_NOTICES = 1_000  # Of each level, so that warnings never crowd out an error.
MAX_NOTICE_LENGTH = 4_000
HELD = "held"  # In a job's tally: by shard, what does not count yet.


def add_tally(job: Job, tally: Mapping[tallies.Path, float]) -> None:
    counts = {path[1]: amount for path, amount in tally.items() if path[0] == "counts"}
    job.counts = tallies.total(job.counts, counts)
    tallies.add(job.tally, {path: amount for path, amount in tally.items() if path[0] != "counts"})
    flag_modified(job, "tally")


def hold_tally(job: Job, shard_id: int, tally: Mapping[tallies.Path, float]) -> None:
    """Of a program that another shard may have to do over. It counts only if the job ends first."""
    tallies.add(job.tally, {(HELD, str(shard_id), *path): count for path, count in tally.items()})
    flag_modified(job, "tally")


def drop_held_tally(job: Job, shard_id: int) -> None:
    if job.tally.get(HELD, {}).pop(str(shard_id), None):
        flag_modified(job, "tally")


def add_held_tallies(job: Job) -> None:
    for tree in job.tally.pop(HELD, {}).values():
        add_tally(job, dict(tallies.flat(tree)))


def add_notice(job: Job, notice: Notice) -> None:
    """Every shard may say the same; it is shown once."""
    entry = vars(notice) | {"text": notice.text[:MAX_NOTICE_LENGTH]}
    alike = sum(each["level"] == notice.level for each in job.notices)
    if entry not in job.notices and alike < MAX_NOTICES:
        job.notices = [*job.notices, entry]


def report(session: Session, job: Job, verdict: JobVerdict | None) -> Report:
    made = Report(
        **{name: tree for name, tree in job.tally.items() if name not in (HELD, UNREACHED)},
        verdict=verdict,
        job_id=job.id,
        seed=job.request["seed"],
        counts=job.counts,  # type: ignore[arg-type]
        seconds=round(job.seconds, 3),
        findings=_findings_hit(session, job),
        regressed=changed(session, job, "regressed"),
        fixed=changed(session, job, "fixed"),
        notices=job.notices,
    )
    if job.kind == "check":
        made.programs = list(program_verdicts(job, made, _names(session, job, made)))
        made.models = _models(session, job)
        for model in made.models:
            _give_workarounds(model, made.findings)
    return made


def _models(session: Session, job: Job) -> list[ModelReport]:
    """Each fault names the finding that holds its variant now."""
    stored = select(ModelCheck.report).filter_by(job_id=job.id).order_by(ModelCheck.name)
    models = [ModelReport.model_validate(each) for each in session.scalars(stored) if each]
    faults = [fault for model in models for each in model.pipelines for fault in each.faults]
    met = Variant.id.in_([fault.variant_id for fault in faults])
    holding = select(Variant.id, Finding).join(Finding, Finding.id == Variant.finding_id)
    holders = dict(session.execute(holding.where(met)).all())
    for fault in faults:
        if finding := holders.get(fault.variant_id or 0):
            fault.finding, fault.other_ops = finding.id, _other_ops(session, finding, fault)
    return models


def _other_ops(session: Session, finding: Finding, fault: ModelFault) -> list[str]:
    shown = session.get_one(Variant, finding.summary["variant_id"])
    cause = Cause.model_validate(shown.diagnosis["cause"])
    known = {names.op_name(op) for each in fault.places for op in (each.op, *each.holds)}
    others = (op.types[0] for op in cause.ops if names.op_name(op.types[0]) not in known)
    return wording.op_names(cause, others)


def _give_workarounds(model: ModelReport, hit: list[ReportedFinding]) -> None:
    """What cures a finding's own programs may not cure the model, which can have other faults."""
    workarounds = {
        each.pipeline: each.workaround.statement if each.workaround else None
        for each in model.pipelines
        if each.result == "faulty"
    }
    for finding in hit:
        if list(finding.targets) == [model.name]:
            finding.workarounds = workarounds
            finding.workaround = next(filter(None, reversed(workarounds.values())), None)


def _names(session: Session, job: Job, report: Report) -> list[list[str]]:
    """Of each program. A command stores none, so of its programs only those reached are known."""
    items = select(JobItem).filter_by(job_id=job.id).options(defer(JobItem.program))
    stored = [item.names for item in session.scalars(items.order_by(JobItem.position))]
    return stored or [[name] for name in report.targets]


def changed(session: Session, job: Job, change: str) -> list[FindingSummary]:
    """The findings that the job counts as `new`, `regressed` or `fixed`."""
    if change not in job.changes:
        return []
    rows = select(Finding).where(Finding.id.in_(job.changes[change]))
    return list(map(findings.summary, session.scalars(rows.order_by(Finding.rank, Finding.id))))


def _findings_hit(session: Session, job: Job) -> list[ReportedFinding]:
    targets: dict[int, Counter[str]] = defaultdict(Counter)
    hits = select(Variant.finding_id, Hit.targets).join(Hit).where(Hit.job_id == job.id)
    for finding_id, counts in session.execute(hits):
        targets[finding_id].update(counts)
    hit = select(Finding).where(Finding.id.in_(targets)).order_by(Finding.rank, Finding.id)
    rows = [findings.summary_fields(finding) for finding in session.scalars(hit)]
    shown = select(Variant.id, Variant.diagnosis).where(
        Variant.id.in_([row["variant_id"] for row in rows])
    )
    diagnoses = dict(session.execute(shown).all())
    return [
        ReportedFinding(
            **row,
            program=diagnoses[row["variant_id"]]["program"],
            script=with_workarounds(
                Diagnosis.model_validate(diagnoses[row["variant_id"]]), row["workarounds"]
            ).script,
            new=row["id"] in job.changes.get("new", ()),
            regressed=row["id"] in job.changes.get("regressed", ()),
            targets=targets[row["id"]],
        )
        for row in rows
    ]
