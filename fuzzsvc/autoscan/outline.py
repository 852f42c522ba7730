"""What a test file aims at, as far as its source shows without running it."""

import ast
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple


class Outline(NamedTuple):
    description: str
    ops: tuple[str, ...] = ()
    passes: tuple[str, ...] = ()


def outline(path: Path) -> Outline:
    try:
        tree = ast.parse(path.read_bytes())
    except (OSError, SyntaxError, ValueError, RecursionError, MemoryError):
        return Outline(f"Test file {path.name}")  # Loading it says what is wrong.
    named = list(_named_values(tree))
    ops = _texts(named, "OpConfig", "op_type", "op_names")
    passes = _texts(named, "passes", "pass_list")
    aim = f": {', '.join(passes or ops)}" if passes or ops else ""
    return Outline(f"Test file {path.name}{aim}", ops, passes)


def _named_values(tree: ast.AST) -> Iterator[tuple[object, ast.expr]]:
    """Keyword arguments, dictionary entries, each OpConfig's type and a PassTest's passes."""
    for node in ast.walk(tree):
        match node:
            case ast.keyword(arg=name, value=value):
                yield name, value
            case ast.Dict(keys=keys, values=values):
                for key, value in zip(keys, values, strict=True):
                    if isinstance(key, ast.Constant):
                        yield key.value, value
            case ast.Call(func=ast.Name(id="OpConfig"), args=arguments, keywords=keywords):
                types = arguments[:1] + [each.value for each in keywords if each.arg == "type"]
                yield from (("OpConfig", value) for value in types)
            case ast.Assign(targets=[ast.Attribute(attr="pass_list")], value=value):
                yield "pass_list", value
            case ast.Assign(targets=[ast.Attribute(attr="pass_attr_list")], value=ast.List(items)):
                tables = (item for item in items if isinstance(item, ast.Dict))
                yield from (("pass_list", key) for table in tables for key in table.keys if key)


def _texts(named: list[tuple[object, ast.expr]], *names: str) -> tuple[str, ...]:
    texts = {
        item.value
        for name, value in named
        if name in names
        for item in (value.elts if isinstance(value, ast.List | ast.Tuple) else [value])
        if isinstance(item, ast.Constant) and isinstance(item.value, str) and item.value
    }
    return tuple(sorted(texts))
