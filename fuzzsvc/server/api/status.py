"""What the service has, and what it has reached."""

from fastapi import APIRouter
from pydantic import BaseModel, Field

from fuzzsvc.search.coverage.report import CoverageReport
from fuzzsvc.search.generate.model_target import DESCRIPTION
from fuzzsvc.server.routing import Route, TheService
from fuzzsvc.store import builds, overview
from fuzzsvc.store.findings import findings
from fuzzsvc.store.jobs import workers
from fuzzsvc.store.requests import Name
from fuzzsvc.store.saved_models import library
from fuzzsvc.store.views import BuildView, WorkerView

router = APIRouter(prefix="/api", tags=["Service"], route_class=Route)


class TargetView(BaseModel):
    name: str
    description: str = "Only on other workers."
    ops: list[str] = []
    passes: list[str] = []


class Targets(BaseModel):
    items: list[TargetView]
    errors: dict[str, str] = Field(description="Target files that did not load, and why")


class BuildCoverage(CoverageReport):
    build: str
    findings_by_pass: dict[str, dict[str, int]] = Field(description="By pipeline")
    findings_by_kernel: dict[str, dict[str, int]] = Field(description="By pipeline")
    findings_by_op: dict[str, int]


@router.get("/overview")
def get_overview(service: TheService) -> overview.Overview:
    with service.database.read() as session:
        return overview.overview(session)


@router.get("/coverage")
def get_coverage(service: TheService, build: Name | None = None) -> BuildCoverage:
    """Passes, kernels and ops that all jobs on a build have reached, against those it has."""
    report = service.coverage(build)
    with service.database.read() as session:
        return BuildCoverage(
            **dict(report),
            build=build or builds.default_name(),
            findings_by_pass=overview.findings_by_pipeline(session, "pass"),
            findings_by_kernel=overview.findings_by_pipeline(session, "op"),
            findings_by_op=findings.counts_by(session, "op"),
        )


@router.get("/targets")
def list_targets(service: TheService) -> Targets:
    with service.database.read() as session:
        models = library.target_names(session)
    here = {name: TargetView(name=name, description=DESCRIPTION) for name in models}
    here |= {
        name: TargetView.model_validate(target, from_attributes=True)
        for name, target in service.catalog.targets.items()
    }
    items = [here.get(name) or TargetView(name=name) for name in service.target_names()]
    return Targets(items=items, errors=service.catalog.errors)


@router.get("/builds")
def list_builds(service: TheService) -> list[BuildView]:
    """Oldest first."""
    with service.database.read() as session:
        return builds.listed(session)


@router.get("/workers")
def list_workers(service: TheService) -> list[WorkerView]:
    """Those that are alive."""
    with service.database.read() as session:
        return workers.alive(session)
