"""Takes work back from dead processes, which DBOS does not notice."""

import logging
from contextlib import suppress
from datetime import timedelta

from sqlalchemy import ColumnElement, select
from sqlalchemy.orm import Session

from fuzzsvc.store.database import now
from fuzzsvc.store.jobs import jobs, shards
from fuzzsvc.store.models import Job, Shard, Worker

log = logging.getLogger(__name__)


def remove_worker(session: Session, which: ColumnElement[bool], reason: str) -> bool:
    """Forget one such worker, if there is any, and put back what it was doing."""
    worker = session.scalar(select(Worker).where(which).limit(1).with_for_update(skip_locked=True))
    if worker is None:
        return False
    reason = f"the worker on {worker.host} (process {worker.pid}) {reason}"
    log.info("%s", reason)
    for shard_id in session.scalars(select(Shard.id).filter_by(worker_id=worker.id)).all():
        with suppress(shards.Fenced):
            shards.lose(session, shards.held(session, shard_id), reason)
    session.delete(worker)
    return True


def remove_silent_worker(session: Session, timeout: float) -> bool:
    return remove_worker(
        session, Worker.seen_at < now(session) - timedelta(seconds=timeout), "went silent"
    )


def end_abandoned_commands(session: Session, timeout: float) -> None:
    """A job of `run` or `check` cannot move to another worker; without its process, it is over."""
    cutoff = now(session) - timedelta(seconds=timeout)
    running = select(Job).filter_by(state="running", origin="command")
    abandoned = running.where(Job.active_at < cutoff).with_for_update(skip_locked=True)
    for job in session.scalars(abandoned).all():
        jobs.finish(session, job, "failed", "the command that ran it went silent")
