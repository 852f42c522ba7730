"""Counting and replaying change single findings, so they wait only for those."""

from collections.abc import Iterable

from sqlalchemy import select
from sqlalchemy.orm import Session

from fuzzsvc.store.database import Lock, lock
from fuzzsvc.store.models import Finding, Variant


def lock_findings_of(session: Session, variant_ids: Iterable[int]) -> None:
    """A finding's lock stands for its variants, samples and verdicts too."""
    lock(session, Lock.FINDINGS, shared=True)  # No variant moves meanwhile.
    holders = select(Variant.finding_id).where(Variant.id.in_(variant_ids))
    in_order = select(Finding.id).where(Finding.id.in_(holders)).order_by(Finding.id)
    session.execute(in_order.with_for_update(key_share=True))
