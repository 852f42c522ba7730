"""Takes functions out of our own source, so that scripts run and compare as the sandbox does.

The source is read and not imported, since the sandbox's side imports Paddle.
"""

import ast
from functools import cache
from pathlib import Path
from typing import NamedTuple

import fuzzsvc

ROOT = Path(fuzzsvc.__file__).parents[1]


class Excerpt(NamedTuple):
    imports: tuple[str, ...]  # Statements, of one name each.
    definitions: tuple[str, ...]  # Each comes after those that it uses.


@cache
def excerpt(*functions: str) -> Excerpt:
    """These, each a `module:name`, with all that they use and without annotations or comments."""
    imports: dict[str, None] = {}
    definitions: dict[str, None] = {}

    def take(module: str, name: str) -> None:
        match statement := _bindings(module).get(name):
            case ast.ImportFrom(module=str(origin)) if origin.startswith("fuzzsvc."):
                take(origin, name)
            case ast.Import() | ast.ImportFrom():
                imports[ast.unparse(statement)] = None
            case ast.FunctionDef() | ast.Assign():
                for used in ast.walk(statement):
                    if isinstance(used, ast.Name) and used.id != name:
                        take(module, used.id)
                definitions[ast.unparse(statement)] = None

    for function in functions:
        take(*function.split(":"))
    return Excerpt(tuple(imports), tuple(definitions))


@cache
def _bindings(module: str) -> dict[str, ast.stmt]:
    """The statement that binds each global name."""
    source = ROOT.joinpath(*module.split(".")).with_suffix(".py").read_text(encoding="utf-8")
    statements: dict[str, ast.stmt] = {}
    for statement in ast.parse(source).body:
        match statement:
            case ast.Import(names):
                statements |= {each.asname or each.name: ast.Import([each]) for each in names}
            case ast.ImportFrom(origin, names):
                statements |= {each.name: ast.ImportFrom(origin, [each], 0) for each in names}
            case ast.Assign([ast.Name(name)]):
                statements[name] = statement
            case ast.FunctionDef(name):
                statement.returns = None
                del statement.body[: bool(ast.get_docstring(statement))]
                for argument in statement.args.args:
                    argument.annotation = None
                statements[name] = statement
    return statements
