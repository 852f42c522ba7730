"""What fuzz loops share: known causes, the corpus, triggers' records, and who triages what."""

import time
from collections.abc import Iterable
from datetime import timedelta

from pydantic import TypeAdapter
from sqlalchemy import delete, select, update
from sqlalchemy.dialects import postgresql, sqlite
from sqlalchemy.orm import Session

from fuzzsvc.ir.reading import from_json
from fuzzsvc.search.events import Visited
from fuzzsvc.search.knowledge import Claim, CorpusEntry, KnownCause, Outcomes, Trigger
from fuzzsvc.store.columns import printable
from fuzzsvc.store.database import Database, Lock, lock, now, patiently
from fuzzsvc.store.models import CorpusProgram, Job, Shard, TriggerRecord, Variant
from fuzzsvc.triage.group import Profile, profile
from fuzzsvc.triage.records.cause import Cause, Workaround
from fuzzsvc.triage.workaround import StoredVariant

WORKAROUNDS = TypeAdapter(dict[str, list[Workaround]])
OUTCOMES_SECONDS = 10  # They are read whole, and change slowly.
# A command that was killed leaves its claims behind, but its job's clock stops.
CLAIM_SILENCE = timedelta(seconds=10)


class Causes:
    """Each variant's cause, parsed once per process. A cause never changes."""

    def __init__(self) -> None:
        self.by_variant: dict[int, Cause] = {}
        self.profiles: dict[int, Profile] = {}

    def update(self, session: Session) -> dict[int, Cause]:
        newest = next(reversed(self.by_variant), 0)
        added = select(Variant.id, Variant.cause).where(Variant.id > newest).order_by(Variant.id)
        for variant_id, cause in session.execute(added):
            self.by_variant[variant_id] = Cause.model_validate(cause)
            self.profiles[variant_id] = profile(self.by_variant[variant_id])
        return self.by_variant


class StoredKnowledge:
    """Serves the fuzz loop of one shard."""

    def __init__(self, database: Database, causes: Causes, shard_id: int = 0) -> None:
        self.database = database
        self.causes = causes
        self.shard_id = shard_id
        self.build = select(Job.build).join(Shard).where(Shard.id == shard_id).correlate(None)
        self.outcomes_due = 0.0
        self.last_variant = 0
        self.last_program = 0

    @patiently
    def new_causes(self) -> list[KnownCause]:
        added = select(Variant.id).where(Variant.id > self.last_variant)
        with self.database.read() as session:
            ids = session.scalars(added.order_by(Variant.id)).all()
            causes = self.causes.update(session) if ids else {}
        self.last_variant = ids[-1] if ids else self.last_variant
        return [KnownCause(variant_id, causes[variant_id]) for variant_id in ids]

    @patiently
    def variant(self, variant_id: int) -> StoredVariant:
        with self.database.read() as session:
            variant = session.get_one(Variant, variant_id)
            return StoredVariant(from_json(variant.diagnosis["program"]), workarounds_of(variant))

    @patiently
    def new_corpus(self) -> list[CorpusEntry]:
        added = select(CorpusProgram).where(CorpusProgram.id > self.last_program)
        with self.database.read() as session:
            rows = session.scalars(added.order_by(CorpusProgram.id)).all()
        self.last_program = rows[-1].id if rows else self.last_program
        return [CorpusEntry(row.behaviour, row.target, row.size, row.program) for row in rows]

    @patiently
    def outcomes(self) -> dict[Trigger, Outcomes]:
        if time.monotonic() < self.outcomes_due:
            return {}
        records = select(TriggerRecord.__table__).where(TriggerRecord.build.in_(self.build))
        with self.database.read() as session:
            rows = session.execute(records).all()
        self.outcomes_due = time.monotonic() + OUTCOMES_SECONDS
        return {
            Trigger(row.variant_id, row.pipeline, tuple(row.kinds)): Outcomes(
                row.visits, row.failures
            )
            for row in rows
        }

    @patiently
    def claims(self) -> set[Claim]:
        with self.database.read() as session:
            return self._claims(session)

    @patiently
    def claim(self, claim: Claim | None) -> bool:
        """It is kept in the shard's row, so it goes when the shard does."""
        with self.database.write() as session:
            own = select(Shard.id).filter_by(id=self.shard_id)
            session.execute(own.with_for_update(key_share=True))  # Any wait comes before the lock.
            if claim:
                lock(session, Lock.CLAIMS)
                if claim in self._claims(session):
                    return False
            session.execute(update(Shard).filter_by(id=self.shard_id).values(claim=claim))
            return True

    def _claims(self, session: Session) -> set[Claim]:
        others = select(Shard.claim).join(Job).where(Shard.id != self.shard_id)
        live = others.where(Job.build.in_(self.build), Job.active_at > now(session) - CLAIM_SILENCE)
        held = session.scalars(live.where(Shard.claim.is_not(None)))
        return {Claim(tuple(passes), family) for passes, family in filter(None, held)}


def add_visits(session: Session, build: str, news: Visited) -> None:
    rows = [
        {"build": build, **trigger._asdict(), "visits": visits, "failures": news.failures[trigger]}
        for trigger, visits in sorted(news.visits.items())  # So all writers lock in one order.
    ]
    if rows:
        is_sqlite = session.get_bind().dialect.name == "sqlite"
        add = sqlite.insert(TriggerRecord) if is_sqlite else postgresql.insert(TriggerRecord)
        sums = {key: getattr(TriggerRecord, key) + add.excluded[key] for key in Outcomes._fields}
        keys = ["build", *Trigger._fields]
        session.execute(add.values(rows).on_conflict_do_update(index_elements=keys, set_=sums))


def workarounds_of(variant: Variant) -> dict[str, list[Workaround]]:
    return WORKAROUNDS.validate_python(variant.workarounds)


def add_to_corpus(session: Session, entries: Iterable[CorpusEntry]) -> None:
    """Keep the smallest program per behaviour. A smaller one gets a new id, so it is news."""
    largest_first = sorted(entries, key=lambda entry: -entry.size)
    offers = {printable(entry.behaviour): entry for entry in largest_first}
    if not offers:
        return
    lock(session, Lock.CORPUS)
    behaviour = CorpusProgram.behaviour
    for known, size in session.execute(
        select(behaviour, CorpusProgram.size).where(behaviour.in_(offers))
    ):
        if size <= offers[known].size:
            del offers[known]
    session.execute(delete(CorpusProgram).where(behaviour.in_(offers)))
    session.add_all(CorpusProgram(**vars(entry)) for entry in offers.values())
