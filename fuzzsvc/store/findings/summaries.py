"""Derives a finding's row from its variants, so that lists and searches read that row alone."""

from collections.abc import Iterable
from typing import Any

from sqlalchemy import delete, insert, select
from sqlalchemy.orm import Session, undefer

from fuzzsvc.store.columns import printable
from fuzzsvc.store.database import now
from fuzzsvc.store.findings import history
from fuzzsvc.store.findings.matrix import Matrix
from fuzzsvc.store.models import Finding, Job, Tag, Variant
from fuzzsvc.store.requests import OPEN_STATES

SEVERITIES = ("critical", "high", "medium", "low")
# Worst first. A wrong value harms users without their knowing; an error at least says so.
SEVERITY_OF = {
    "wrong-value": "critical",
    "wrong-shape": "high",
    "wrong-dtype": "high",
    "crash": "high",
    "hang": "high",
    "error": "medium",
}
SYMPTOM_ORDER = list(SEVERITY_OF)


def variants_of(session: Session, finding: Finding) -> list[Variant]:
    statement = select(Variant).where(Variant.finding_id == finding.id).order_by(Variant.id)
    return list(session.scalars(statement.options(undefer(Variant.diagnosis))))


def refresh(session: Session, finding: Finding, job: Job | None = None) -> None:
    """Call this whenever a finding's variants, their verdicts or its severity have changed."""
    variants = variants_of(session, finding)
    if not variants:
        return  # A duplicate keeps the face that it had.
    matrix = Matrix(session, variants)
    _judge(session, finding, matrix, job)
    # Once people have triaged a finding, its title does not change under them.
    shown_id = finding.summary.get("variant_id")
    shown = next((variant for variant in variants if variant.id == shown_id), variants[0])
    if job and finding.state == "new":
        shown = min([shown, *variants], key=_obscurity)
    finding.title = shown.diagnosis["title"]
    finding.summary = _summary(shown, variants, matrix)
    finding.occurrences = sum(variant.occurrences for variant in variants)
    finding.first_seen = min(variant.first_seen for variant in variants)
    finding.last_seen = max(variant.last_seen for variant in variants)
    worst = finding.summary["symptoms"][0]
    finding.severity = finding.chosen_severity or SEVERITY_OF[worst]
    finding.rank = 10 * SEVERITIES.index(finding.severity) + SYMPTOM_ORDER.index(worst)
    _index(session, finding, variants)


def _obscurity(variant: Variant) -> tuple[int, int]:
    """The best face of a finding has its worst symptom, in the fewest ops."""
    diagnosis = variant.diagnosis
    return SYMPTOM_ORDER.index(diagnosis["symptoms"][0]), len(diagnosis["program"]["ops"])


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


def _summary(shown: Variant, variants: list[Variant], matrix: Matrix) -> dict[str, Any]:
    diagnoses = [variant.diagnosis for variant in variants]
    blames = [diagnosis["blame"] for diagnosis in diagnoses]
    workarounds = (evidence.get("workaround") for evidence in shown.diagnosis["evidence"])
    return {
        "variant_id": shown.id,
        "variant_count": len(variants),
        "symptoms": sorted(_united(each.symptoms for each in variants), key=SYMPTOM_ORDER.index),
        "pipelines": sorted(_united(each.pipelines for each in variants)),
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
        "workaround": next(filter(None, workarounds), None),
    }


def _index(session: Session, finding: Finding, variants: list[Variant]) -> None:
    summary = finding.summary
    tags = {
        "symptom": summary["symptoms"],
        "pipeline": summary["pipelines"],
        "build": summary["builds"],
        "pass": summary["blame"]["passes"],
        "op": summary["ops"],
        "precision": summary["precisions"],
    }
    session.execute(delete(Tag).where(Tag.finding_id == finding.id))
    rows = [
        {"kind": kind, "value": value, "finding_id": finding.id}
        for kind, values in tags.items()
        for value in set(map(printable, values))
    ]
    session.execute(insert(Tag), rows)
    phrases = [value for values in tags.values() for value in values]
    for diagnosis in (variant.diagnosis for variant in variants):
        phrases += [diagnosis["title"], *diagnosis["trigger"]]
        phrases += [evidence["summary"] for evidence in diagnosis["evidence"]]
    finding.search_text = " ".join(dict.fromkeys(" ".join(phrases).casefold().split()))


def _united(lists: Iterable[Iterable[str]]) -> list[str]:
    return list(dict.fromkeys(value for values in lists for value in values))
