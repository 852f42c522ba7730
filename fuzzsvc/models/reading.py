"""Finds a model's files in a folder or a zip. Nothing is unpacked to disk or unpickled."""

import json
import zipfile
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from itertools import islice
from pathlib import Path, PurePosixPath
from typing import IO, NamedTuple

from fuzzsvc.models import archives, limits
from fuzzsvc.models.errors import InvalidModel
from fuzzsvc.models.inputs import listed
from fuzzsvc.models.model import LEGACY, NATIVE, SHAPES, WEIGHTS, Model, run_file

HEAD_BYTES = 4096
ZIP_MAGIC = b"PK"
CHECKPOINTS = (".pdparams", ".pdopt", ".pdema", ".pdstates")
OTHER_ARCHIVES = (".tar", ".tgz", ".gz", ".bz2", ".xz", ".7z", ".rar")
MODEL_SUFFIXES = (".pdmodel", ".pdiparams", *CHECKPOINTS)
EXPORT = "export the network with `paddle.jit.save`"


class File(NamedTuple):
    path: PurePosixPath  # Within the folder or archive.
    size: int
    open: Callable[[], IO[bytes]]

    @property
    def suffix(self) -> str:
        """Paddle 1 gave its two files these names."""
        old = {"__model__": ".pdmodel", "__params__": ".pdiparams"}
        return old.get(self.path.name, self.path.suffix.lower())

    @property
    def prefix(self) -> str:
        return str(self.path.with_suffix("")).lower()

    def read(self, most: int | None = None) -> bytes:
        with self.open() as stream:
            return stream.read(self.size if most is None else most)


def is_model(path: Path) -> bool:
    """Or meant as one, rather than as program JSON."""
    if path.is_file():
        file = _on_disk(path, path.parent)
        has_weights = file.suffix == ".json" and path.with_suffix(".pdiparams").is_file()
        return has_weights or is_model_file(file)
    files = _in_folder(path) if path.is_dir() else _with_prefix(path)
    return any(each.suffix in MODEL_SUFFIXES or _is_graph(each) for each in files)


def is_model_file(file: File) -> bool:
    return (
        file.suffix in (".zip", *MODEL_SUFFIXES, *OTHER_ARCHIVES)
        or file.read(len(ZIP_MAGIC)) == ZIP_MAGIC
        or _is_graph(file)
    )


def read_model(path: Path, inputs: Sequence[Path] = (), shapes: Sequence[str] = ()) -> Model:
    """`path` is a folder, a zip, one of the model's files, or the prefix that it was saved under.

    Each of `inputs` is an `.npz` file for one run. Raises InvalidModel.
    """
    if len(inputs) > limits.MAX_RUNS:
        raise InvalidModel(f"{len(inputs)} runs are over the limit of {limits.MAX_RUNS}")
    try:
        runs = {run_file(n): _on_disk(each, each.parent) for n, each in enumerate(inputs)}
        size = sum(each.size for each in runs.values())
        limits.require_size("the inputs", size, limits.MAX_INPUT_BYTES)
        with _files_of(path) as chosen:
            size = sum(each.size for each in chosen.values())
            limits.require_size(path.name, size, limits.MAX_MODEL_BYTES)
            files = {key: each.read() for key, each in (chosen | runs).items()}
    except OSError as error:
        name = Path(error.filename or path).name
        raise InvalidModel(f"{name}: {error.strerror or error}") from None
    names = {key: each.path.name for key, each in (chosen | runs).items()}
    names.setdefault(WEIGHTS, next(iter(chosen.values())).path.with_suffix(".pdiparams").name)
    if shapes:
        files[SHAPES] = "\n".join(shapes).encode(errors="replace")
    return Model(files, names)


@contextmanager
def _files_of(path: Path) -> Iterator[dict[str, File]]:
    """By the names that a Model has for them."""
    if path.is_dir():
        yield _chosen(path, _few(path, _in_folder(path)))
    elif not path.exists() and (saved := _with_prefix(path)):
        yield _chosen(path, saved)
    elif (file := _on_disk(path, path.parent)).suffix in OTHER_ARCHIVES:
        raise InvalidModel(f"{path.name}: only zip archives are read, so unpack it first")
    elif file.suffix == ".zip" or file.read(len(ZIP_MAGIC)) == ZIP_MAGIC:
        limits.require_size(path.name, file.size, limits.MAX_MODEL_BYTES)
        try:
            with path.open("rb") as stream, _opened(path, stream) as archive:
                yield _chosen(path, _few(path, _in_archive(path, archive)))
        except archives.DAMAGE as error:
            reason = f"the zip is cut short, damaged or encrypted ({error!s:.200})"
            raise InvalidModel(f"{path.name}: {reason}") from None
    elif file.suffix in (".json", ".pdmodel"):
        beside = path.parent.iterdir()
        yield _with_weights(
            file, [_on_disk(each, path.parent) for each in beside if each.is_file()]
        )
    else:
        yield _chosen(
            path, [file] if file.suffix in CHECKPOINTS else _with_prefix(path.with_suffix(""))
        )


def _opened(path: Path, stream: IO[bytes]) -> zipfile.ZipFile:
    try:
        return archives.open_archive(stream)
    except InvalidModel as error:
        raise InvalidModel(f"{path.name}: {error}") from None


def _chosen(path: Path, files: list[File]) -> dict[str, File]:
    # Of one model in both formats, Paddle 3 loads the `.json`.
    graphs = {each.prefix: each for each in files if each.suffix == ".pdmodel"}
    weighted = {each.prefix for each in files if each.suffix == ".pdiparams"}
    graphs |= {
        each.prefix: each
        for each in files
        if each.suffix == ".json" and (each.prefix in weighted or _is_graph(each))
    }
    if len(graphs) == 1:
        return _with_weights(graphs.popitem()[1], files)
    if graphs:
        names = listed(sorted(str(each.path) for each in graphs.values()))
        reason = f"it holds several models, so name one: {names}"
    elif any(each.suffix in CHECKPOINTS for each in files):
        reason = f"a training checkpoint has weights but no graph: {EXPORT}"
    else:
        reason = f"no model's .json or .pdmodel is there: {EXPORT}"
    raise InvalidModel(f"{path.resolve().name}: {reason}")


def _with_weights(graph: File, files: list[File]) -> dict[str, File]:
    limits.require_size(graph.path.name, graph.size, limits.MAX_GRAPH_BYTES)
    beside = [each for each in files if each.path.parent == graph.path.parent]
    weights = [each for each in beside if each.suffix == ".pdiparams"]
    own = [each for each in weights if each.prefix == graph.prefix]
    if not own and len(weights) == 1:  # Under another name, unless they are another model's.
        is_taken = any(each.prefix == weights[0].prefix for each in beside if each not in weights)
        own = [] if is_taken else weights
    key = NATIVE if graph.suffix == ".json" else LEGACY
    return {key: graph, WEIGHTS: own[0]} if own else {key: graph}


def _is_graph(file: File) -> bool:
    if file.suffix != ".json":
        return False
    head = file.read(HEAD_BYTES)
    text = head.decode(json.detect_encoding(head), errors="ignore")
    return '"base_code"' in text or ('"program"' in text and '"regions"' in text)


def _on_disk(path: Path, folder: Path) -> File:
    relative = PurePosixPath(path.relative_to(folder))
    return File(relative, path.stat().st_size, lambda: path.open("rb"))


def _in_folder(folder: Path) -> Iterator[File]:
    files = (_on_disk(each, folder) for each in folder.rglob("*") if each.is_file())
    return (each for each in files if not _is_hidden(each.path))


def _with_prefix(prefix: Path) -> list[File]:
    paths = (Path(f"{prefix}{suffix}") for suffix in (".json", ".pdmodel", ".pdiparams"))
    return [_on_disk(each, prefix.parent) for each in paths if each.is_file()]


def _in_archive(path: Path, archive: zipfile.ZipFile) -> Iterator[File]:
    for member in archive.infolist():
        inner = PurePosixPath(member.filename.replace("\\", "/"))
        if inner.is_absolute() or ".." in inner.parts:
            raise InvalidModel(f"{path.name}: {member.filename!r:.80} lies outside the archive")
        if inner.name and not member.is_dir() and not _is_hidden(inner):
            yield File(inner, member.file_size, partial(archive.open, member))


def _is_hidden(path: PurePosixPath) -> bool:
    return any(part.startswith(".") or part == "__MACOSX" for part in path.parts)


def _few(path: Path, files: Iterator[File]) -> list[File]:
    found = list(islice(files, limits.MAX_FILES + 1))
    if len(found) > limits.MAX_FILES:
        raise InvalidModel(f"{path.name}: it holds over {limits.MAX_FILES:,} files")
    return found
