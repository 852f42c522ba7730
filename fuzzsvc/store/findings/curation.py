"""What people do to findings: triage, comment, merge and split."""

from collections.abc import Iterable
from typing import Any

from sqlalchemy import select
from sqlalchemy.orm import Session

from fuzzsvc.store.database import Lock, lock, now, require
from fuzzsvc.store.edits import rebased
from fuzzsvc.store.errors import Conflict, Invalid
from fuzzsvc.store.findings import history
from fuzzsvc.store.findings.summaries import refresh, variants_of
from fuzzsvc.store.models import Finding, HistoryEntry, Variant
from fuzzsvc.store.requests import FindingChange

# Merged findings take the last of their states in this order. Only replays tell what is fixed.
PROGRESS = ("new", "ignored", "confirmed", "regressed", "reported")


def editable(finding: Finding) -> dict[str, Any]:
    """What people may set, under the names of a FindingChange."""
    return {
        "state": finding.state,
        "severity": finding.chosen_severity,
        "link": finding.link,
        "duplicate_of": finding.duplicate_of,
    }


def change(session: Session, finding_id: int, request: FindingChange, actor: str) -> None:
    lock(session, Lock.FINDINGS)
    finding = require(session, Finding, finding_id)
    edited = request.model_dump(exclude={"seen"}, exclude_unset=True)
    fields = rebased(edited, request.seen, editable(finding))
    state, duplicate_of = fields.pop("state", None), fields.get("duplicate_of")
    _set(session, finding, fields, actor)
    if duplicate_of:
        if state not in (None, "duplicate"):
            raise Invalid("state", "a duplicate has no state of its own; change one or the other")
        if duplicate_of != finding.duplicate_of:
            merge(session, duplicate_of, [finding.id], actor)
    else:
        if finding.duplicate_of and ("duplicate_of" in fields or state not in (None, "duplicate")):
            unmerge(session, finding.id, actor)
        if state and state != finding.state:
            _check_state(session, finding, state)
            _set(session, finding, {"state": state}, actor)
    if finding.state == "reported" and not finding.link:
        raise Invalid("link", "a reported finding needs the link to its report")
    if "severity" in fields:
        refresh(session, finding)
    if request.comment:
        history.note(session, finding, "comment", request.comment, actor)


def _set(session: Session, finding: Finding, fields: dict[str, Any], actor: str | None) -> None:
    """Link, severity and state, each with its line of history if it changes."""
    wanted = editable(finding) | fields
    link, severity, state = wanted["link"], wanted["severity"], wanted["state"]
    if link != finding.link:
        finding.link = link
        history.note(session, finding, "link", link or "Removed the link", actor)
    if severity != finding.chosen_severity:
        finding.chosen_severity, finding.severity = severity, severity or finding.severity
        text = f"Severity {severity or 'follows who is hit'}"
        history.note(session, finding, "severity", text, actor)
    if state != finding.state:
        history.note(session, finding, "state", f"From {finding.state} to {state}", actor)
        finding.state, finding.changed_at = state, now(session)


def _check_state(session: Session, finding: Finding, state: str) -> None:
    if state == "fixed" or (state == "regressed" and not _has_regressed(session, finding)):
        raise Invalid("state", f"only a replay can show that it is {state}; retest it")
    if state == "duplicate":
        raise Invalid("duplicate_of", "name the finding that this one duplicates")


def _has_regressed(session: Session, finding: Finding) -> bool:
    """Replays last said so of it, or of a finding in it, so people may put that state back."""
    family = [finding.id, *(each.id for each in _duplicates(session, finding))]
    kinds = select(HistoryEntry.kind).where(
        HistoryEntry.finding_id.in_(family), HistoryEntry.kind.in_(("fixed", "regressed"))
    )
    return session.scalar(kinds.order_by(HistoryEntry.id.desc()).limit(1)) == "regressed"


def merge(session: Session, into_id: int, other_ids: Iterable[int], actor: str | None) -> None:
    """Move the others' variants into one finding, and leave the others as its duplicates."""
    lock(session, Lock.FINDINGS)
    into = require(session, Finding, into_id)
    if into.duplicate_of:
        raise Conflict(f"finding {into.id} is itself a duplicate of {into.duplicate_of}")
    for other_id in dict.fromkeys(other_ids):
        other = require(session, Finding, other_id)
        if other is into:
            raise Invalid("duplicate_of", "a finding cannot be merged into itself")
        if other.duplicate_of:
            raise Conflict(f"finding {other.id} is already a duplicate of {other.duplicate_of}")
        variants = variants_of(session, other)
        for variant in variants:
            variant.finding_id = into.id
        other.before_merge = {"state": other.state, "variants": [each.id for each in variants]}
        other.state, other.changed_at = "duplicate", now(session)
        _attach(session, other, into, actor)
    refresh(session, into)


def unmerge(session: Session, duplicate_id: int, actor: str) -> None:
    """Give a duplicate back its state, and those of its variants that were not split off since."""
    lock(session, Lock.FINDINGS)
    duplicate = require(session, Finding, duplicate_id)
    if duplicate.before_merge is None:
        raise Conflict(f"finding {duplicate.id} is no duplicate")
    holder = _holder(session, duplicate)
    held = variants_of(session, holder)
    returning = [each for each in held if each.id in duplicate.before_merge["variants"]]
    _detach(session, duplicate, actor)
    duplicate.state, duplicate.changed_at = duplicate.before_merge["state"], now(session)
    duplicate.before_merge = None
    history.note(session, duplicate, "split", f"Taken back out of #{holder.id}", actor)
    history.note(session, holder, "split", f"Gave back #{duplicate.id}", actor)
    if len(returning) == len(held):  # A split left it nothing else, so the two change places.
        merge(session, duplicate.id, [holder.id], actor)
        return
    for variant in returning:
        variant.finding_id = duplicate.id
    follow_variants(session, [holder, duplicate], actor)


def split(session: Session, finding_id: int, variant_ids: Iterable[int], actor: str) -> int:
    """Move some variants into a new finding. Merging that one back undoes it."""
    lock(session, Lock.FINDINGS)
    finding = require(session, Finding, finding_id)
    variants = {variant.id: variant for variant in variants_of(session, finding)}
    leaving = set(variant_ids)
    if strangers := leaving - variants.keys():
        raise Invalid("variants", f"finding {finding.id} has no variant {min(strangers)}")
    if not 0 < len(leaving) < len(variants):
        raise Invalid("variants", "at least one variant must go, and one must stay")
    part = new_finding(session)
    for variant_id in leaving:
        variants[variant_id].finding_id = part.id
    history.note(session, finding, "split", f"Split off #{part.id}", actor)
    history.note(session, part, "split", f"Split from #{finding.id}", actor)
    follow_variants(session, [finding, part], actor)
    return part.id


def new_finding(session: Session) -> Finding:
    finding = Finding(changed_at=now(session), first_seen=now(session), last_seen=now(session))
    session.add(finding)
    session.flush()
    return finding


def follow_variants(session: Session, findings: list[Finding], actor: str | None) -> None:
    """After variants have moved among these, each duplicate goes where the one that it shows is."""
    for finding in findings:
        for duplicate in _duplicates(session, finding):
            holder = _holder(session, duplicate)
            if duplicate not in _duplicates(session, holder):
                _detach(session, duplicate, actor)
                _attach(session, duplicate, holder, actor)
    for finding in findings:
        refresh(session, finding)


def _holder(session: Session, duplicate: Finding) -> Finding:
    shown = require(session, Variant, duplicate.summary["variant_id"])
    return require(session, Finding, shown.finding_id)


def _duplicates(session: Session, finding: Finding) -> list[Finding]:
    """Each is followed by its own."""
    direct = session.scalars(select(Finding).filter_by(duplicate_of=finding.id)).all()
    return [each for one in direct for each in (one, *_duplicates(session, one))]


def _attach(session: Session, duplicate: Finding, into: Finding, actor: str | None) -> None:
    """What was decided of the duplicate now holds for both, unless `into` has got further."""
    assert duplicate.before_merge
    before, state = editable(into), duplicate.before_merge["state"]
    comparable = {state, into.state} <= set(PROGRESS)
    after = {
        "state": max(into.state, state, key=PROGRESS.index) if comparable else into.state,
        "severity": into.chosen_severity or duplicate.chosen_severity,
        "link": into.link or duplicate.link,
    }
    duplicate.duplicate_of = into.id
    history.note(session, duplicate, "merge", f"Merged into #{into.id}", actor)
    report = f", reported at {duplicate.link}" if duplicate.link else ""
    history.note(session, into, "merge", f"Took in #{duplicate.id}{report}", actor)
    given = {name: [before[name], value] for name, value in after.items() if value != before[name]}
    duplicate.before_merge = duplicate.before_merge | {"given": given}
    _set(session, into, after, actor)


def _detach(session: Session, duplicate: Finding, actor: str | None) -> None:
    """Take back what `_attach` gave, where nobody has changed it or relies on it since."""
    assert duplicate.before_merge and duplicate.duplicate_of
    into = require(session, Finding, duplicate.duplicate_of)
    current, given = editable(into), duplicate.before_merge.get("given", {})
    restored = {name: before for name, (before, after) in given.items() if current[name] == after}
    if (current | restored)["state"] in ("reported", "duplicate"):  # Perhaps a reported one.
        restored.pop("link", None)
    _set(session, into, restored, actor)
    duplicate.duplicate_of = None
