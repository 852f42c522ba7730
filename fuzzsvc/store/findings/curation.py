"""What people do to findings: triage, comment, merge and split."""

from collections.abc import Iterable

from sqlalchemy.orm import Session

from fuzzsvc.store.database import now, require
from fuzzsvc.store.errors import Conflict, Invalid
from fuzzsvc.store.findings import history
from fuzzsvc.store.findings.summaries import refresh, variants_of
from fuzzsvc.store.models import Finding
from fuzzsvc.store.requests import FindingChange


def change(session: Session, finding_id: int, request: FindingChange, actor: str) -> None:
    finding = require(session, Finding, finding_id)
    given = request.model_fields_set
    if "link" in given and request.link != finding.link:
        finding.link = request.link
        history.note(session, finding, "link", request.link or "Removed the link", actor)
    if "severity" in given and request.severity != finding.chosen_severity:
        finding.chosen_severity = request.severity
        finding.severity = request.severity or finding.severity
        text = f"Severity {request.severity or 'follows the symptoms'}"
        history.note(session, finding, "severity", text, actor)
        refresh(session, finding)
    if request.duplicate_of:
        if request.state not in (None, "duplicate"):
            raise Invalid("state", "a finding with duplicate_of is in the state duplicate")
        if request.duplicate_of != finding.duplicate_of:
            merge(session, request.duplicate_of, [finding.id], actor)
    else:
        if "duplicate_of" in given and finding.duplicate_of:
            unmerge(session, finding.id, actor)
        if request.state and request.state != finding.state:
            _set_state(session, finding, request.state, actor)
    if finding.state == "reported" and not finding.link:
        raise Invalid("link", "a reported finding needs the link to its report")
    if request.comment:
        history.note(session, finding, "comment", request.comment, actor)


def _set_state(session: Session, finding: Finding, state: str, actor: str) -> None:
    if state in ("fixed", "regressed"):
        raise Invalid("state", f"only a replay can show that it is {state}; retest it")
    if state == "duplicate":
        raise Invalid("duplicate_of", "name the finding that this one duplicates")
    if finding.duplicate_of:
        unmerge(session, finding.id, actor)
    history.note(session, finding, "state", f"From {finding.state} to {state}", actor)
    finding.state, finding.changed_at = state, now(session)


def merge(session: Session, into_id: int, other_ids: Iterable[int], actor: str) -> None:
    """Move the others' variants into one finding, and leave the others as its duplicates."""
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
        other.state, other.duplicate_of, other.changed_at = "duplicate", into.id, now(session)
        history.note(session, other, "merge", f"Merged into #{into.id}", actor)
        history.note(session, into, "merge", f"Took in #{other.id}", actor)
    refresh(session, into)


def unmerge(session: Session, duplicate_id: int, actor: str) -> None:
    """Give a duplicate back its state, and those of its variants that were not split off since."""
    duplicate = holder = require(session, Finding, duplicate_id)
    if duplicate.before_merge is None:
        raise Conflict(f"finding {duplicate.id} is no duplicate")
    while holder.duplicate_of:
        holder = require(session, Finding, holder.duplicate_of)
    held = variants_of(session, holder)
    returning = [each for each in held if each.id in duplicate.before_merge["variants"]]
    if not 0 < len(returning) < len(held):
        raise Conflict(f"finding {holder.id} was split since; merge or split its variants instead")
    for variant in returning:
        variant.finding_id = duplicate.id
    duplicate.state, duplicate.changed_at = duplicate.before_merge["state"], now(session)
    duplicate.duplicate_of = duplicate.before_merge = None
    history.note(session, duplicate, "split", f"Taken back out of #{holder.id}", actor)
    history.note(session, holder, "split", f"Gave back #{duplicate.id}", actor)
    refresh(session, duplicate)
    refresh(session, holder)


def split(session: Session, finding_id: int, variant_ids: Iterable[int], actor: str) -> int:
    """Move some variants into a new finding. Merging that one back undoes it."""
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
    refresh(session, finding)
    refresh(session, part)
    return part.id


def new_finding(session: Session) -> Finding:
    finding = Finding(changed_at=now(session), first_seen=now(session), last_seen=now(session))
    session.add(finding)
    session.flush()
    return finding
