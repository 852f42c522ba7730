"""An op's Paddle 3 form: its public call, and the PIR op that `paddle.jit.save` writes for it.

    form("leaky_relu", "F.leaky_relu(X, negative_slope=alpha|0.01)",
         "leaky_relu(X) negative_slope=alpha:f64@4")

Both texts name the declaration's slots and attributes. docs/formats.md gives their notation.
"""

import ast
import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, NamedTuple

from fuzzsvc.ir.tensor import Shape
from fuzzsvc.ops.declaration import DECLARATIONS, Declaration, Node, Signature
from fuzzsvc.ops.inference import first_operand

# Operands that PIR makes of an attribute: with `full_int_array`, or with `full` in that type.
CONSTANTS = ("ints", "int32", "int64", "float32")
PIR_TEXT = re.compile(r"(\w+)\((.*?)\)(.*?)(?:->(.*))?", re.DOTALL)
ATTRIBUTE_TEXT = re.compile(r"(\w+)(?:=([^:]+))?(?::(\w+)(?:@(\d))?)?")

Values = Mapping[str, Any]


class Code(str):
    """A derived value that the public call shows as it is, without quotes."""


class PirOperand(NamedTuple):
    slot: str  # Whose tensor it is, if the node has that slot.
    source: str  # Else the value that a constant is made of.
    kind: str


class PirAttribute(NamedTuple):
    name: str
    source: str  # The value that it takes; empty if it is always `literal`.
    literal: Any
    type: str  # PIR's name for it, or for its elements; empty for that of the Python value.
    since: int  # Formats before this version have 32 bits for the 64 of `type`.


@dataclass(frozen=True, eq=False)
class Form:
    """A node has it only if it leaves all that the form does not name at its default."""

    declaration: Declaration = field(repr=False)
    call: str
    pir: str
    given: Values = field(default_factory=dict)  # Attributes that must have these values.
    when: Callable[[Node], object] | None = None  # Any further condition.
    # Values for the two texts, besides or in place of the attributes.
    derive: Callable[[Node], Values] | None = None
    covers: str = ""  # Attributes that the texts leave out, as `derive` reads them or none matters.
    # The way back from `derive`: attributes, from a node that holds what the PIR text names.
    restore: Callable[[Node], Values] | None = None
    # The PIR op's other results. A list stands for a list of tensors.
    by_products: Callable[[Node, Shape], Sequence[Signature | list[Signature]]] | None = None
    # The shape of a result as the model states it, where Dynamic's arithmetic does not give that.
    saved_shape: Callable[[Node, Shape], Iterable[int]] | None = None
    # For an op that only a Layer makes: the call that builds it, and its parameters by name.
    layer: str = ""
    parameters: Callable[[Node], Mapping[str, Signature]] | None = None

    @cached_property
    def _parts(self) -> tuple[str, ...]:
        parts = PIR_TEXT.fullmatch(self.pir)
        assert parts, self.pir
        return parts.groups("")

    @property
    def op(self) -> str:
        """PIR's name for it, without `pd_op.`."""
        return self._parts[0]

    @property
    def expression(self) -> str:
        return self.call.partition(" -> ")[0]

    @cached_property
    def returned(self) -> str:
        """What the call's value is unpacked into, with each output slot in braces."""
        slots = self.declaration.output_slots
        usual = ", ".join(
            f"[{each}]" if "*" in slots.get(each, "") else each for each in self.results
        )
        return re.sub(r"[A-Za-z]\w*", r"{\g<0>}", self.call.partition(" -> ")[2] or usual)

    @cached_property
    def operands(self) -> list[PirOperand]:
        return [_operand(text) for text in self._parts[1].replace(",", " ").split()]

    @cached_property
    def attributes(self) -> list[PirAttribute]:
        return [_attribute(text) for text in self._parts[2].split()]

    @cached_property
    def results(self) -> list[str]:
        """Output slots in PIR's order. By-products follow them, or stand where a `?` does."""
        slots = self.declaration.output_slots
        return self._parts[3].split() or [slot for slot in slots if "?" not in slots[slot]]

    @cached_property
    def _slots(self) -> set[str]:
        return {operand.slot for operand in self.operands}

    @cached_property
    def _pinned(self) -> Values:
        free = {each.source for each in self.operands} | {each.source for each in self.attributes}
        free.update(self.covers.split())
        defaults = self.declaration.defaults
        return {**{name: defaults[name] for name in defaults if name not in free}, **self.given}

    def fits(self, node: Node) -> bool:
        first = first_operand(node)
        return (
            node.operands.keys() <= self._slots
            # Public calls refuse many rare types, and the tests draw none.
            and not (first and first.dtype in self.declaration.rare_dtypes)
            and all(_plain(node.attrs[name]) == value for name, value in self._pinned.items())
            and (not self.when or bool(self.when(node)))
        )

    def values(self, node: Node) -> Values:
        return {**node.attrs, **self.derive(node)} if self.derive else node.attrs


# By PIR's name less the `_` of an op that works in place, in the order of preference.
FORMS: dict[str, list[Form]] = {}


def form(types: str, call: str, pir: str, **fields: Any) -> None:
    """Give a form to one declared op or several. `{}` in a text stands for the op's name."""
    for op_type in types.split():
        declaration = DECLARATIONS[op_type]
        made = Form(declaration, call.replace("{}", op_type), pir.replace("{}", op_type), **fields)
        declaration.forms.append(made)
        FORMS.setdefault(made.op.rstrip("_"), []).append(made)


def form_of(node: Node) -> Form | None:
    """None if no public call makes this node."""
    return next((each for each in DECLARATIONS[node.type].forms if each.fits(node)), None)


def lists_sizes(node: Node) -> bool:
    """A condition for the calls that, in eager mode, take a tensor of one size for a number."""
    named = (each for form in DECLARATIONS[node.type].forms for each in form.operands)
    return all(
        node[slot].shape > (1,) for slot, _, kind in named if kind == "ints" and slot in node
    )


def _operand(text: str) -> PirOperand:
    names, _, kind = text.partition(":")
    if kind in CONSTANTS:
        slot, _, source = names.rpartition("|")
        return PirOperand(slot, source, kind)
    return PirOperand(names.strip("-"), "", kind)


def _attribute(text: str) -> PirAttribute:
    parts = ATTRIBUTE_TEXT.fullmatch(text)
    assert parts, text
    name, source, kind, since = parts.groups("")
    source = source or name
    if source.isidentifier() and source not in ("True", "False"):
        return PirAttribute(name, source, None, kind, int(since or 0))
    return PirAttribute(name, "", ast.literal_eval(source), kind, int(since or 0))


def _plain(value: Any) -> Any:
    return list(value) if isinstance(value, tuple) else value
