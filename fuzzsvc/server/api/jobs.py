"""/api/jobs"""

from io import BytesIO
from pathlib import PurePosixPath
from typing import Annotated, Any, Literal

from fastapi import APIRouter, Body, Form, Query, UploadFile
from fastapi.openapi.models import Example
from pydantic import BeforeValidator, Field

from fuzzsvc.ir.pipelines import PipelineName
from fuzzsvc.models.reading import File, is_model_file
from fuzzsvc.server.routing import Route, RowId, TheService, parsed
from fuzzsvc.store import models
from fuzzsvc.store.database import require
from fuzzsvc.store.errors import Invalid
from fuzzsvc.store.jobs import jobs
from fuzzsvc.store.requests import (
    DEFAULT_CHECK_DURATION,
    MAX_DURATION,
    MAX_SUBMITTED_PROGRAMS,
    BuildName,
    JobQuery,
    JobRequest,
    Request,
)
from fuzzsvc.store.views import Coverage, JobDetail, JobSummary, Page, Report, ReportedFinding

router = APIRouter(prefix="/api/jobs", tags=["Jobs"], route_class=Route)

SMALL_PROGRAM = {
    "ops": [{"type": "matmul_v2", "inputs": {"X": ["x"], "Y": ["w"]}, "outputs": {"Out": ["out"]}}],
    "inputs": {"x": {"shape": [3, 2]}},
    "weights": {"w": {"shape": [2, 4]}},
    "outputs": ["out"],
}
EXAMPLES = {
    "Fuzz": Example(value={"targets": ["matmul"], "duration": 60}),
    "Judge programs": Example(value={"programs": [SMALL_PROGRAM]}),
}


class Job(JobDetail):
    """`counts`, `seconds`, `coverage` and `findings` stand both here and in `report`."""

    coverage: Coverage
    findings: list[ReportedFinding]

    @classmethod
    def of(cls, job: JobDetail) -> "Job":
        return cls(**dict(job), coverage=job.report.coverage, findings=job.report.findings)


def _split_at_commas(values: list[Any]) -> list[str]:
    """/docs sends a list as one value, which is blank if nothing is chosen."""
    return [part for value in values for part in str(value).split(",") if part]


class CheckForm(Request):
    build: BuildName | None = None
    duration: float = Field(DEFAULT_CHECK_DURATION, gt=0, le=MAX_DURATION, description="Seconds.")
    fail_on: Literal["any", "new"] = "any"
    pipelines: Annotated[list[PipelineName], BeforeValidator(_split_at_commas)] = Field(
        [], max_length=10
    )


class ProgramFiles(CheckForm):
    programs: list[UploadFile] = Field(min_length=1, max_length=MAX_SUBMITTED_PROGRAMS)


@router.post("", status_code=201)
def submit_job(
    request: Annotated[JobRequest, Body(openapi_examples=EXAMPLES)], service: TheService
) -> Job:
    """Fuzz the named targets, or judge the given programs."""
    return Job.of(service.submit(request))


@router.post("/files", status_code=201)
def submit_program_files(
    form: Annotated[ProgramFiles, Form(media_type="multipart/form-data")], service: TheService
) -> Job:
    """Judge programs that are uploaded as JSON files, one program each."""
    programs = [_program(upload, position) for position, upload in enumerate(form.programs)]
    # Not validated again: whether each is a program is for `submit` to say.
    request = JobRequest(**form.model_dump(exclude={"programs"}))
    names = [upload.filename or "" for upload in form.programs]
    return Job.of(service.submit(request.model_copy(update={"programs": programs}), names))


def _program(upload: UploadFile, position: int) -> Any:
    content = upload.file.read()
    if is_model_file(
        File(PurePosixPath(upload.filename or ""), len(content), lambda: BytesIO(content))
    ):
        advice = "this is a saved model: upload it on the Models page, or to /api/models"
        raise Invalid(f"programs.{position}", advice)
    return parsed(content, "programs", position)


@router.get("")
def list_jobs(query: Annotated[JobQuery, Query()], service: TheService) -> Page[JobSummary]:
    """Newest first."""
    with service.database.read() as session:
        return jobs.search(session, query)


@router.get("/{id}")
def get_job(id: RowId, service: TheService) -> Job:
    """Its state and the report so far."""
    with service.database.read() as session:
        return Job.of(jobs.detail(session, id))


@router.get("/{id}/summary")
def get_job_summary(id: RowId, service: TheService) -> JobSummary:
    """Its state and counts without the report: the cheap call to poll."""
    with service.database.read() as session:
        return jobs.summaries(session, [require(session, models.Job, id)])[0]


@router.get("/{id}/report")
def get_job_report(id: RowId, service: TheService) -> Report:
    """The report alone, as `fuzzsvc run --json` prints it."""
    return get_job(id, service).report


@router.post("/{id}/cancel")
def cancel_job(id: RowId, service: TheService) -> Job:
    """Stop it, and keep what it found."""
    return Job.of(service.cancel(id))


@router.post("/{id}/again", status_code=201)
def run_job_again(id: RowId, service: TheService) -> Job:
    """A new job with the same request. A search gets a new seed."""
    return Job.of(service.run_again(id))
