"""Reading findings."""

from collections.abc import Iterator
from typing import Any

from sqlalchemy import ColumnElement, Select, and_, exists, func, or_, select
from sqlalchemy.orm import Session, aliased, defer

from fuzzsvc.report.finding import with_workarounds
from fuzzsvc.store.columns import printable
from fuzzsvc.store.database import require
from fuzzsvc.store.errors import NotFound
from fuzzsvc.store.findings.matrix import Matrix
from fuzzsvc.store.findings.summaries import reach_of, variants_of
from fuzzsvc.store.models import (
    CampaignHit,
    Finding,
    HistoryEntry,
    Hit,
    Sample,
    Tag,
    Variant,
    Verdict,
)
from fuzzsvc.store.paging import paged
from fuzzsvc.store.requests import OPEN_STATES, FindingQuery
from fuzzsvc.store.views import FindingDetail, FindingSummary, Page
from fuzzsvc.triage.records.diagnosis import Diagnosis, ProgramJson

TAG_KINDS = ("reach", "symptom", "pipeline", "build", "pass", "op", "precision", "model")
MAX_SHOWN_SAMPLES = 100
ORDERS: dict[str, Any] = {
    "rank": Finding.rank,
    "newest": Finding.first_seen.desc(),
    "oldest": Finding.first_seen,
    "last_seen": Finding.last_seen.desc(),
    "occurrences": Finding.occurrences.desc(),
    "title": func.lower(Finding.title),
    "regressed": Finding.state != "regressed",
}


def search(session: Session, query: FindingQuery) -> Page[FindingSummary]:
    return paged(session, _matching(query), query, lambda rows: list(map(summary, rows)))


def every(session: Session, query: FindingQuery) -> Iterator[FindingSummary]:
    """Unpaged. Consume it within the session."""
    return map(summary, session.scalars(_matching(query).execution_options(yield_per=500)))


def ids(session: Session, query: FindingQuery) -> list[int]:
    """Unpaged."""
    return list(session.scalars(_matching(query).with_only_columns(Finding.id)))


def summary(finding: Finding) -> FindingSummary:
    return FindingSummary.model_validate(summary_fields(finding))


def summary_fields(finding: Finding) -> dict[str, Any]:
    derived = finding.summary
    stored = FindingSummary.model_fields.keys() - derived.keys()
    return derived | {name: getattr(finding, name) for name in stored}


def detail(session: Session, finding_id: int, variant_id: int | None = None) -> FindingDetail:
    finding = require(session, Finding, finding_id)
    shown = _shown(session, finding, variant_id)
    told, variants = _told(finding, shown), variants_of(session, finding)
    samples = select(Sample).where(Sample.variant_id.in_([variant.id for variant in variants]))
    entries = select(HistoryEntry).where(HistoryEntry.finding_id == finding.id)
    duplicates = select(Finding.id).where(Finding.duplicate_of == finding.id)
    fields = {
        "program": shown.diagnosis["program"],
        "chosen_severity": finding.chosen_severity,
        "script": told.script,
        "variant_id": shown.id,
        "diagnosis": told,
        "variants": [
            variant.diagnosis | vars(variant) | {"reach": reach_of(variant)} for variant in variants
        ],
        "matrix": Matrix(session, variants or [shown]).rows(),
        "samples": session.scalars(samples.order_by(Sample.id).limit(MAX_SHOWN_SAMPLES)).all(),
        "history": session.scalars(entries.order_by(HistoryEntry.id)).all(),
        "duplicates": session.scalars(duplicates.order_by(Finding.id)).all(),
    }
    return FindingDetail.model_validate(summary_fields(finding) | fields)


def diagnosis(session: Session, finding_id: int, variant_id: int | None = None) -> Diagnosis:
    finding = require(session, Finding, finding_id)
    return _told(finding, _shown(session, finding, variant_id))


def sample_program(session: Session, sample_id: int) -> ProgramJson:
    program = require(session, Sample, sample_id).program
    if program is None:
        raise NotFound(f"the program of occurrence {sample_id} was too large to keep")
    return program


def facets(session: Session) -> dict[str, list[str]]:
    """The values that each filter can take."""
    values: dict[str, list[str]] = {kind: [] for kind in TAG_KINDS}
    for kind, value in sorted(session.execute(select(Tag.kind, Tag.value).distinct())):
        values[kind].append(value)
    return values


def counts_by(session: Session, kind: str) -> dict[str, int]:
    duplicates = select(Finding.id).where(Finding.state == "duplicate")
    tags = select(Tag.value, func.count()).where(
        Tag.kind == kind, Tag.finding_id.not_in(duplicates)
    )
    return dict(session.execute(tags.group_by(Tag.value)).all())


def _told(finding: Finding, variant: Variant) -> Diagnosis:
    """A variant's diagnosis, with what the other variants have added to it or refuted."""
    summary, diagnosis = finding.summary, Diagnosis.model_validate(variant.diagnosis)
    if variant.id == summary["variant_id"]:
        diagnosis.title, diagnosis.trigger = (
            finding.title,
            summary.get("trigger", diagnosis.trigger),
        )
    return with_workarounds(diagnosis, summary["workarounds"])


def _shown(session: Session, finding: Finding, variant_id: int | None) -> Variant:
    usual = finding.summary["variant_id"]
    variant = require(session, Variant, usual if variant_id is None else variant_id)
    if variant.id != usual and variant.finding_id != finding.id:
        raise NotFound(f"finding {finding.id} has no variant {variant_id}")
    return variant


def _matching(query: FindingQuery) -> Select[Finding]:
    states = {*query.state, *(OPEN_STATES if "open" in query.state else ())}
    conditions = [Finding.state.in_(states) if states else Finding.state != "duplicate"]
    if query.severity:
        conditions.append(Finding.severity == query.severity)
    wanted = query.model_dump(by_alias=True)
    for kind in filter(wanted.get, TAG_KINDS):
        tagged = select(Tag.finding_id).where(Tag.kind == kind, Tag.value == wanted[kind])
        conditions.append(Finding.id.in_(tagged))
    circumstances = query.model_dump(include={"symptom", "pipeline", "build"}, exclude_none=True)
    if len(circumstances) > 1:
        conditions.append(_has_failed(circumstances))
    if query.since:
        conditions.append(Finding.changed_at >= query.since)
    if query.job:
        conditions.append(_holds(select(Hit.variant_id).filter_by(job_id=query.job)))
    if query.campaign:
        met = select(CampaignHit.variant_id).filter_by(campaign_id=query.campaign)
        conditions.append(_holds(met))
    if query.q.strip():
        conditions.append(_mentions(query.q.strip()))
    statement = select(Finding).where(*conditions).options(defer(Finding.search_text))
    ties = [Finding.rank] if query.sort == "regressed" else []
    return statement.order_by(ORDERS[query.sort], *ties, Finding.id)


def _has_failed(circumstances: dict[str, str]) -> ColumnElement[bool]:
    """In all of these at once. A verdict holds only its last symptom, so samples count too."""
    verdict = select(Verdict).filter_by(variant_id=Variant.id, result="fails", **circumstances)
    sample = select(Sample).filter_by(variant_id=Variant.id, **circumstances)
    return exists().where(Variant.finding_id == Finding.id, verdict.exists() | sample.exists())


def _holds(variants: Select[int]) -> ColumnElement[bool]:
    return Finding.id.in_(select(Variant.finding_id).where(Variant.id.in_(variants)))


def _mentions(text: str) -> ColumnElement[bool]:
    words = printable(text).casefold().split()
    has_words = and_(*map(_has_word, words))
    number = text.removeprefix("#")
    if number.isdecimal() and len(number) < 10:
        return or_(Finding.id == int(number), has_words)
    return has_words


def _has_word(word: str) -> ColumnElement[bool]:
    """In its text, or in the link to its report or to that of a duplicate."""
    linked = aliased(Finding)
    reported = select(linked.duplicate_of).where(
        linked.state == "duplicate", linked.link.icontains(word, autoescape=True)
    )
    return or_(
        Finding.search_text.contains(word, autoescape=True),
        Finding.link.icontains(word, autoescape=True),
        Finding.id.in_(reported),
    )
