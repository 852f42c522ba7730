"""The Paddle builds on this machine. Their paths never enter the database."""

import re
import shutil
import subprocess
import sys
from pathlib import Path

from pydantic import BaseModel

from fuzzsvc.runner.sandbox import Sandbox
from fuzzsvc.store import builds
from fuzzsvc.store.errors import Conflict, Invalid, NotFound

NAME = re.compile(r"[A-Za-z0-9][A-Za-z0-9._+-]{0,63}")
VERSION = re.compile(r"\d+\.\d+\.\d+[A-Za-z0-9.+]*")
RECORD = "build.json"


class Installation(BaseModel):
    name: str
    version: str
    python: str | None = None  # None: ours.


def default() -> Installation:
    return Installation(name=builds.default_name(), version=builds.default_name())


def installed(folder: Path) -> dict[str, Installation]:
    records = sorted(folder.glob(f"*/{RECORD}"))
    added = [Installation.model_validate_json(path.read_bytes()) for path in records]
    return {each.name: each for each in (*added, default())}


def find(folder: Path, name: str | None) -> Installation:
    if name in (None, "default"):
        return default()
    known = installed(folder)
    if name not in known:
        raise NotFound(f"this machine has no build {name!r}, only {', '.join(known)}")
    return known[name]


def add(folder: Path, source: str, name: str | None) -> Installation:
    """`source` is an interpreter or its environment, or else a version or wheel to install."""
    path = Path(source).expanduser().absolute()  # Not resolved: a link's place picks its packages.
    if path.suffix == ".whl" and path.is_file():
        return _install(
            folder, str(path), name or path.name.split("-")[min(1, path.name.count("-"))]
        )
    if VERSION.fullmatch(source):
        return _install(folder, f"paddlepaddle=={source}", name or source)
    python = path / "bin/python" if path.is_dir() else Path(shutil.which(source) or path).absolute()
    if not python.is_file():
        raise Invalid("source", f"{source} is no version, wheel, interpreter or environment")
    version = _version(python)
    return _record(_free_place(folder, name or version), version, python)


def remove(folder: Path, name: str) -> None:
    """An environment goes with it only if `add` made it."""
    if find(folder, name).python is None:
        raise Conflict(f"{name} is the Paddle that fuzzsvc itself is installed with")
    shutil.rmtree(folder / name)


def _install(folder: Path, requirement: str, name: str) -> Installation:
    place = _free_place(folder, name)
    environment = place / "environment"
    python = environment / "bin/python"
    # Paddle 2 was built against NumPy 1, and every release imports setuptools undeclared.
    numpy = "numpy<2" if re.search(r"paddlepaddle(==|-)2\.", requirement) else "numpy"
    pip = [sys.executable, "-m", "pip", "--python", str(python)]
    steps = (
        [sys.executable, "-m", "venv", "--clear", "--without-pip", str(environment)],
        [*pip, "install", "--quiet", requirement, numpy, "setuptools"],
    )
    try:
        for step in steps:
            if subprocess.run(step, stdout=sys.stderr).returncode:
                raise Invalid("source", f"{requirement} could not be installed; see above")
        return _record(place, _version(python), python)
    except BaseException:
        shutil.rmtree(environment, ignore_errors=True)
        raise


def _free_place(folder: Path, name: str) -> Path:
    if not NAME.fullmatch(name) or name == "default":
        raise Invalid("name", "use up to 64 letters, digits and . _ + -, and not `default`")
    if name in installed(folder):
        raise Conflict(f"there is already a build {name!r}; choose another with --name")
    return folder.absolute() / name


def _version(python: Path) -> str:
    """Raises SandboxError unless it has a Paddle with oneDNN."""
    with Sandbox(str(python)) as sandbox:
        return str(sandbox.environment["paddle_version"])


def _record(place: Path, version: str, python: Path) -> Installation:
    installation = Installation(name=place.name, version=version, python=str(python))
    place.mkdir(parents=True, exist_ok=True)
    draft = place / f"{RECORD}.new"  # Workers read the folder at any moment.
    draft.write_text(installation.model_dump_json(indent=2))
    draft.replace(place / RECORD)
    return installation
