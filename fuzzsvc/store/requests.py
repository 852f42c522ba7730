"""What users may ask for, over REST and on the command line alike, with the stated limits."""

import re
from typing import Annotated, Any, Literal, Self

from pydantic import (
    AfterValidator,
    AwareDatetime,
    BaseModel,
    ConfigDict,
    Field,
    StringConstraints,
    model_validator,
)

from fuzzsvc.ir.pipelines import PipelineName, Reach
from fuzzsvc.ir.program import Precision
from fuzzsvc.ir.schema import LowerCase
from fuzzsvc.oracles.values import Symptom
from fuzzsvc.store.jobs import cron

DEFAULT_DURATION = 60.0
DEFAULT_CHECK_DURATION = 300.0
DEFAULT_MODEL_DURATION = 900.0
MAX_DURATION = 24 * 3600
MAX_PROGRAMS = 10**9
MAX_SUBMITTED_PROGRAMS = 1_000
MAX_TARGETS = 1_000
MAX_PAGE = 500
MAX_BULK = 1_000

JobState = Literal["queued", "running", "done", "failed", "cancelled"]
JobKind = Literal["fuzz", "check", "retest"]
# `automatic` jobs replay findings on builds that have not seen them.
JobOrigin = Literal["api", "command", "campaign", "automatic"]
FindingState = Literal["new", "confirmed", "reported", "ignored", "duplicate", "fixed", "regressed"]
OPEN_STATES: tuple[FindingState, ...] = ("new", "confirmed", "reported", "regressed")
Severity = Literal["critical", "high", "medium", "low"]
FindingSort = Literal["rank", "newest", "oldest", "last_seen", "occurrences", "title", "regressed"]

Id = Annotated[int, Field(ge=1, lt=2**31)]
Ids = Annotated[list[Id], Field(min_length=1, max_length=MAX_BULK)]
Name = Annotated[str, StringConstraints(strip_whitespace=True, min_length=1, max_length=200)]
Comment = Annotated[str, StringConstraints(strip_whitespace=True, min_length=1, max_length=20_000)]
# The example is what /docs fills a call in with, so it must name a real build.
BuildName = Annotated[Name, Field(examples=["default"])]


def _web_address(text: str) -> str:
    """Nothing else, since pages make a link of it."""
    if not re.fullmatch(r"https?://\S+", text, re.IGNORECASE | re.ASCII):
        raise ValueError(
            "give a web address that starts with https:// or http:// and has no spaces"
        )
    return text


def _model_name(text: str) -> str:
    """It is also a target's name, and stands in addresses in place of an id."""
    if not re.fullmatch(r"[^\W_][\w.+-]{0,63}", text) or text.isdecimal():
        raise ValueError("use up to 64 letters, digits and . _ + -, and not only digits")
    return text


ModelName = Annotated[Name, AfterValidator(_model_name), Field(examples=["resnet50"])]
Link = Annotated[
    str,
    StringConstraints(strip_whitespace=True, max_length=2_000),
    AfterValidator(_web_address),
    Field(examples=["https://example.org/issues/1"]),
]
Cron = Annotated[Name, AfterValidator(cron.checked_expression), Field(examples=["0 2 * * *"])]
Timezone = Annotated[Name, AfterValidator(cron.checked_timezone), Field(examples=["UTC"])]


class Request(BaseModel):
    # An unknown field is most often a misspelt one.
    model_config = ConfigDict(extra="forbid")


class JobTemplate(Request):
    """What to fuzz. With neither `duration` nor `max_programs`, it runs for 60 seconds."""

    targets: list[Name] = Field(
        default=[],
        max_length=MAX_TARGETS,
        description="Names. All, if no target, op or pass is named.",
    )
    ops: list[Name] = Field(
        default=[],
        max_length=MAX_TARGETS,
        description="Also fuzz these, and reach each or say why not.",
    )
    passes: list[Name] = Field(default=[], max_length=MAX_TARGETS, description="Likewise.")
    duration: float | None = Field(default=None, gt=0, le=MAX_DURATION, description="Seconds.")
    max_programs: int | None = Field(default=None, ge=1, le=MAX_PROGRAMS)
    seed: int | None = Field(
        default=None, ge=0, lt=2**63, examples=[7], description="Drawn at random if left out."
    )
    pipelines: list[Annotated[PipelineName, LowerCase]] = Field(default=[], max_length=10)
    build: BuildName | None = Field(
        default=None, description="Default: the Paddle installed with the service."
    )
    priority: int = Field(default=0, ge=-100, le=100, description="Higher goes first.")
    signed_data: bool = Field(
        default=False, description="Give test files signed data, not their own."
    )
    fail_on: Annotated[Literal["any", "new"], LowerCase] = Field(
        default="any", description="Which findings fail its verdict. `new` includes regressed."
    )


class CommandTemplate(JobTemplate):
    """A command may also name files, any number of them and by paths of any length."""

    targets: list[str] = []


class JobRequest(JobTemplate):
    """Either targets to fuzz, or programs to judge, for 300 seconds at most by default."""

    programs: list[dict[str, Any]] | None = Field(
        default=None, min_length=1, max_length=MAX_SUBMITTED_PROGRAMS
    )

    @model_validator(mode="after")
    def _one_kind(self) -> Self:
        if self.programs and (self.targets or self.max_programs):
            raise ValueError("programs go with neither targets nor max_programs")
        if self.programs and (self.ops or self.passes):
            raise ValueError("programs go with neither ops nor passes")
        return self


class CampaignRequest(Request):
    name: Name
    cron: Cron
    timezone: Timezone = "UTC"
    job: JobTemplate = JobTemplate()
    paused: bool = False


class Change(Request):
    seen: dict[str, Any] = Field(
        default={},
        examples=[{}],
        description="The values that this change was made from. A field that equals its value "
        "here stays as it now is; one that someone else has also changed gives 409.",
    )


class CampaignChange(Change):
    """Fields left out stay as they are. `job` replaces the whole template."""

    name: Name | None = None
    cron: Cron | None = None
    timezone: Timezone | None = None
    job: JobTemplate | None = None
    paused: bool | None = None


class FindingChange(Change):
    """Fields left out stay as they are; null clears `severity` or `link`."""

    state: Annotated[FindingState, LowerCase] | None = Field(
        default=None,
        description="`reported` needs a link. Only replays set `fixed` and `regressed`.",
    )
    severity: Annotated[Severity, LowerCase] | None = None
    link: Link | None = None
    duplicate_of: Id | None = Field(default=None, description="Merges this finding into that one.")
    comment: Comment | None = None


class ModelChange(Request):
    name: ModelName | None = Field(description="Watch it under this name or, if null, no longer.")


class Paging(Request):
    limit: int = Field(default=50, ge=1, le=MAX_PAGE)
    offset: int = Field(default=0, ge=0, lt=2**31)


class FindingQuery(Paging):
    q: str = Field(default="", max_length=200, description="Words that must all occur, or an id.")
    state: list[Literal[FindingState, "open"]] = Field(
        default=[], description="Default: all but duplicate."
    )
    severity: Severity | None = None
    reach: Reach | None = None
    symptom: Symptom | None = None
    pipeline: Name | None = None
    build: Name | None = None
    pass_name: Name | None = Field(default=None, alias="pass")
    op: Name | None = None
    precision: Precision | None = None
    model: Name | None = Field(default=None, description="A watched one that it breaks.")
    job: Id | None = None
    campaign: Id | None = None
    since: AwareDatetime | None = Field(default=None, description="In its state since then.")
    sort: FindingSort = Field(default="rank", description="`rank` puts first what hits most users.")

    model_config = ConfigDict(populate_by_name=True)


class ModelQuery(Paging):
    watched: bool | None = None


class JobQuery(Paging):
    state: list[JobState] = []
    kind: JobKind | None = None
    origin: JobOrigin | None = Field(default=None, description="Default: all but automatic.")
    campaign: Id | None = None
    build: Name | None = None
