"""What users are shown, over REST and on the command line alike."""

import json
from datetime import datetime
from typing import Any, Generic, Literal, TypeVar

from pydantic import BaseModel, ConfigDict

from fuzzsvc.ir.pipelines import Reach
from fuzzsvc.models.report import ModelReport, ModelSummary, Result
from fuzzsvc.oracles.values import Symptom
from fuzzsvc.store.requests import (
    CommandTemplate,
    FindingState,
    JobKind,
    JobOrigin,
    JobState,
    JobTemplate,
    Severity,
)
from fuzzsvc.triage.records.cause import Site
from fuzzsvc.triage.records.diagnosis import Blame, Diagnosis, Environment, ProgramJson

Item = TypeVar("Item")
HistoryKind = Literal[
    "found",
    "variant",
    "state",
    "severity",
    "link",
    "comment",
    "regrouped",
    "merge",
    "split",
    "fixed",
    "regressed",
]


class View(BaseModel):
    model_config = ConfigDict(from_attributes=True)


def json_text(content: Any, indent: int | None = None) -> str:
    """Views, or lists of them, as JSON. Pydantic's own writer refuses lone surrogates."""

    def plain(value: BaseModel | datetime) -> Any:
        return value.isoformat() if isinstance(value, datetime) else value.model_dump()

    return json.dumps(content, default=plain, indent=indent)


class Page(View, Generic[Item]):
    items: list[Item]
    total: int
    limit: int
    offset: int


class FindingSummary(View):
    id: int
    title: str
    state: FindingState
    severity: Severity
    reach: Reach  # The widest of its variants'.
    models: list[str]  # The watched models that it breaks.
    ordinariness: float  # The share of real architectures that are expected to meet it.
    symptoms: list[Symptom]
    pipelines: list[str]
    site: Site
    blame: Blame
    ops: list[str]  # Every op that it is known to involve.
    precisions: list[str]
    builds: list[str]  # Where it fails, oldest first.
    first_bad: str | None
    last_good: str | None  # The newest build before `first_bad` on which it passes.
    fixed_in: str | None
    workarounds: dict[
        str, str | None
    ]  # By pipeline, each verified on all variants that fail there.
    workaround: str | None  # One of those.
    link: str | None
    duplicate_of: int | None
    variant_count: int
    occurrences: int
    first_seen: datetime
    last_seen: datetime
    changed_at: datetime


class MatrixCell(View):
    result: Literal["fails", "passes", "hidden", "unavailable"]
    symptom: Symptom | None
    detail: str
    attempts: int
    failures: int
    cpu: str | None
    checked_at: datetime


class MatrixRow(View):
    build: str
    version: str
    cells: dict[str, MatrixCell]  # By pipeline. Empty until it is replayed there.


class VariantView(View):
    id: int
    title: str
    reach: Reach
    symptoms: list[Symptom]
    pipelines: list[str]
    trigger: list[str]
    build: str
    occurrences: int
    first_seen: datetime
    last_seen: datetime


class OccurrenceView(View):
    id: int
    variant_id: int
    job_id: int
    seen_at: datetime
    build: str
    target: str
    pipeline: str
    symptom: Symptom
    op_types: list[str]


class HistoryView(View):
    at: datetime
    actor: str | None
    kind: HistoryKind
    text: str
    job_id: int | None


class FindingDetail(FindingSummary):
    program: ProgramJson
    script: str
    chosen_severity: Severity | None  # None: `severity` is automatic.
    variant_id: int  # The variant that `program`, `script` and `diagnosis` are of.
    diagnosis: Diagnosis
    variants: list[VariantView]
    matrix: list[MatrixRow]  # Oldest build first.
    samples: list[OccurrenceView]
    history: list[HistoryView]  # Oldest first, comments included.
    duplicates: list[int]  # Findings merged into this one.


class UnconfirmedView(View):
    id: int
    job_id: int
    seen_at: datetime
    occurrences: int
    build: str
    target: str
    pipeline: str
    symptom: Symptom
    op_types: list[str]
    output: str


class Counts(View):
    model_config = ConfigDict(extra="allow")

    generated: int = 0
    pruned: int = 0
    checked: int = 0
    inconclusive: int = 0
    failed: int = 0
    invalid: int = 0
    steered: int = 0
    weak: int = 0
    unsupported: int = 0
    exhausted: int = 0
    ignored: int = 0
    unconfirmed: int = 0
    untriaged: int = 0


class Coverage(View):
    model_config = ConfigDict(extra="allow")

    ops: dict[str, int] = {}
    passes: dict[str, dict[str, int]] = {}  # By pipeline.
    kernels: dict[str, dict[str, int]] = {}


class ReportedFinding(FindingSummary):
    program: ProgramJson
    script: str
    new: bool  # This job made it.
    regressed: bool  # This job saw it come back.
    targets: dict[str, int]  # This job's occurrences, by target or file.


class NoticeView(View):
    level: Literal["warning", "error"]
    target: str
    text: str


class Doubt(View):
    """A reason why a job cannot pass, whatever its findings."""

    kind: Literal["unfinished", "error", "nothing-judged", "unjudged", "untriaged", "unreached"]
    text: str


class JobVerdict(View):
    result: Literal["passed", "failed", "undecided"]  # Exit status 0, 1 and 2.
    headline: str
    findings: list[int] = []  # Those that fail it: not ignored, and counted by `fail_on`.
    doubts: list[Doubt] = []


class ProgramVerdict(View):
    name: str
    same_as: str | None  # An identical program, which was judged for both.
    result: Literal["passed", "failed", "undecided"] | None  # None: its turn is still to come.
    findings: list[int]  # All that it hit, also those that do not fail it.
    remarks: list[str]


class Report(View):
    model_config = ConfigDict(extra="allow")

    job_id: int
    seed: int
    verdict: JobVerdict | None = None  # None for a retest.
    counts: Counts = Counts()
    seconds: float = 0.0
    coverage: Coverage = Coverage()
    findings: list[ReportedFinding] = []
    # Both as this job saw them or, in a campaign, since the run before.
    regressed: list[FindingSummary] = []
    fixed: list[FindingSummary] = []
    programs: list[ProgramVerdict] = []  # Of a check. A model counts as one.
    models: list[ModelReport] = []
    pruned_by: dict[str, int] = {}
    targets: dict[str, dict[str, int]] = {}
    # By target or file: why a pipeline gave no verdict, and how the failures that wait have failed.
    unjudged: dict[str, dict[str, int]] = {}
    untriaged: dict[str, dict[str, int]] = {}
    ignored: dict[str, dict[str, int]] = {}
    skipped: dict[str, dict[str, int]] = {}
    missed_fusions: dict[str, dict[str, int]] = {}
    time: dict[str, float] = {}
    notices: list[NoticeView] = []


class JobSummary(View):
    id: int
    kind: JobKind
    origin: JobOrigin
    state: JobState
    verdict: JobVerdict | None  # None for a retest.
    error: str | None  # Why it failed.
    waiting: str | None  # Why no worker takes it.
    campaign_id: int | None
    build: str
    request: CommandTemplate  # With its defaults filled in.
    items: int  # Programs to judge or variants to replay.
    models: list[str]  # Those of its items that are models.
    model_id: int | None  # If that is one model, and it is stored.
    progress: float  # From 0 to 1.
    activity: str | None  # What the check of a model is doing now.
    workers: int  # At work on it now.
    counts: Counts
    seconds: float
    finding_count: int
    new_count: int
    regressed_count: int
    fixed_count: int
    reached: dict[str, int] | None  # The build's ops, passes and kernels so far, when it ended.
    created_at: datetime
    started_at: datetime | None
    finished_at: datetime | None


class JobDetail(JobSummary):
    report: Report


class CampaignView(View):
    id: int
    name: str
    cron: str
    timezone: str
    schedule: str  # In words.
    paused: bool
    job: JobTemplate
    runs: int
    next_runs: list[datetime]
    blocked: str | None  # Why its runs cannot go ahead, though it is not paused.
    last_run: JobSummary | None
    created_at: datetime


class ModelCell(View):
    """A model's last check on one build."""

    build: str
    job_id: int
    result: Result | None  # None: its first check there has yet to tell.
    findings: list[int]
    checked_at: datetime | None
    open_job_id: int | None  # A check that has not ended: this one, or a later one.


class ModelView(View):
    id: int
    name: str | None  # None: it is not watched.
    file_name: str
    digest: str
    size: int  # In bytes, with its inputs.
    summary: ModelSummary
    piece_count: int  # That it has to mutate, as a target.
    added_at: datetime
    checks: list[ModelCell]  # Oldest build first.


class AddedModel(ModelView):
    job: JobSummary  # Its check.


class WorkerView(View):
    id: str
    host: str
    pid: int
    builds: list[str]
    job_id: int | None
    started_at: datetime
    seen_at: datetime


class BuildView(View):
    name: str
    version: str
    environment: Environment | None  # Known once a job has run on it.
    workers: int


class CoverageTotals(View):
    """What all jobs on one build have reached, and what the build has."""

    build: str
    coverage: Coverage
    passes: dict[str, list[str]]
    kernels: list[str]


class TokenView(View):
    name: str
    read_only: bool
    created_at: datetime
