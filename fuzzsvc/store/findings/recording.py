"""Turns diagnoses into variants and findings, and counts their occurrences."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence

from sqlalchemy import select
from sqlalchemy.orm import Session

from fuzzsvc.search.events import Occurrence, Recognised
from fuzzsvc.store.columns import printable
from fuzzsvc.store.database import Lock, lock, now, require
from fuzzsvc.store.findings import history, verdicts
from fuzzsvc.store.findings.curation import new_finding
from fuzzsvc.store.findings.knowledge import Causes
from fuzzsvc.store.findings.locking import lock_findings_of
from fuzzsvc.store.findings.regrouping import finding_for
from fuzzsvc.store.findings.summaries import refresh
from fuzzsvc.store.jobs import tallies
from fuzzsvc.store.models import CampaignHit, Finding, Hit, Job, Sample, Variant, Verdict
from fuzzsvc.triage.group import same_variant
from fuzzsvc.triage.records.diagnosis import Diagnosis
from fuzzsvc.triage.workaround import Verified

# Kept per variant: up to the first number of any occurrences that differ in their ops, and up to
# the second of those that bring a new target, pipeline or symptom.
USUAL_SAMPLES, MAX_SAMPLES = 8, 20


def place(
    session: Session,
    job: Job,
    diagnosis: Diagnosis,
    causes: Causes,
    shared: Sequence[Verified] = (),
) -> int:
    """The id of the diagnosis's variant, which is made if no worker has met it yet."""
    lock(session, Lock.FINDINGS)
    for variant_id, cause in causes.update(session).items():
        if same_variant(cause, diagnosis.cause):
            return variant_id
    if finding := finding_for(session, job, diagnosis.cause, causes):
        history.note(session, finding, "variant", f"New variant: {diagnosis.title}", job=job)
    else:
        finding = new_finding(session)
        history.note(session, finding, "found", f"Found on {job.build}", job=job)
    variant = Variant(
        finding_id=finding.id,
        build=job.build,
        first_seen=now(session),
        last_seen=now(session),
        symptoms=diagnosis.symptoms,
        pipelines=diagnosis.pipelines,
        workarounds={name: each.workarounds for name, each in diagnosis.cause.culprits.items()},
        values_from=diagnosis.values_from or None,
        cause=diagnosis.cause.model_dump(),
        diagnosis=diagnosis.model_dump(),
    )
    session.add(variant)
    session.flush()
    for other_id, pipeline, workaround in shared:
        cured = require(session, Variant, other_id or variant.id)
        known = cured.workarounds.get(pipeline, [])
        cured.workarounds = {**cured.workarounds, pipeline: [*known, workaround]}
    session.add(Hit(job_id=job.id, variant_id=variant.id, targets={}))
    verdicts.record_diagnosis(session, variant, diagnosis)
    refresh(session, finding, job)
    return variant.id


def count(session: Session, job: Job, events: Iterable[Recognised]) -> None:
    """Count occurrences, in a number of queries that does not grow with theirs."""
    met: dict[int, list[Occurrence]] = defaultdict(list)
    for event in events:
        met[event.variant_id].append(event.occurrence)
    if not met:
        return
    lock_findings_of(session, met)
    rows = session.execute(select(Variant, Finding).join(Finding).where(Variant.id.in_(met))).all()
    failing = select(Verdict.variant_id, Verdict.pipeline).filter_by(
        build=job.build, result="fails"
    )
    known_to_fail = set(map(tuple, session.execute(failing.where(Verdict.variant_id.in_(met)))))
    _count_hits(session, job, met)
    _keep_samples(session, job, met)
    changed = set()
    for variant, finding in rows:
        for row in variant, finding:
            row.occurrences += len(met[variant.id])
            row.last_seen = now(session)
        for pipeline, symptom in sorted(
            {(each.pipeline, each.symptom) for each in met[variant.id]}
        ):
            if (variant.id, pipeline) not in known_to_fail:
                known_to_fail.add((variant.id, pipeline))
                verdicts.record_sighting(session, variant, job.build, pipeline, symptom)
                changed.add(finding)
            if symptom not in variant.symptoms:
                variant.symptoms = [*variant.symptoms, symptom]
                changed.add(finding)
    for finding in changed:
        refresh(session, finding, job)


def _count_hits(session: Session, job: Job, met: dict[int, list[Occurrence]]) -> None:
    earlier = select(Hit).where(Hit.job_id == job.id, Hit.variant_id.in_(met))
    hits = {hit.variant_id: hit for hit in session.scalars(earlier)}
    for variant_id, occurrences in met.items():
        hit = hits.get(variant_id) or Hit(job_id=job.id, variant_id=variant_id, targets={})
        if job.campaign_id and not hit.targets:
            session.merge(CampaignHit(campaign_id=job.campaign_id, variant_id=variant_id))
        hit.targets = tallies.total(hit.targets, Counter(each.target for each in occurrences))
        session.add(hit)


def _keep_samples(session: Session, job: Job, met: dict[int, list[Occurrence]]) -> None:
    kept: dict[int, set[Sequence[object]]] = defaultdict(set)
    columns = select(
        Sample.variant_id, Sample.target, Sample.pipeline, Sample.symptom, Sample.op_types
    )
    for variant_id, *kind, op_types in session.execute(columns.where(Sample.variant_id.in_(met))):
        kept[variant_id].add((*kind, *op_types))
    for variant_id, occurrences in met.items():
        keys = kept[variant_id]
        for each in occurrences:
            key = (printable(each.target), each.pipeline, each.symptom, *each.op_types)
            is_new_kind = all(key[:3] != other[:3] for other in keys)
            if key not in keys and len(keys) < (MAX_SAMPLES if is_new_kind else USUAL_SAMPLES):
                keys.add(key)
                place = {"variant_id": variant_id, "job_id": job.id, "build": job.build}
                session.add(Sample(**place, **vars(each), seen_at=now(session)))
