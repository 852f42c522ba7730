"""/health and /metrics. Figures come from the database, so they cover every machine."""

import os
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Literal

from fastapi import APIRouter, HTTPException
from fastapi.responses import PlainTextResponse
from prometheus_client import CONTENT_TYPE_LATEST, PROCESS_COLLECTOR, generate_latest
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric
from prometheus_client.registry import Collector
from pydantic import BaseModel
from sqlalchemy.orm import Session

from fuzzsvc.server.routing import Route, TheService
from fuzzsvc.store import disks, overview
from fuzzsvc.store.jobs import workers

router = APIRouter(tags=["Service"], route_class=Route)


class Health(BaseModel):
    status: Literal["ok"]
    workers: int


@router.get("/health")
def get_health(service: TheService) -> Health:
    """200 while the database answers, and its disk and the temporary folder have room.

    Otherwise 503, with the reason. It needs no token.
    """
    # `tempfile.gettempdir` would pass over a full folder, in which workers may already be.
    if problem := disks.folder_problem(Path(os.environ.get("TMPDIR") or "/tmp")):
        raise HTTPException(503, f"the temporary folder cannot be written: {problem}")
    if problem := disks.database_problem(service.database):
        raise HTTPException(503, f"the database's disk cannot be written: {problem}")
    with service.database.read() as session:
        return Health(status="ok", workers=len(workers.alive(session)))


@router.get("/metrics", response_class=PlainTextResponse)
def get_metrics(service: TheService) -> PlainTextResponse:
    """In Prometheus's text format."""
    with service.database.read() as session:
        text = generate_latest(Figures(session))
    return PlainTextResponse(text, media_type=CONTENT_TYPE_LATEST)


class Figures(Collector):
    def __init__(self, session: Session) -> None:
        self.session = session

    def collect(self) -> Iterator[Metric]:
        session = self.session
        alive = workers.alive(session)
        busy = sum(worker.job_id is not None for worker in alive)
        by_state = {
            "findings": overview.findings_by_state(session),
            "jobs": overview.jobs_by_state(session),
            "workers": {"busy": busy, "idle": len(alive) - busy},
        }
        for name, counts in by_state.items():
            gauge = GaugeMetricFamily(f"fuzzsvc_{name}", f"{name} by state", labels=["state"])
            yield _filled(gauge, counts)
        programs = CounterMetricFamily("fuzzsvc_programs", "programs of all jobs", labels=["count"])
        # A counter may never fall, and triage takes back the failures that it refutes.
        totals = overview.program_counts(session)
        untriaged = totals.pop("untriaged", 0)
        yield _filled(programs, totals | {"failed": totals.get("failed", 0) - untriaged})
        yield GaugeMetricFamily("fuzzsvc_untriaged", "failing programs not triaged", untriaged)
        yield CounterMetricFamily(
            "fuzzsvc_occurrences", "failures put down to a finding", overview.occurrences(session)
        )
        yield from PROCESS_COLLECTOR.collect()


def _filled(family: GaugeMetricFamily | CounterMetricFamily, values: Mapping[str, int]) -> Metric:
    for label, value in values.items():
        family.add_metric([label], value)
    return family
