"""How an op is declared. Generation, validity, reduction and triggers all read this."""

import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, NamedTuple

from fuzzsvc.ir.errors import InvalidProgram
from fuzzsvc.ir.limits import MAX_RANK
from fuzzsvc.ir.tensor import Array, Lod, Shape, TensorConfig

if TYPE_CHECKING:
    from fuzzsvc.ops.builder import Builder, Value
    from fuzzsvc.ops.forms import Form

FLOATS = ("float32", "float64")
INDICES = ("int32", "int64")
NUMBERS = (*FLOATS, *INDICES)
# The predictor cannot hand back int16, and few plain kernels take float16.
ANY_TYPE = (*NUMBERS, "int8", "uint8", "bool")

HALF = ("float16",)
BYTES = ("int8", "uint8")

Interval = tuple[float, float]


class Signature(NamedTuple):
    """What is known of a tensor without computing it."""

    shape: Shape
    dtype: str = "float32"
    lod: Lod = ()
    # Where its values come from, so that indices and sizes held in tensors can be checked:
    source: TensorConfig | None = None  # an input or weight,
    producer: "Node | None" = None  # or an op.
    name: str = ""

    @property
    def rank(self) -> int:
        return len(self.shape)


@dataclass(frozen=True, slots=True)
class Attribute:
    """The default is Paddle's, and its Python type is the attribute's type."""

    default: Any
    choices: Sequence[Any] = ()  # Worth drawing. For text, the only values allowed.
    element: type | None = None  # Of a list whose default is empty.
    required: bool = False  # Paddle has no default; `default` only gives the type.
    layout: bool = False  # Says where the channels are. The default is channels first.
    holds_sizes: bool = False  # Its numbers are dimensions, and shrink with the tensors.
    # Any other value would mean training, or something that only one side honours. Submitted
    # programs must keep this default, which need not be Paddle's.
    fixed: bool = False
    # The name under which a sibling has the same attribute, so that triggers can match both.
    alias: str | None = None
    pattern: re.Pattern[str] | None = None  # Text that is allowed besides the choices.


@dataclass(slots=True, eq=False)
class Node:
    """An op as its shape rule sees it: defaults filled in, operands described."""

    type: str
    operands: Mapping[str, Sequence[Signature]]
    attrs: Mapping[str, Any]
    result: Array | None = None  # Kept once validation has had to compute it.

    def __getitem__(self, slot: str) -> Signature:
        return self.operands[slot][0]

    def __contains__(self, slot: str) -> bool:
        return slot in self.operands


# A shape stands for the first output slot, with the first operand's data type.
Inferred = Shape | Signature | Mapping[str, Signature | Sequence[Signature]]
Operands = Mapping[str, Sequence[Array]]
# A trait of one operand is keyed by its slot and a label: ("X", "is broadcast").
Traits = dict[str | tuple[str, str], int | bool]


@dataclass(frozen=True, slots=True)
class Declaration:
    """Slots are named in one string: `X` is required, `X?` optional, `X*` a list, `X*?` both."""

    type: str
    # Siblings share a family: same slots and shape rule, so one can stand in for another.
    family: str
    inputs: str
    # Optional outputs, such as XShape, are by-products: built, but never fetched or consumed.
    outputs: str
    infer: Callable[[Node], Inferred]
    attributes: Mapping[str, Attribute] = field(default_factory=dict)
    dtypes: tuple[str, ...] = FLOATS  # Of the first operand.
    # Also accepted there, but too rare in models to be worth drawing.
    rare_dtypes: tuple[str, ...] = ()
    ranks: tuple[int, int] = (0, MAX_RANK)  # The least and most of the first operand.
    # Adds the op on top of a value of a fitting rank and type, choosing attributes and other
    # operands. An op with one operand and free attributes needs none.
    grow: "Callable[[Builder, str, Value], Value] | None" = None
    # Labels for triggers. A number is a named size ("the inner dimension"); a boolean is a whole
    # clause ("the padding is uneven"), true only in the unusual case.
    traits: Callable[[Node], Traits] | None = None
    # The output, or a list of them, computed in NumPy as Paddle's documentation defines it, even
    # where the plain kernel does otherwise. Floats arrive as float64, and must not be written to.
    # The result is given the inferred shape, so only the order of its elements matters.
    reference: Callable[[Operands, Node], Array | list[Array]] | None = None
    # It only moves, selects or compares values, so it adds no rounding error.
    exact: bool = False
    # Above 0, its error is not relative to its result, but to 1 or to its operands, whichever is
    # larger: exp(x) - 1, tanh, or a softplus that cancels x. 1 is two units in the last place.
    approximation_error: float = 0.0
    # It records a scale of a quantised model, and rounds to it or back from it.
    quantizes: bool = False
    # A rounding error in an operand can change the result by a whole step: floor, comparisons.
    discontinuous: bool = False
    # By slot, the values for which the result is finite and meaningful. Generation keeps to them.
    domain: Mapping[str, Interval] = field(default_factory=dict)
    # Bounds on the result, from bounds on each slot.
    # Without it, an exact op keeps the bounds of its first slot.
    interval: Callable[[Node, Mapping[str, Interval]], Interval] | None = None
    # It yields positions along an axis, and this gives the length of that axis.
    positions: Callable[[Node], int] | None = None
    reads_values: bool = True  # False if it only looks at the shapes of its operands.
    # By-products that must be named like an operand, because Paddle updates it in place.
    aliases: Mapping[str, str] = field(default_factory=dict)
    # Whether, with these attributes, it does update those operands. It then ignores their values.
    updates: Callable[[Mapping[str, Any]], bool] | None = None
    # Its values decide how many rows its result has. The shape rule gives the most.
    selects_rows: bool = False
    # How Paddle 3 says it. `forms.form` adds them, and a node takes the first that fits it.
    forms: "list[Form]" = field(default_factory=list)
    defaults: Mapping[str, Any] = field(init=False)
    input_slots: Mapping[str, str] = field(init=False)
    output_slots: Mapping[str, str] = field(init=False)

    def __post_init__(self) -> None:
        for name, slots in (("input_slots", self.inputs), ("output_slots", self.outputs)):
            marks = {slot.rstrip("?*"): slot[len(slot.rstrip("?*")) :] for slot in slots.split()}
            object.__setattr__(self, name, marks)
        defaults = {name: attribute.default for name, attribute in self.attributes.items()}
        object.__setattr__(self, "defaults", defaults)


DECLARATIONS: dict[str, Declaration] = {}


def declare(types: str, **fields: Any) -> None:
    """Declare one op, or several that differ only in name. The family defaults to the first."""
    for op_type in types.split():
        DECLARATIONS[op_type] = Declaration(op_type, **{"family": types.split()[0], **fields})


def require(holds: object, rule: str, reason: str) -> None:
    if not holds:
        raise InvalidProgram(rule, reason)


def require_same(first: int, second: int, rule: str, what: str) -> None:
    """Use this whenever two sizes must agree: the reducer repairs shapes from the pair."""
    if first != second:
        raise InvalidProgram(rule, f"{what} differ: {first} and {second}", (first, second))
