"""What the fuzz loop reads from the database: known causes and the corpus."""

from collections.abc import Iterable

from pydantic import TypeAdapter
from sqlalchemy import delete, select
from sqlalchemy.orm import Session

from fuzzsvc.ir.reading import from_json
from fuzzsvc.search.knowledge import CorpusEntry, KnownCause
from fuzzsvc.store.columns import printable
from fuzzsvc.store.database import Database, patiently
from fuzzsvc.store.models import CorpusProgram, Variant
from fuzzsvc.triage.cause import Cause, Workaround
from fuzzsvc.triage.group import Profile, profile
from fuzzsvc.triage.workaround import StoredVariant

WORKAROUNDS = TypeAdapter(dict[str, list[Workaround]])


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
    """Serves one fuzz loop."""

    def __init__(self, database: Database, causes: Causes) -> None:
        self.database = database
        self.causes = causes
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


def workarounds_of(variant: Variant) -> dict[str, list[Workaround]]:
    return WORKAROUNDS.validate_python(variant.workarounds)


def add_to_corpus(session: Session, entries: Iterable[CorpusEntry]) -> None:
    """Keep the smallest program per behaviour. A smaller one gets a new id, so it is news."""
    largest_first = sorted(entries, key=lambda entry: -entry.size)
    offers = {printable(entry.behaviour): entry for entry in largest_first}
    if not offers:
        return
    behaviour = CorpusProgram.behaviour
    for known, size in session.execute(
        select(behaviour, CorpusProgram.size).where(behaviour.in_(offers))
    ):
        if size <= offers[known].size:
            del offers[known]
    session.execute(delete(CorpusProgram).where(behaviour.in_(offers)))
    session.add_all(CorpusProgram(**vars(entry)) for entry in offers.values())
