"""Fills in the templates beside this file. Every value enters as a Python literal."""

import re
import sys
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

import numpy as np
from jinja2 import Environment, FileSystemLoader, StrictUndefined

from fuzzsvc.formats import python_calls
from fuzzsvc.ir.writing import flat_values


def literal(value: Any) -> str:
    if isinstance(value, np.ndarray):
        flat = f'np.array({literal(flat_values(value))}, "{value.dtype}")'
        return flat if value.ndim == 1 else f"{flat}.reshape({list(value.shape)})"
    if isinstance(value, Mapping):
        pairs = (f"{literal(key)}: {literal(each)}" for key, each in value.items())
        return f"{{{', '.join(pairs)}}}"
    if isinstance(value, list | tuple):
        return f"[{', '.join(map(literal, value))}]"
    return python_calls.literal(value)


def prose(text: str) -> str:
    """For a docstring."""
    return re.sub(r'[\\"\x00-\x1f]', " ", text)


def standard_imports(statements: Iterable[str]) -> str:
    own = sorted(filter(_is_standard, set(statements)))
    modules = [each.removeprefix("import ") for each in own if each.startswith("import ")]
    return "\n".join([f"import {', '.join(modules)}", *own[: len(own) - len(modules)]])


def other_imports(statements: Iterable[str]) -> str:
    others = {each for each in statements if not _is_standard(each)}
    return "\n".join(sorted(others, key=lambda each: (each.startswith("from "), each)))


def _is_standard(statement: str) -> bool:
    return re.split(r"[ .]", statement)[1] in sys.stdlib_module_names


_templates = Environment(
    loader=FileSystemLoader(Path(__file__).with_name("templates")),
    trim_blocks=True,
    keep_trailing_newline=True,
    undefined=StrictUndefined,
)
_templates.filters |= {
    each.__name__: each for each in (literal, prose, standard_imports, other_imports)
}


def render(template: str, **values: Any) -> str:
    return _templates.get_template(f"{template}.py.jinja").render(values)
