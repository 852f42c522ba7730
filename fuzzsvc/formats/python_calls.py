"""One op as its public call, and values as Python."""

import ast
import json
import math
from collections.abc import Mapping
from functools import cache
from typing import Any

from fuzzsvc.formats.native import Step
from fuzzsvc.ops.forms import Code
from fuzzsvc.ops.shapes import TYPE_NAMES


def literal(value: Any) -> str:
    if isinstance(value, Code):
        return value
    if isinstance(value, list | tuple):
        return f"[{', '.join(map(literal, value))}]"
    if isinstance(value, str):
        return json.dumps(value)
    if isinstance(value, float) and not math.isfinite(value):
        return f'float("{value}")'
    return repr(value)


def write_call(text: str, step: Step, variables: Mapping[str, str]) -> str:
    """Fill in one of a form's calls. Keywords that have the function's default are left out."""
    op, node, form = step
    declaration = form.declaration
    values = {**form.values(node)}
    for attribute in form.attributes:
        if attribute.type == "dtype" and attribute.source:
            values[attribute.source] = TYPE_NAMES.get(values[attribute.source])
    for slot, marks in declaration.input_slots.items():
        names = [Code(variables.get(name)) for name in op.inputs.get(slot, ())]
        values[slot] = None if not names else names if "*" in marks else names[0]

    def evaluate(part: ast.expr) -> Any:
        match part:
            case ast.Name(name):
                return values.get(name, Code(variables.get(name, name)))
            case ast.Constant(value):
                return value
            case ast.BoolOp(ast.Or(), choices):
                return next((each for each in map(evaluate, choices) if each is not None), None)
            case ast.Attribute(owner, name):
                return Code(f"{evaluate(owner)}.{name}")
            case ast.Subscript(owner, index):
                return Code(f"{evaluate(owner)}[{evaluate(index)}]")
            case ast.Starred(items):
                return Code(literal(evaluate(items))[1:-1])
            case ast.Call(function, arguments, keywords):
                written = [literal(evaluate(each)) for each in arguments]
                written += filter(None, map(keyword, keywords))
                return Code(f"{_dotted(function) or evaluate(function)}({', '.join(written)})")
        raise AssertionError(f"a form's call cannot hold {ast.unparse(part)}")

    def _dotted(function: ast.expr) -> str | None:
        """A function may be named like an attribute of the op."""
        name = ast.unparse(function)
        return name if name.startswith(("paddle.", "F.", "nn.")) else None

    def keyword(argument: ast.keyword) -> str | None:
        part, default = argument.value, None
        if isinstance(part, ast.BinOp):
            default = ast.literal_eval(part.right)
            part = part.left
        elif isinstance(
            last := part.values[-1] if isinstance(part, ast.BoolOp) else part, ast.Name
        ):
            attribute = declaration.attributes.get(last.id)
            default = attribute.default if attribute and not attribute.required else None
        value = evaluate(part)
        return None if value is None or value == default else f"{argument.arg}={literal(value)}"

    return literal(evaluate(_parsed(text)))


@cache
def _parsed(text: str) -> ast.expr:
    return ast.parse(text, mode="eval").body
