"""Derives a finding's row from its variants, so that lists and searches read that row alone."""

from collections.abc import Iterable
from typing import Any

from sqlalchemy import delete, insert, select
from sqlalchemy.orm import Session, undefer

from fuzzsvc.ir.pipelines import REACHES, Reach
from fuzzsvc.oracles.values import SYMPTOMS
from fuzzsvc.report import wording
from fuzzsvc.report.finding import trigger_clauses
from fuzzsvc.report.names import op_name
from fuzzsvc.report.ordinariness import ordinariness
from fuzzsvc.report.ranking import Impact
from fuzzsvc.store.columns import printable
from fuzzsvc.store.database import now
from fuzzsvc.store.findings import history
from fuzzsvc.store.findings.knowledge import workarounds_of
from fuzzsvc.store.findings.matrix import Matrix
from fuzzsvc.store.models import Finding, Job, ModelHit, SavedModel, Tag, Variant
from fuzzsvc.store.requests import OPEN_STATES
from fuzzsvc.triage.records.cause import Cause
from fuzzsvc.triage.records.diagnosis import Diagnosis
from fuzzsvc.triage.workaround import common


def variants_of(session: Session, finding: Finding) -> list[Variant]:
    statement = select(Variant).where(Variant.finding_id == finding.id).order_by(Variant.id)
    return list(session.scalars(statement.options(undefer(Variant.diagnosis))))


def reach_of(variant: Variant) -> Reach:
    reach: Reach = variant.diagnosis.get("reach", Diagnosis.model_fields["reach"].default)
    return reach


def refresh(session: Session, finding: Finding, job: Job | None = None) -> None:
    """Call this whenever a finding's variants, their verdicts or its severity have changed."""
    variants = variants_of(session, finding)
    if not variants:
        return  # A duplicate keeps the face that it had.
    matrix = Matrix(session, variants)
    _judge(session, finding, matrix, job)
    reach = min(map(reach_of, variants), key=REACHES.index)
    widest = [variant for variant in variants if reach_of(variant) == reach]
    # Once people have triaged a finding, only a wider reach changes its title under them.
    shown_id = finding.summary.get("variant_id")
    shown = next((variant for variant in widest if variant.id == shown_id), widest[0])
    if job and finding.state == "new":
        shown = min([shown, *widest], key=_obscurity)
    causes = {variant: Cause.model_validate(variant.diagnosis["cause"]) for variant in variants}
    finding.summary = _summary(shown, causes, matrix)
    finding.title = shown.diagnosis["title"]
    trigger = trigger_clauses(causes[shown], list(causes.values()))
    # A cost has few variants, each with another kernel, and none is more typical than the rest.
    siblings = [each for each in causes.values() if each.cost]
    narrower = trigger != wording.clauses(causes[shown], causes[shown].conditions)
    if causes[shown].tested and (narrower or siblings):
        symptom = shown.diagnosis["symptoms"][0]
        finding.title = wording.title(causes[shown], symptom, trigger, siblings)
        finding.summary["trigger"] = trigger
    finding.occurrences = sum(variant.occurrences for variant in variants)
    finding.first_seen = min(variant.first_seen for variant in variants)
    finding.last_seen = max(variant.last_seen for variant in variants)
    _rank(finding, reach, _models_hit(session, variants), [causes[variant] for variant in widest])
    _index(session, finding, variants)


def refresh_holders(session: Session, variant_ids: Iterable[int]) -> None:
    holders = select(Variant.finding_id).where(Variant.id.in_(variant_ids))
    for finding in session.scalars(select(Finding).where(Finding.id.in_(holders))).all():
        refresh(session, finding)


def _models_hit(session: Session, variants: list[Variant]) -> list[str]:
    """The watched ones, on any build."""
    hit = ModelHit.variant_id.in_([variant.id for variant in variants])
    names = session.scalars(select(SavedModel.name).join(ModelHit).where(hit).distinct())
    return sorted(filter(None, names))


def _rank(finding: Finding, reach: Reach, models: list[str], causes: list[Cause]) -> None:
    share = ordinariness(*causes)
    finding.summary = finding.summary | {"reach": reach, "models": models, "ordinariness": share}
    impact = Impact(reach, len(models), share, finding.summary["symptoms"][0])
    finding.severity = finding.chosen_severity or impact.severity
    finding.rank = impact.rank(finding.severity)


def _obscurity(variant: Variant) -> tuple[bool, int, int, int]:
    """The best face of a finding has a tested trigger and its worst symptom, in the fewest ops."""
    diagnosis = variant.diagnosis
    cause, symptom = diagnosis["cause"], SYMPTOMS.index(diagnosis["symptoms"][0])
    return not cause["tested"], symptom, len(cause["ops"]), len(cause["conditions"])


def _judge(session: Session, finding: Finding, matrix: Matrix, job: Job | None) -> None:
    fixed_in, was_fixed_in = matrix.fixed_in(), finding.fixed_in
    finding.fixed_in = fixed_in
    if fixed_in and finding.state in OPEN_STATES:
        finding.state, finding.changed_at = "fixed", now(session)
        history.note(session, finding, "fixed", f"Passes repeatedly on {fixed_in}", job=job)
    elif finding.state == "fixed" and not fixed_in:
        finding.changed_at = now(session)
        newest = matrix.failing[-1]
        if was_fixed_in and matrix.names.index(newest) >= matrix.names.index(was_fixed_in):
            finding.state = "regressed"
            history.note(session, finding, "regressed", f"Fails again on {newest}", job=job)
        else:
            # A new variant from an old build is no regression, but it has yet to be replayed.
            finding.state = "reported" if finding.link else "confirmed"
            history.note(session, finding, "state", f"Not all of it passes on {was_fixed_in}")


def _summary(shown: Variant, causes: dict[Variant, Cause], matrix: Matrix) -> dict[str, Any]:
    variants = list(causes)
    diagnoses = [variant.diagnosis for variant in variants]
    blames = [diagnosis["blame"] for diagnosis in diagnoses]
    pipelines = sorted(_united(each.pipelines for each in variants))
    workarounds = {name: _workaround(variants, name) for name in pipelines}
    return {
        "variant_id": shown.id,
        "variant_count": len(variants),
        "symptoms": sorted(_united(each.symptoms for each in variants), key=SYMPTOMS.index),
        "pipelines": pipelines,
        "site": causes[shown].site.model_dump(),
        "blame": {
            "passes": _united(blame["passes"] for blame in blames),
            "ops": _united(blame["ops"] for blame in blames),
            "onednn_innocent": all(blame["onednn_innocent"] for blame in blames),
        },
        "ops": _united([*each["affected_ops"], *each["blame"]["ops"]] for each in diagnoses),
        "precisions": _united([each["program"].get("precision", "fp32")] for each in diagnoses),
        "builds": matrix.failing,
        "first_bad": matrix.failing[0],
        "last_good": matrix.last_good(),
        "workarounds": workarounds,
        "workaround": next(filter(None, reversed(workarounds.values())), None),
    }


def _workaround(variants: list[Variant], pipeline: str) -> str | None:
    known = [each[pipeline] for each in map(workarounds_of, variants) if pipeline in each]
    shared = common(known) if known else None
    return shared.statement if shared else None


def _index(session: Session, finding: Finding, variants: list[Variant]) -> None:
    summary = finding.summary
    renamed = map(op_name, summary["ops"]) if summary["reach"] != "legacy-model" else ()
    tags = {
        "reach": [summary["reach"]],
        "symptom": summary["symptoms"],
        "pipeline": summary["pipelines"],
        "build": summary["builds"],
        "pass": summary["blame"]["passes"],
        "op": [*summary["ops"], *renamed],
        "precision": summary["precisions"],
        "model": summary["models"],
    }
    session.execute(delete(Tag).where(Tag.finding_id == finding.id))
    rows = [
        {"kind": kind, "value": value, "finding_id": finding.id}
        for kind, values in tags.items()
        for value in set(map(printable, values))
    ]
    session.execute(insert(Tag), rows)
    phrases = [value for values in tags.values() for value in values]
    phrases += filter(None, (summary["site"][key] for key in ("name", "source", "function")))
    for diagnosis in (variant.diagnosis for variant in variants):
        phrases += [diagnosis["title"], *diagnosis["trigger"]]
        phrases += [evidence["summary"] for evidence in diagnosis["evidence"]]
    finding.search_text = " ".join(dict.fromkeys(" ".join(phrases).casefold().split()))


def _united(lists: Iterable[Iterable[str]]) -> list[str]:
    return list(dict.fromkeys(value for values in lists for value in values))
