"""The Paddle builds that the service has heard of, and what jobs have reached on each."""

from collections.abc import Mapping
from functools import cache
from importlib import metadata
from typing import Any

from packaging.version import InvalidVersion, Version
from sqlalchemy import select
from sqlalchemy.orm import Session

from fuzzsvc.search.coverage.report import CoverageReport, coverage_report
from fuzzsvc.search.events import Started
from fuzzsvc.store.database import Lock, lock, now, require
from fuzzsvc.store.errors import Conflict
from fuzzsvc.store.jobs import tallies, workers
from fuzzsvc.store.models import Build, Job
from fuzzsvc.store.views import BuildView, Coverage, CoverageTotals


@cache
def default_name() -> str:
    """The Paddle installed beside us goes by its version, so an upgrade is a new build."""
    return metadata.version("paddlepaddle")


def resolved(name: str | None) -> str:
    """The build that a request means."""
    return name if name and name != "default" else default_name()


def register(session: Session, name: str, version: str) -> Build:
    lock(session, Lock.NAMES)
    build = session.get(Build, name)
    if build is None:
        build = Build(name=name, version=version, added_at=now(session))
        session.add(build)
        session.flush()
    elif build.version != version:
        raise Conflict(f"build {name!r} is Paddle {build.version}; give {version} another name")
    return build


def describe(session: Session, name: str, started: Started) -> None:
    build = require(session, Build, name)
    build.environment = started.environment.model_dump()
    build.passes = build.passes | started.passes
    if build.kernels != started.kernels:  # Every shard says so, and would lock the row for it.
        build.kernels = started.kernels


def in_order(session: Session) -> list[Build]:
    """Oldest first: by version, then by when they were added."""
    builds = session.scalars(select(Build).order_by(Build.added_at, Build.name))
    return sorted(builds, key=lambda build: age(build.version))


def age(version: str) -> tuple[bool, Version]:
    # Paddle built from its development branch calls itself 0.0.0.
    unreleased = Version("0")
    try:
        parsed = Version(version)
    except InvalidVersion:
        parsed = unreleased
    return parsed == unreleased, parsed


def listed(session: Session) -> list[BuildView]:
    alive = workers.alive(session)
    return [
        BuildView.model_validate(
            {
                "name": build.name,
                "version": build.version,
                "environment": build.environment,
                "workers": sum(build.name in worker.builds for worker in alive),
            }
        )
        for build in in_order(session)
    ]


def coverage(session: Session, build: str | None = None) -> CoverageTotals:
    name = build or default_name()
    if name == default_name() and session.get(Build, name) is None:
        return CoverageTotals(build=name, coverage=Coverage(), passes={}, kernels=[])
    row = require(session, Build, name)
    running = session.scalars(select(Job.tally).where(Job.state == "running", Job.build == name))
    reached = tallies.total(row.coverage, *(tally.get("coverage", {}) for tally in running))
    return CoverageTotals(
        build=name, coverage=Coverage(**reached), passes=row.passes, kernels=row.kernels
    )


def counted(session: Session, name: str, hits: Mapping[str, Any]) -> CoverageReport:
    """Hits held against what a build has. A kernel goes by several names, and counts once."""
    build = require(session, Build, name)
    tally = dict(tallies.flat(hits, ("coverage",)))
    return coverage_report(build.passes, build.kernels, tally, targets=())


def absorb_coverage(session: Session, job: Job) -> None:
    """Add an ended job's coverage to its build's."""
    if "coverage" not in job.tally or session.get(Build, job.build) is None:
        return
    build = require(session, Build, job.build, locked=True)
    build.coverage = tallies.total(build.coverage, job.tally["coverage"])
    report = counted(session, build.name, build.coverage)
    pipelines = report.pipelines.values()
    kernels = (item for pipeline in pipelines for item in pipeline.kernels.items)
    job.reached = {
        "ops": report.ops.reached,
        "passes": sum(pipeline.passes.reached for pipeline in pipelines),
        "kernels": len({item.name for item in kernels if item.hits}),
    }
