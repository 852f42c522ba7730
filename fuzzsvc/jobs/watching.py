"""What REST and the command line ask for models: to store, watch and check them."""

import logging
import threading
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from fuzzsvc.jobs.service import Service
from fuzzsvc.models.model import Model
from fuzzsvc.models.reading import read_model
from fuzzsvc.search.generate.model_target import pieces_to_keep
from fuzzsvc.search.loop import MUTATION
from fuzzsvc.store.database import Lock, lock
from fuzzsvc.store.errors import Conflict, Invalid
from fuzzsvc.store.jobs import jobs, retests
from fuzzsvc.store.requests import JobTemplate
from fuzzsvc.store.saved_models import checks, files, library, matrix
from fuzzsvc.store.views import AddedModel, JobSummary, ModelView

_loading = threading.Lock()  # So that a server holds one model in memory, however many come.

log = logging.getLogger(__name__)


class Source(NamedTuple):
    path: Path
    file_name: str  # What its owner calls it.
    inputs: Sequence[Path] = ()
    shapes: Sequence[str] = ()


def add(
    service: Service, source: Source, name: str | None, template: JobTemplate | None = None
) -> AddedModel:
    """Store it, unless it is stored with these inputs, and queue its check."""
    _check_name(service, name)
    with _loading:
        digest = _store(service, source, name)
    with service.database.write() as session:
        lock(session, Lock.SCHEDULE)
        if not (saved := library.with_digest(session, digest)):
            raise Conflict("someone has just deleted this model; add it again")
        checks.adopt(session, saved)
        if name:
            library.set_name(session, saved, name)
        job = checks.ask_for(session, saved, template or JobTemplate())
        [view], [summary] = matrix.views(session, [saved]), jobs.summaries(session, [job])
    service.queue.feed_all()
    log.info("model %d is stored, and job %d checks it", saved.id, job.id)
    return AddedModel(**dict(view), job=summary)


def _store(service: Service, source: Source, name: str | None) -> str:
    model = read_model(source.path, source.inputs, source.shapes)
    digest = model.digest
    with service.database.read() as session:
        stored = library.with_digest(session, digest)
        if name:
            library.require_free(session, name, digest)
    if name and stored and stored.name not in (None, name):
        raise Conflict(f"this model is already watched as {stored.name!r}")
    if not stored:
        library.store(service.database, model, source.file_name)
    if name and not (stored and stored.piece_count):
        _cut_pieces(service, model)
    return digest


def _cut_pieces(service: Service, model: Model) -> None:
    pieces = pieces_to_keep(model)
    with service.database.write() as session:
        library.keep_pieces(session, model.digest, pieces)


def set_name(service: Service, name_or_id: str, name: str | None) -> ModelView:
    _check_name(service, name)
    with service.database.read() as session:
        saved = library.find(session, name_or_id)
        if name:
            library.require_free(session, name, saved.digest)
    if name and not saved.piece_count:
        with _loading:
            _cut_pieces(service, _stored(service, name_or_id))
    with service.database.write() as session:
        saved = library.hold(session, name_or_id)
        library.set_name(session, saved, name)
        return matrix.views(session, [saved])[0]


def _stored(service: Service, name_or_id: str) -> Model:
    with service.database.read() as session:
        stored = files.read(session, library.find(session, name_or_id).id)
    return Model(stored)


def check(service: Service, name_or_id: str, build: str | None = None) -> list[JobSummary]:
    """One job for the build, or for each that a worker has."""
    with service.database.write() as session:
        saved = library.hold(session, name_or_id)
        templates = [JobTemplate(build=name) for name in retests.builds_meant(session, build)]
        return jobs.summaries(session, [checks.ask_for(session, saved, each) for each in templates])


def _check_name(service: Service, name: str | None) -> None:
    if name in {*service.file_target_names(), MUTATION, "new"}:  # As in /models/new.
        raise Invalid("name", f"{name!r} is taken by a target or a page; choose another")
