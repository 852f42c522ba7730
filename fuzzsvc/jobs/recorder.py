"""Writes one shard's events to the store, each exactly once."""

import logging
import time
from collections import Counter
from collections.abc import Callable, Iterable

from sqlalchemy.orm import Session

from fuzzsvc.search import events
from fuzzsvc.search.knowledge import CorpusEntry
from fuzzsvc.store import builds
from fuzzsvc.store.database import Database, patiently
from fuzzsvc.store.findings import knowledge, recording, unconfirmed, verdicts
from fuzzsvc.store.jobs import reports, shards
from fuzzsvc.store.models import Job, Shard
from fuzzsvc.store.saved_models import checks
from fuzzsvc.triage.records.diagnosis import Replay

Action = Callable[[Session, Shard], None]

# All the shards of a job write to its row. With more of them than this, each writes less often.
WRITES_PER_SECOND = 16

log = logging.getLogger(__name__)


class Recorder:
    """Every write raises `shards.Fenced` once the shard is no longer this worker's."""

    def __init__(self, database: Database, shard_id: int, causes: knowledge.Causes) -> None:
        self.database = database
        self.shard_id = shard_id
        self.causes = causes
        self.writes = 0
        self.next_write = 0.0
        self.job_has_failures = self.job_has_models = False
        self.tally: Counter[tuple[str, ...]] = Counter()
        self.occurrences: list[events.Recognised] = []
        self.discoveries: list[CorpusEntry] = []
        self.visited = events.Visited()
        self.others: list[events.Started | events.Unconfirmed | events.Notice] = []
        self.counted: set[tuple[int | None, int, str]] = set()  # Of the last failing program.

    def stream(self, stream: Iterable[events.Event], end: Action | None = None) -> None:
        """Write a search as it goes: a diagnosis at once, all else with the next Progress.

        `end` shares the last write, since a fleet that changes jobs queues for the job's row.
        """
        for event in stream:
            self._take(event, count_at_once=True)
            if isinstance(event, events.Progress) and self._is_due():
                self.flush(self.tally["counts", "checked"])
        self.flush(self.tally["counts", "checked"], end)

    def _is_due(self) -> bool:
        """A job's first failure never waits: cancelled without it, the job would pass."""
        is_first_failure = self.tally["counts", "failed"] > 0 and not self.job_has_failures
        return is_first_failure or time.monotonic() >= self.next_write

    def hold(self, stream: Iterable[events.Event]) -> None:
        """Save diagnoses, but count nothing until `flush`: work cut short is done over."""
        for event in stream:
            self._take(event, count_at_once=False)
            if isinstance(event, events.Progress) and self.tally["counts", "untriaged"]:
                self.write(self._hold_tally)

    def _hold_tally(self, session: Session, shard: Shard) -> None:
        reports.drop_held_tally(shard.job, shard.id)
        reports.hold_tally(shard.job, shard.id, self.tally)

    def replays(self, variant_id: int, replays: list[Replay]) -> None:
        def write(session: Session, shard: Shard) -> None:
            verdicts.record_replays(session, shard.job, variant_id, replays)
            results = {replay.result for replay in replays}
            counts = {"checked": 1, "failed": int("fails" in results)}
            reports.add_tally(shard.job, {("counts", name): n for name, n in counts.items()})
            _advance(shard, 1)

        self.write(write)

    def write(self, action: Action) -> None:
        self.writes += 1
        self._write_once(action)

    @patiently
    def _write_once(self, action: Action) -> None:
        with self.database.write() as session:
            shard = shards.held(session, self.shard_id)
            # A connection that broke during a commit leaves open whether the commit happened.
            if shard.writes < self.writes:
                action(session, shard)
                shard.writes = self.writes

    def _take(self, event: events.Event, count_at_once: bool) -> None:
        match event:
            case events.Progress():
                self.tally.update(event.tally)
            case events.Diagnosed():
                self._save(event, count_at_once)
            case events.Recognised():
                self.occurrences += self._uncounted(event)
                self._remember(event)
            case events.Discovered():
                self.discoveries.append(event.entry)
            case events.Visited():
                self.visited.visits.update(event.visits)
                self.visited.failures.update(event.failures)
            case events.ModelProgress():
                self.write(lambda session, shard: _show_activity(shard.job, event))
            case events.ModelChecked():
                self.job_has_models = True
                self.write(lambda session, shard: checks.record(session, shard.job, event.report))
            case _:
                self.others.append(event)

    def _save(self, event: events.Diagnosed, count_at_once: bool) -> None:
        placed: list[events.Recognised] = []

        def write(session: Session, shard: Shard) -> None:
            variant_id = recording.place(
                session, shard.job, event.diagnosis, self.causes, event.shared_workarounds
            )
            placed[:] = [events.Recognised(variant_id, event.occurrence, event.serial)]
            if count_at_once:
                recording.count(session, shard.job, self._uncounted(placed[0]))

        self._read_causes()
        self.write(write)
        log.info("diagnosed: %s", event.diagnosis.title)
        if not count_at_once:
            self.occurrences += self._uncounted(placed[0])
        self._remember(placed[0])

    def _uncounted(self, event: events.Recognised) -> list[events.Recognised]:
        return [] if event.serial is not None and _key(event) in self.counted else [event]

    def _remember(self, event: events.Recognised) -> None:
        self.counted = {key for key in self.counted if key[0] == event.serial} | {_key(event)}

    @patiently
    def _read_causes(self) -> None:
        """Parsing thousands of causes is slow, so it is done before any lock is taken."""
        with self.database.read() as session:
            self.causes.update(session)

    def flush(self, done: int, end: Action | None = None) -> None:
        def write(session: Session, shard: Shard) -> None:
            recording.count(session, shard.job, self.occurrences)
            if self.job_has_models:
                checks.credit_hits(session, shard.job_id)
            knowledge.add_visits(session, shard.job.build, self.visited)
            knowledge.add_to_corpus(session, self.discoveries)
            for event in self.others:
                _record(session, shard.job, event)
            reports.drop_held_tally(shard.job, shard.id)
            reports.add_tally(shard.job, self.tally)
            _advance(shard, done)
            if end:
                return end(session, shard)
            writers = shards.worker_count(session, shard.job)
            if writers > WRITES_PER_SECOND:
                self.next_write = time.monotonic() + writers / WRITES_PER_SECOND
            self.job_has_failures = shard.job.counts.get("failed", 0) > 0

        self.write(write)
        for pending in (self.tally, self.occurrences, self.discoveries, self.others):
            pending.clear()
        self.visited = events.Visited()


def _key(event: events.Recognised) -> tuple[int | None, int, str]:
    return event.serial, event.variant_id, event.occurrence.symptom


def _advance(shard: Shard, done: int) -> None:
    shard.done += done
    shard.job.done += done


def _show_activity(job: Job, event: events.ModelProgress) -> None:
    job.activity = event.text if job.size == 1 else f"{event.target}: {event.text}"
    job.activity_share = event.share


def _record(
    session: Session, job: Job, event: events.Started | events.Unconfirmed | events.Notice
) -> None:
    match event:
        case events.Started():
            builds.describe(session, job.build, event)
        case events.Unconfirmed():
            unconfirmed.record(session, job, event)
        case events.Notice():
            reports.add_notice(job, event)
