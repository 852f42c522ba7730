"""One digest for each job that found something new, or saw something come back."""

import logging
from datetime import timedelta
from typing import TYPE_CHECKING

from sqlalchemy import select
from sqlalchemy.orm import Session

from fuzzsvc.ir.pipelines import REACHES
from fuzzsvc.settings import Settings
from fuzzsvc.store.database import Database, now, require
from fuzzsvc.store.errors import Invalid
from fuzzsvc.store.jobs import reports
from fuzzsvc.store.models import Campaign, Job

if TYPE_CHECKING:
    from apprise import NotifyBase

RETRY = timedelta(minutes=2)
GIVE_UP = timedelta(days=1)
MAX_LINES = 30  # Per heading.

log = logging.getLogger(__name__)


def check_destinations(settings: Settings) -> None:
    for position, url in enumerate(settings.notify_urls, 1):
        if _destination(url) is None:  # Not quoted: such addresses hold secrets.
            raise Invalid("FUZZSVC_NOTIFY_URLS", f"address {position} is none that Apprise knows")


def _destination(url: str) -> "NotifyBase | None":
    from apprise import Apprise, OverflowMode  # Slow to import.
    from apprise.plugins import url_to_dict

    destination = Apprise.instantiate(url)
    if destination is None or destination.overflow_mode != OverflowMode.UPSTREAM:
        return destination
    # Apprise knows each service's limit, but mostly leaves a longer message to be refused.
    fields = url_to_dict(url)  # type: ignore[no-untyped-call]
    return Apprise.instantiate({"overflow": OverflowMode.SPLIT} | fields)


def send_due(database: Database, settings: Settings) -> None:
    with database.read() as session:
        due = session.scalars(select(Job.id).where(Job.digest_due_at <= now(session))).all()
    for job_id in sorted(due):
        with database.write() as session:
            job = require(session, Job, job_id, locked=True)
            if not job.digest_due_at or job.digest_due_at > now(session):
                continue  # Another server has it.
            too_old = now(session) - (job.finished_at or job.created_at) > GIVE_UP
            job.digest_due_at = None if too_old else now(session) + RETRY
        if send(database, settings, job_id):
            with database.write() as session:
                session.get_one(Job, job_id).digest_due_at = None


def send(database: Database, settings: Settings, job_id: int) -> bool:
    """False if a destination is still owed it. Those that got it do not get it again."""
    if not settings.notify_urls:
        return True
    from apprise import Apprise, NotifyFormat

    with database.read() as session:
        job = session.get_one(Job, job_id)
        title, body = digest(session, job, settings)
    if not body:
        return True
    delivered = set(job.digest_sent)
    for position, url in enumerate(settings.notify_urls):
        if position in delivered:
            continue
        if Apprise(_destination(url)).notify(body, title, body_format=NotifyFormat.TEXT):
            delivered.add(position)
            with database.write() as session:
                session.get_one(Job, job_id).digest_sent = sorted(delivered)
        else:
            log.warning("the digest of job %d did not reach destination %d", job_id, position + 1)
    return delivered >= set(range(len(settings.notify_urls)))


def digest(session: Session, job: Job, settings: Settings) -> tuple[str, str]:
    """Its title and its body, which is empty if nothing has the wanted reach."""
    public_url, wanted = settings.public_url, REACHES[: REACHES.index(settings.notify_reach) + 1]
    campaign = session.get(Campaign, job.campaign_id) if job.campaign_id else None
    totals, lines = [], []
    for change in ("regressed", "new", "fixed"):
        findings = [each for each in reports.changed(session, job, change) if each.reach in wanted]
        if findings:
            totals.append(f"{len(findings)} {change}")
            lines += ["", f"{change.capitalize()}:"]
        for finding in findings[:MAX_LINES]:
            link = f" {public_url}/findings/{finding.id}" if public_url else ""
            lines.append(f"#{finding.id} [{finding.reach}] {finding.title}{link}")
        if len(findings) > MAX_LINES:
            lines.append(f"and {len(findings) - MAX_LINES} more")
    source = f"{campaign.name}, job {job.id}" if campaign else f"job {job.id}"
    return f"fuzzsvc: {', '.join(totals)} on {job.build} ({source})", "\n".join(lines[1:])
