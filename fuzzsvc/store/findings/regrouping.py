"""Keeps findings in step with the evidence, except where people have had their say."""

import sys
from collections import defaultdict

from sqlalchemy import select
from sqlalchemy.orm import Session

from fuzzsvc.store.findings import curation, history
from fuzzsvc.store.findings.knowledge import Causes
from fuzzsvc.store.findings.summaries import variants_of
from fuzzsvc.store.models import Finding, HistoryEntry, Job, Variant
from fuzzsvc.triage import group
from fuzzsvc.triage.records.cause import Cause

NEW = sys.maxsize  # In place of the id of the variant that is being stored.


def finding_for(session: Session, job: Job, cause: Cause, causes: Causes) -> Finding | None:
    """Where a new variant belongs, once the findings that it links or parts are regrouped."""
    profiles = group.neighbourhood([NEW], {**causes.profiles, NEW: group.profile(cause)})
    stored = select(Variant, Finding).join(Finding).where(Variant.id.in_(profiles.keys() - {NEW}))
    rows = {variant.id: (variant, finding) for variant, finding in session.execute(stored)}
    decided = select(HistoryEntry.finding_id).where(
        HistoryEntry.finding_id.in_({finding.id for _, finding in rows.values()}),
        HistoryEntry.actor.is_not(None),
    )
    settled = set(session.scalars(decided))
    # An untested trigger is no ground for moving anything.
    settled.update(
        finding.id
        for key, (_, finding) in rows.items()
        if finding.state != "new" or not causes.by_variant[key].tested
    )
    answer, claimed = None, set[int]()
    for members in sorted(group.groups(profiles), key=min):
        own = [rows[key] for key in sorted(members - {NEW})]
        free = [each for each in own if each[1].id in settled or each[1].id not in claimed]
        home = min(
            (finding for _, finding in free),
            key=lambda f: (f.id not in settled, f.id),
            default=None,
        )
        if own:
            home = home or curation.new_finding(session)
            claimed.add(home.id)
            _move(session, job, [each for each in own if each[1].id not in settled], home)
        if NEW in members:
            # If people have split the group, it goes with the variant that it is most like.
            alike = (
                f
                for v, f in own
                if f.id in settled and group.same_blame(causes.by_variant[v.id], cause)
            )
            answer = next(alike, home)
    return answer


def _move(session: Session, job: Job, rows: list[tuple[Variant, Finding]], home: Finding) -> None:
    leaving: dict[Finding, list[Variant]] = defaultdict(list)
    for variant, finding in rows:
        if finding is not home:
            leaving[finding].append(variant)
    for finding, variants in leaving.items():
        names = ", ".join(str(each.id) for each in variants)
        text = f"Regrouped: new evidence puts variant {names} of #{finding.id} in #{home.id}"
        for each in (finding, home):
            history.note(session, each, "regrouped", text, job=job)
        if len(variants) == len(variants_of(session, finding)):
            curation.merge(session, home.id, [finding.id], None)
            continue
        for variant in variants:
            variant.finding_id = home.id
        curation.follow_variants(session, [finding, home], None)
