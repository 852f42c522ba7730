"""The models that are stored. One that has a name is watched."""

from collections.abc import Collection, Sequence

from sqlalchemy import delete, select, update
from sqlalchemy.orm import Session

from fuzzsvc.models.model import Model
from fuzzsvc.search.generate.model_target import ModelTarget
from fuzzsvc.store.database import Database, Lock, lock, now
from fuzzsvc.store.errors import Conflict, NotFound
from fuzzsvc.store.findings.summaries import refresh_holders
from fuzzsvc.store.models import ModelHit, SavedModel
from fuzzsvc.store.saved_models import files
from fuzzsvc.triage.records.diagnosis import ProgramJson

IS_WHOLE = SavedModel.digest.is_not(None)
IS_WATCHED = SavedModel.name.is_not(None)


def find(session: Session, name_or_id: str) -> SavedModel:
    """No name is a number."""
    is_id = name_or_id.isdecimal() and len(name_or_id) < 10
    named = SavedModel.id == int(name_or_id) if is_id else SavedModel.name == name_or_id
    if saved := session.scalar(select(SavedModel).where(IS_WHOLE, named)):
        return saved
    raise NotFound(f"there is no model {name_or_id[:200]!r}")


def hold(session: Session, name_or_id: str) -> SavedModel:
    """Until the commit, nobody else names it, deletes it or starts a check of it."""
    lock(session, Lock.SCHEDULE)
    return find(session, name_or_id)


def with_digest(session: Session, digest: str) -> SavedModel | None:
    return session.scalar(select(SavedModel).filter_by(digest=digest))


def store(database: Database, model: Model, file_name: str) -> None:
    """Nobody sees it until all of it is there."""
    with database.write() as session:
        draft = SavedModel(
            file_name=file_name,
            size=sum(map(len, model.files.values())),
            summary=model.summary.model_dump(),
            pieces=[],
            piece_count=0,
            added_at=now(session),
        )
        session.add(draft)
    try:
        files.write(database, draft.id, model.files)
    except Exception:  # Most likely it has filled the disk, which others need.
        with database.write() as session:
            session.execute(delete(SavedModel).filter_by(id=draft.id))
        files.sweep(database)
        raise
    with database.write() as session:
        lock(session, Lock.SCHEDULE)
        if with_digest(session, model.digest):  # Someone else was storing it too.
            session.execute(delete(SavedModel).filter_by(id=draft.id))
        else:
            session.get_one(SavedModel, draft.id).digest = model.digest


def require_free(session: Session, name: str, digest: str | None) -> None:
    """Of the name, for the model with this digest."""
    holder = session.scalar(select(SavedModel).filter_by(name=name))
    if holder and holder.digest != digest:
        raise Conflict(f"another model is watched as {name!r}; remove it, or choose another name")


def keep_pieces(session: Session, digest: str, pieces: Sequence[ProgramJson]) -> None:
    changed = update(SavedModel).filter_by(digest=digest)
    session.execute(changed.values(pieces=list(pieces), piece_count=len(pieces)))


def set_name(session: Session, saved: SavedModel, name: str | None) -> None:
    """Watch a model that is held under this name, or no longer."""
    if name:
        require_free(session, name, saved.digest)
    lock(session, Lock.FINDINGS)
    saved.name = name
    hit = select(ModelHit.variant_id).filter_by(model_id=saved.id)
    refresh_holders(session, session.scalars(hit).all())


def target_names(session: Session) -> list[str]:
    """Of the watched models from which pieces could be cut."""
    names = session.scalars(select(SavedModel.name).where(SavedModel.piece_count > 0))
    return sorted(filter(None, names))


def targets(session: Session, wanted: Collection[str] = ()) -> tuple[ModelTarget, ...]:
    """Those that are among the wanted. None means all."""
    names = [name for name in target_names(session) if name in wanted or not wanted]
    rows = select(SavedModel.name, SavedModel.pieces).where(SavedModel.name.in_(names))
    return tuple(ModelTarget.of(name, pieces) for name, pieces in session.execute(rows) if name)
