"""Reads what a `check` is given: programs and models."""

from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from fuzzsvc.cli.errors import BadInput
from fuzzsvc.cli.program_files import read_programs
from fuzzsvc.ir.program import ProgramConfig
from fuzzsvc.models.model import Model
from fuzzsvc.models.reading import is_model, read_model


class Subjects(NamedTuple):
    """Each with its label."""

    programs: Sequence[tuple[str, ProgramConfig]] = ()
    models: Sequence[tuple[str, Model]] = ()


def read_subjects(paths: Sequence[Path], inputs: Sequence[Path], shapes: Sequence[str]) -> Subjects:
    """Raises BadInput and InvalidModel."""
    models = [path for path in dict.fromkeys(paths) if is_model(path)]
    programs = read_programs(path for path in paths if path not in models)
    if (inputs or shapes) and not models:
        raise BadInput("--inputs and --shape are for a model; a program holds its own inputs")
    return Subjects(programs, [(str(path), read_model(path, inputs, shapes)) for path in models])
