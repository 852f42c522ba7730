"""What REST and the command line ask of the job engine."""

import itertools
import json
import logging
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

from sqlalchemy import select
from sqlalchemy.orm import Session

from fuzzsvc.ir.errors import InvalidProgram
from fuzzsvc.jobs import queue
from fuzzsvc.jobs.coverage import coverage_of
from fuzzsvc.ops.validity import admit
from fuzzsvc.search.coverage.report import CoverageReport
from fuzzsvc.search.targets import Catalog, TargetError, load_targets
from fuzzsvc.settings import Settings
from fuzzsvc.store.columns import printable
from fuzzsvc.store.database import open_database, require
from fuzzsvc.store.errors import Conflict, Invalid
from fuzzsvc.store.jobs import campaigns, jobs, retests, workers
from fuzzsvc.store.models import Job, JobItem, ModelCheck
from fuzzsvc.store.requests import (
    CampaignChange,
    CampaignRequest,
    CommandTemplate,
    JobRequest,
    JobTemplate,
)
from fuzzsvc.store.saved_models import checks, library
from fuzzsvc.store.views import CampaignView, JobDetail, JobSummary

CATALOG_SECONDS = 10  # The operator's new target files show after this long.
LONGEST_FILE_NAME = 255

log = logging.getLogger(__name__)


class Service:
    def __init__(self, settings: Settings) -> None:
        self.settings = settings
        self.database = open_database(settings.database_url)
        queue.migrate(self.database)
        self.queue = queue.Queue(self.database)
        self._catalog: tuple[float, Catalog] | None = None

    def close(self) -> None:
        self.queue.close()
        self.database.close()

    @property
    def catalog(self) -> Catalog:
        if self._catalog is None or time.monotonic() > self._catalog[0]:
            fresh = load_targets(self.settings.target_folders)
            self._catalog = time.monotonic() + CATALOG_SECONDS, fresh
        return self._catalog[1]

    def target_names(self) -> list[str]:
        with self.database.read() as session:
            models = library.target_names(session)
        return sorted(self.file_target_names().union(models))

    def file_target_names(self) -> set[str]:
        """Ours, and those that only workers have: they share no folder with the server."""
        with self.database.read() as session:
            return workers.target_names(session) | self.catalog.targets.keys()

    def coverage(self, build: str | None = None) -> CoverageReport:
        return coverage_of(self.database, self.catalog, build)

    def submit(self, request: JobRequest, file_names: Sequence[str] = ()) -> JobDetail:
        """Programs that came without a file go by their place in the request."""
        self._check_names(request)
        if request.programs is None:
            return self._start(lambda session: jobs.create(session, request, "api"))
        items = _admitted(request.programs, file_names)
        return self._start(lambda session: jobs.create(session, request, "api", "check", items))

    def run_again(self, job_id: int) -> JobDetail:
        """A search gets a new seed."""
        with self.database.read() as session:
            job = require(session, Job, job_id)
            rows = select(JobItem).filter_by(job_id=job.id).order_by(JobItem.position)
            items = [
                {name: getattr(item, name) for name in ("program", "given_names", "variant_id")}
                for item in session.scalars(rows)
            ]
            check = session.scalar(select(ModelCheck).filter_by(job_id=job.id))
        if job.kind != "fuzz" and not items:
            raise Conflict("its programs were files given to a command; submit them instead")
        template = CommandTemplate.model_validate(job.request | {"seed": None})
        if check:
            return self._start(lambda session: checks.repeat(session, check, template))
        self._check_names(template)
        kind: Any = job.kind
        return self._start(lambda session: jobs.create(session, template, "api", kind, items))

    def cancel(self, job_id: int) -> JobDetail:
        with self.database.write() as session:
            jobs.cancel(session, job_id)
        log.info("job %d is cancelled", job_id)
        with self.database.read() as session:
            return jobs.detail(session, job_id)

    def retest(self, finding_ids: Sequence[int], build: str | None = None) -> list[JobSummary]:
        """One job for the build, or for each that a worker has."""
        with self.database.write() as session:
            variants = retests.variants_to_replay(session, finding_ids)
            names = retests.builds_meant(session, build)
            made = [retests.ask_for(session, variants, name) for name in names]
            return jobs.summaries(session, made)

    def create_campaign(self, request: CampaignRequest) -> CampaignView:
        self._check_names(request.job, "job.")
        with self.database.write() as session:
            return campaigns.view(session, campaigns.create(session, request))

    def change_campaign(self, campaign_id: int, request: CampaignChange) -> CampaignView:
        if request.job:
            self._check_names(request.job, "job.")
        with self.database.write() as session:
            campaigns.change(session, campaign_id, request)
            return campaigns.view(session, campaign_id)

    def run_campaign(self, campaign_id: int) -> JobDetail:
        return self._start(lambda session: campaigns.start_run(session, campaign_id))

    def _start(self, create: Callable[[Session], Job]) -> JobDetail:
        """One transaction: a job is either accepted and will run, or leaves no trace."""
        with self.database.write() as session:
            job = create(session)
            self.queue.feed(session, job)
            detail = jobs.detail(session, job.id)
        log.info("job %d is accepted: %s on %s", job.id, job.kind, job.build)
        return detail

    def _check_names(self, template: JobTemplate, prefix: str = "") -> None:
        """Only names get through, never paths."""
        known = set(self.target_names()) if template.targets else set()
        if unknown := [name for name in template.targets if name not in known]:
            with _blaming(f"{prefix}targets"):
                self.catalog.check_names(unknown)
        with _blaming(f"{prefix}ops"):
            for name in template.ops:
                self.catalog.aimed_at_op(name)
        with _blaming(f"{prefix}passes"):
            for name in template.passes:
                self.catalog.aimed_at_pass(name)


@contextmanager
def _blaming(field: str) -> Iterator[None]:
    try:
        yield
    except TargetError as error:
        raise Invalid(field, str(error)) from None


def _admitted(programs: list[dict[str, Any]], file_names: Sequence[str]) -> list[dict[str, Any]]:
    for position, program in enumerate(programs):
        try:
            admit(program)
        except InvalidProgram as error:
            raise Invalid(f"programs.{position}", str(error)) from None
    items: dict[str, dict[str, Any]] = {}
    names = _told_apart(file_names or [""] * len(programs))
    for name, program in zip(names, programs, strict=True):
        key = json.dumps(program, sort_keys=True)
        items.setdefault(key, {"program": program, "given_names": []})["given_names"].append(name)
    return list(items.values())


def _told_apart(file_names: Sequence[str]) -> list[str]:
    """Files from different folders may share a name."""
    names: dict[str, None] = {}
    for position, file_name in enumerate(file_names):
        name = printable(file_name)[:LONGEST_FILE_NAME] or f"programs[{position}]"
        numbered = (f"{name} ({n})" if n > 1 else name for n in itertools.count(1))
        names[next(each for each in numbered if each not in names)] = None
    return list(names)
