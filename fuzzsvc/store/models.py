"""The tables. A change here needs a revision in migrations/versions/."""

from datetime import datetime
from typing import Any

from sqlalchemy import BigInteger, ForeignKey, MetaData
from sqlalchemy.orm import DeclarativeBase, Mapped, mapped_column, relationship

from fuzzsvc.store.columns import AnyText, Json, Moment

# An id is never given out twice, even after its row is deleted.
LASTING_IDS = {"sqlite_autoincrement": True}


class Base(DeclarativeBase):
    # SQLite can alter only constraints that have names.
    metadata = MetaData(
        naming_convention={
            "ix": "ix_%(table_name)s_%(column_0_N_name)s",
            "uq": "uq_%(table_name)s_%(column_0_N_name)s",
            "fk": "fk_%(table_name)s_%(column_0_N_name)s",
            "pk": "pk_%(table_name)s",
        }
    )
    type_annotation_map = {  # noqa: RUF012
        str: AnyText,
        datetime: Moment,
        dict[str, Any]: Json,
        list[Any]: Json,
    }


class Finding(Base):
    """One cause, as people see it. `summaries.refresh` derives its last columns."""

    __tablename__ = "findings"

    id: Mapped[int] = mapped_column(primary_key=True)
    state: Mapped[str] = mapped_column(default="new", index=True)
    chosen_severity: Mapped[str | None]
    link: Mapped[str | None]
    duplicate_of: Mapped[int | None] = mapped_column(ForeignKey("findings.id"), index=True)
    before_merge: Mapped[dict[str, Any] | None]  # Its state and variants, to undo a merge.
    fixed_in: Mapped[str | None]
    changed_at: Mapped[datetime]  # When it entered its state.
    first_seen: Mapped[datetime] = mapped_column(index=True)
    last_seen: Mapped[datetime] = mapped_column(index=True)
    occurrences: Mapped[int] = mapped_column(BigInteger, default=0)

    title: Mapped[str] = mapped_column(default="")
    severity: Mapped[str] = mapped_column(default="low")
    rank: Mapped[int] = mapped_column(default=0, index=True)  # Lowest first.
    search_text: Mapped[str] = mapped_column(default="")
    summary: Mapped[dict[str, Any]] = mapped_column(default=dict)


class Tag(Base):
    """A value that findings are filtered by, of one of `findings.TAG_KINDS`."""

    __tablename__ = "tags"

    kind: Mapped[str] = mapped_column(primary_key=True)
    value: Mapped[str] = mapped_column(primary_key=True)
    finding_id: Mapped[int] = mapped_column(ForeignKey("findings.id"), primary_key=True, index=True)


class Variant(Base):
    """One diagnosis. Failures are matched to variants, so moving one to another finding lasts."""

    __tablename__ = "variants"

    id: Mapped[int] = mapped_column(primary_key=True)
    finding_id: Mapped[int] = mapped_column(ForeignKey("findings.id"), index=True)
    build: Mapped[str]  # Where it was diagnosed.
    first_seen: Mapped[datetime]
    last_seen: Mapped[datetime]
    occurrences: Mapped[int] = mapped_column(BigInteger, default=0)
    symptoms: Mapped[list[Any]]  # The diagnosis's, and those of later occurrences.
    pipelines: Mapped[list[Any]]
    # By pipeline, all that were seen to cure it: its own, and those of its relatives.
    workarounds: Mapped[dict[str, Any]] = mapped_column(server_default="{}")
    values_from: Mapped[str | None]  # The digest of a model whose own values its program has.
    cause: Mapped[dict[str, Any]] = mapped_column(deferred=True)
    diagnosis: Mapped[dict[str, Any]] = mapped_column(deferred=True)


class Sample(Base):
    """One of the few occurrences of a variant that are kept."""

    __tablename__ = "samples"

    id: Mapped[int] = mapped_column(primary_key=True)
    variant_id: Mapped[int] = mapped_column(ForeignKey("variants.id"), index=True)
    job_id: Mapped[int] = mapped_column(ForeignKey("jobs.id"))
    seen_at: Mapped[datetime]
    build: Mapped[str]
    target: Mapped[str]
    pipeline: Mapped[str]
    symptom: Mapped[str]
    op_types: Mapped[list[Any]]
    program: Mapped[dict[str, Any] | None] = mapped_column(deferred=True)


class Verdict(Base):
    """What is known of a variant on one pipeline of one build."""

    __tablename__ = "verdicts"

    variant_id: Mapped[int] = mapped_column(ForeignKey("variants.id"), primary_key=True)
    build: Mapped[str] = mapped_column(primary_key=True)
    pipeline: Mapped[str] = mapped_column(primary_key=True)
    result: Mapped[str]
    symptom: Mapped[str | None]
    detail: Mapped[str] = mapped_column(default="")
    attempts: Mapped[int] = mapped_column(default=0)
    failures: Mapped[int] = mapped_column(default=0)
    cpu: Mapped[str | None]
    replayed: Mapped[bool] = mapped_column(default=False)  # Otherwise a job came across it.
    checked_at: Mapped[datetime]


class HistoryEntry(Base):
    __tablename__ = "history"

    id: Mapped[int] = mapped_column(primary_key=True)
    finding_id: Mapped[int] = mapped_column(ForeignKey("findings.id"), index=True)
    at: Mapped[datetime] = mapped_column(index=True)
    actor: Mapped[str | None]  # None: the service itself.
    kind: Mapped[str]
    text: Mapped[str]
    job_id: Mapped[int | None] = mapped_column(ForeignKey("jobs.id"), index=True)


class UnconfirmedFailure(Base):
    __tablename__ = "unconfirmed"
    __table_args__ = LASTING_IDS

    id: Mapped[int] = mapped_column(primary_key=True)
    job_id: Mapped[int] = mapped_column(ForeignKey("jobs.id"), index=True)
    seen_at: Mapped[datetime]
    occurrences: Mapped[int] = mapped_column(default=0)
    build: Mapped[str]
    target: Mapped[str]
    pipeline: Mapped[str]
    symptom: Mapped[str]
    op_types: Mapped[list[Any]]
    output: Mapped[str]
    program: Mapped[dict[str, Any] | None] = mapped_column(deferred=True)


class CorpusProgram(Base):
    __tablename__ = "corpus"
    __table_args__ = LASTING_IDS

    id: Mapped[int] = mapped_column(primary_key=True)
    behaviour: Mapped[str] = mapped_column(unique=True)
    target: Mapped[str]
    size: Mapped[int] = mapped_column(BigInteger)
    program: Mapped[dict[str, Any]]


class TriggerRecord(Base):
    """How many of the programs that held a known trigger have failed, in all searches."""

    __tablename__ = "trigger_records"

    build: Mapped[str] = mapped_column(primary_key=True)
    variant_id: Mapped[int] = mapped_column(ForeignKey("variants.id"), primary_key=True)
    pipeline: Mapped[str] = mapped_column(primary_key=True)
    kinds: Mapped[list[Any]] = mapped_column(primary_key=True)  # Of the ops that held it.
    visits: Mapped[int] = mapped_column(BigInteger)
    failures: Mapped[int] = mapped_column(BigInteger)


class Campaign(Base):
    __tablename__ = "campaigns"
    __table_args__ = LASTING_IDS

    id: Mapped[int] = mapped_column(primary_key=True)
    name: Mapped[str] = mapped_column(unique=True)
    cron: Mapped[str]
    timezone: Mapped[str]
    paused: Mapped[bool]
    job: Mapped[dict[str, Any]]
    runs: Mapped[int] = mapped_column(default=0)
    created_at: Mapped[datetime]
    next_run_at: Mapped[datetime | None]


class Job(Base):
    __tablename__ = "jobs"

    id: Mapped[int] = mapped_column(primary_key=True)
    kind: Mapped[str]
    origin: Mapped[str] = mapped_column(index=True)
    state: Mapped[str] = mapped_column(default="queued", index=True)
    error: Mapped[str | None]
    campaign_id: Mapped[int | None] = mapped_column(ForeignKey("campaigns.id"), index=True)
    build: Mapped[str]
    priority: Mapped[int] = mapped_column(default=0)
    created_at: Mapped[datetime] = mapped_column(index=True)
    started_at: Mapped[datetime | None]
    finished_at: Mapped[datetime | None]
    active_at: Mapped[datetime | None]  # `seconds` is counted up to here.
    seconds: Mapped[float] = mapped_column(default=0.0)  # While at least one shard ran.
    size: Mapped[int | None]  # Its items, or the most programs that it may check.
    done: Mapped[int] = mapped_column(BigInteger, default=0)
    activity: Mapped[str | None]  # What the check of a model is doing now,
    activity_share: Mapped[float | None]  # and how far it has got.
    shards_given: Mapped[int] = mapped_column(default=0)
    failed_attempts: Mapped[int] = mapped_column("mishaps", default=0)  # In a row.
    digest_due_at: Mapped[datetime | None] = mapped_column(index=True)
    digest_sent: Mapped[list[Any]] = mapped_column(default=list)  # To these destinations.
    request: Mapped[dict[str, Any]]
    counts: Mapped[dict[str, Any]] = mapped_column(default=dict)
    changes: Mapped[dict[str, Any]] = mapped_column(default=dict)  # Ids: new, regressed, fixed.
    # How many "ops", "passes" and "kernels" its build had reached when it ended.
    reached: Mapped[dict[str, Any] | None]
    notices: Mapped[list[Any]] = mapped_column(default=list, deferred=True)
    tally: Mapped[dict[str, Any]] = mapped_column(default=dict, deferred=True)


class JobItem(Base):
    """A program to judge or a variant to replay. With neither, it names a `ModelCheck`."""

    __tablename__ = "job_items"

    job_id: Mapped[int] = mapped_column(ForeignKey("jobs.id"), primary_key=True)
    position: Mapped[int] = mapped_column(primary_key=True)
    variant_id: Mapped[int | None] = mapped_column(ForeignKey("variants.id"))
    program: Mapped[dict[str, Any] | None]
    given_names: Mapped[list[Any] | None]  # Several, if the same program came more than once.

    @property
    def names(self) -> list[str]:
        """Reports count it under the first."""
        return self.given_names or [f"programs[{self.position}]"]


class Hit(Base):
    """A job met a variant."""

    __tablename__ = "hits"

    job_id: Mapped[int] = mapped_column(ForeignKey("jobs.id"), primary_key=True)
    variant_id: Mapped[int] = mapped_column(ForeignKey("variants.id"), primary_key=True, index=True)
    targets: Mapped[dict[str, Any]]  # Occurrences by target or file.


class CampaignHit(Base):
    """Some run of a campaign met a variant. Asking its thousands of runs would be slow."""

    __tablename__ = "campaign_hits"

    campaign_id: Mapped[int] = mapped_column(
        ForeignKey("campaigns.id", ondelete="CASCADE"), primary_key=True
    )
    variant_id: Mapped[int] = mapped_column(ForeignKey("variants.id"), primary_key=True)


class Shard(Base):
    """A part of a job: uncut, in line, or with one worker. The row goes when that is done."""

    __tablename__ = "shards"
    __table_args__ = LASTING_IDS

    id: Mapped[int] = mapped_column(primary_key=True)
    job_id: Mapped[int] = mapped_column(ForeignKey("jobs.id"), index=True)
    queued_at: Mapped[datetime | None]  # None: the uncut rest of its job.
    promised_at: Mapped[datetime | None]  # When a worker began to make way for it.
    worker_id: Mapped[str | None] = mapped_column(index=True)
    number: Mapped[int] = mapped_column(default=0)  # Within the job. Its seed follows from this.
    first: Mapped[int] = mapped_column(default=0)  # The position of its first item.
    quota: Mapped[int | None]  # Items or programs. None: until the job's time is up.
    done: Mapped[int] = mapped_column(default=0)
    writes: Mapped[int] = mapped_column(default=0)  # Tells a repeated write from a new one.
    given_at: Mapped[datetime | None]
    attempt: Mapped[int] = mapped_column(server_default="1")  # Its job's failed ones, plus 1.
    yielding: Mapped[bool] = mapped_column(default=False)  # It is making way for another job.
    claim: Mapped[list[Any] | None]  # The new failure that it is triaging.

    job: Mapped[Job] = relationship(lazy="joined", innerjoin=True)


class Worker(Base):
    """One start of one worker process."""

    __tablename__ = "workers"

    id: Mapped[str] = mapped_column(primary_key=True)
    host: Mapped[str]
    pid: Mapped[int]
    started_at: Mapped[datetime]
    seen_at: Mapped[datetime]
    builds: Mapped[list[Any]]
    targets: Mapped[list[Any]] = mapped_column(deferred=True)


class Build(Base):
    """A Paddle build, by the name that workers know it under. Where it lives is their business."""

    __tablename__ = "builds"

    name: Mapped[str] = mapped_column(primary_key=True)
    version: Mapped[str]
    added_at: Mapped[datetime]
    environment: Mapped[dict[str, Any] | None]
    passes: Mapped[dict[str, Any]] = mapped_column(default=dict, deferred=True)
    kernels: Mapped[list[Any]] = mapped_column(default=list, deferred=True)
    coverage: Mapped[dict[str, Any]] = mapped_column(default=dict, deferred=True)  # Of ended jobs.


class SavedModel(Base):
    """A user's model, with the inputs that it is run on."""

    __tablename__ = "saved_models"
    __table_args__ = LASTING_IDS

    id: Mapped[int] = mapped_column(primary_key=True)
    name: Mapped[str | None] = mapped_column(unique=True)  # None: it is not watched.
    digest: Mapped[str | None] = mapped_column(unique=True)  # None: its files are being stored.
    file_name: Mapped[str]
    size: Mapped[int] = mapped_column(BigInteger)
    added_at: Mapped[datetime]
    summary: Mapped[dict[str, Any]]
    piece_count: Mapped[int]
    # Small programs with made-up values, so that fuzzing it takes none of its files.
    pieces: Mapped[list[Any]] = mapped_column(deferred=True)

    @property
    def label(self) -> str:
        """What reports call it."""
        return self.name or self.file_name


class Chunk(Base):
    __tablename__ = "chunks"

    digest: Mapped[str] = mapped_column(primary_key=True)
    data: Mapped[bytes]


class FilePart(Base):
    __tablename__ = "file_parts"

    model_id: Mapped[int] = mapped_column(
        ForeignKey("saved_models.id", ondelete="CASCADE"), primary_key=True
    )
    file_name: Mapped[str] = mapped_column(primary_key=True)
    position: Mapped[int] = mapped_column(primary_key=True)
    digest: Mapped[str] = mapped_column(ForeignKey("chunks.digest"), index=True)


class ModelCheck(Base):
    """What one job says of one model. A command's model is not stored, nor is a deleted one."""

    __tablename__ = "model_checks"

    job_id: Mapped[int] = mapped_column(ForeignKey("jobs.id"), primary_key=True)
    name: Mapped[str] = mapped_column(primary_key=True)
    model_id: Mapped[int | None] = mapped_column(
        ForeignKey("saved_models.id", ondelete="SET NULL"), index=True
    )
    result: Mapped[str | None]
    report: Mapped[dict[str, Any] | None] = mapped_column(deferred=True)


class ModelHit(Base):
    """Some check of a model met a variant."""

    __tablename__ = "model_hits"

    model_id: Mapped[int] = mapped_column(
        ForeignKey("saved_models.id", ondelete="CASCADE"), primary_key=True
    )
    variant_id: Mapped[int] = mapped_column(ForeignKey("variants.id"), primary_key=True, index=True)


class Token(Base):
    __tablename__ = "tokens"

    name: Mapped[str] = mapped_column(primary_key=True)
    digest: Mapped[str] = mapped_column(unique=True)
    read_only: Mapped[bool]
    created_at: Mapped[datetime]
    revoked_at: Mapped[datetime | None]
