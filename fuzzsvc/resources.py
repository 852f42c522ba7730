"""Where the folders that ship beside the code are."""

from pathlib import Path
from typing import Literal


def resource_folder(name: Literal["programs", "web", "migrations"]) -> Path:
    """A wheel carries these inside the package; a checkout keeps them next to it."""
    package = Path(__file__).parent
    return package / name if (package / name).is_dir() else package.parent / name
