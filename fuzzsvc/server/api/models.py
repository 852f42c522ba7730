"""/api/models"""

import re
import shutil
from collections.abc import Sequence
from pathlib import Path, PureWindowsPath
from tempfile import TemporaryDirectory
from typing import Annotated, Any

import fastapi
from fastapi import APIRouter, Form, HTTPException, Query, UploadFile
from pydantic import BeforeValidator, Field

from fuzzsvc.jobs import watching
from fuzzsvc.models.limits import MAX_RUNS
from fuzzsvc.server.api.jobs import CheckForm
from fuzzsvc.server.routing import Route, TheService
from fuzzsvc.store.columns import printable
from fuzzsvc.store.errors import Invalid
from fuzzsvc.store.requests import (
    DEFAULT_MODEL_DURATION,
    MAX_DURATION,
    BuildName,
    JobTemplate,
    ModelChange,
    ModelName,
    ModelQuery,
    Request,
)
from fuzzsvc.store.saved_models import deletion, library, matrix
from fuzzsvc.store.views import AddedModel, JobSummary, ModelView, Page

router = APIRouter(prefix="/api/models", tags=["Models"], route_class=Route)

MAX_FILES = 20
LONGEST_FILE_NAME = 255  # In bytes.
BETWEEN_SHAPES = re.compile(r"[\s,;]+(?=[^\s,;=]+=)")

Which = Annotated[str, fastapi.Path(description="Its id, or its name.", examples=["1"])]


def _split_shapes(values: list[Any]) -> list[str]:
    """A form has one field for them all."""
    return [part for value in values for part in BETWEEN_SHAPES.split(str(value).strip()) if part]


def _chosen(values: list[Any]) -> list[Any]:
    """For no file, /docs sends a blank text and a browser a file without a name."""
    return [each for each in values if getattr(each, "filename", each)]


class ModelForm(CheckForm):
    model: list[UploadFile] = Field(
        min_length=1,
        max_length=MAX_FILES,
        description="A zip of its folder, or its .json or .pdmodel and its .pdiparams.",
    )
    inputs: Annotated[list[UploadFile], BeforeValidator(_chosen)] = Field(
        [], max_length=MAX_RUNS, description="Each .npz file is one run."
    )
    shapes: Annotated[list[str], BeforeValidator(_split_shapes)] = Field(
        [], max_length=1_000, description="Such as `x=1x3x64x64`."
    )
    name: ModelName | None = Field(None, description="Watch it under this name.")
    duration: float = Field(DEFAULT_MODEL_DURATION, gt=0, le=MAX_DURATION, description="Seconds.")


class Recheck(Request):
    build: BuildName | None = Field(None, description="Default: every build that a worker has.")


@router.post("", status_code=201)
def add_model(
    form: Annotated[ModelForm, Form(media_type="multipart/form-data")], service: TheService
) -> AddedModel:
    """Store a saved model, and check it in the `job` that this answers with."""
    template = JobTemplate(**form.model_dump(include=set(CheckForm.model_fields)))
    with TemporaryDirectory(prefix="fuzzsvc-upload-") as temporary:
        folder = Path(temporary, "model")
        files = _saved(form.model, folder, "model")
        # Each has a folder of its own, since runs may all be called inputs.npz.
        inputs = [
            _saved([upload], Path(temporary, f"run{number}"), "inputs")[0]
            for number, upload in enumerate(form.inputs)
        ]
        graph = min(files, key=lambda file: file.suffix.lower() not in (".json", ".pdmodel"))
        source = watching.Source(folder if files[1:] else graph, graph.name, inputs, form.shapes)
        return watching.add(service, source, form.name, template)


def _saved(uploads: Sequence[UploadFile], folder: Path, field: str) -> list[Path]:
    """Under their own names, which pair a graph with its weights, but never outside the folder."""
    folder.mkdir()
    paths: list[Path] = []
    for upload in uploads:
        name = PureWindowsPath(printable(upload.filename or "")).name
        if name in ("", "..") or len(name.encode()) > LONGEST_FILE_NAME:
            raise Invalid(field, f"a file needs a name of 1 to {LONGEST_FILE_NAME} bytes")
        if folder / name in paths:
            raise Invalid(field, f"two files are named {name}; upload one model at a time")
        try:
            with upload.file, (folder / name).open("wb") as copy:
                shutil.copyfileobj(upload.file, copy)
        except OSError as error:
            raise HTTPException(503, f"the upload cannot be saved: {error.strerror}") from error
        paths.append(folder / name)
    return paths


@router.get("")
def list_models(query: Annotated[ModelQuery, Query()], service: TheService) -> Page[ModelView]:
    """Each with its last check on each build. The watched ones come first."""
    with service.database.read() as session:
        return matrix.search(session, query)


@router.get("/{id}")
def get_model(id: Which, service: TheService) -> ModelView:
    """The whole answer of a check is in its job's report, under `models`."""
    with service.database.read() as session:
        return matrix.views(session, [library.find(session, id)])[0]


@router.patch("/{id}")
def change_model(id: Which, change: ModelChange, service: TheService) -> ModelView:
    return watching.set_name(service, id, change.name)


@router.delete("/{id}", status_code=204)
def delete_model(id: Which, service: TheService) -> None:
    """Its files and the answers of its checks go. Its findings stay, without its values."""
    deletion.remove(service.database, id)


@router.post("/{id}/check", status_code=201)
def check_model(id: Which, service: TheService, request: Recheck | None = None) -> list[JobSummary]:
    """Check it again. If such a job has not ended yet, that is the answer."""
    return watching.check(service, id, request.build if request else None)
