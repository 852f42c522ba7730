"""How an op is declared. Generation, validity, reduction and triggers all read this."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, NamedTuple

from fuzzsvc.ir.errors import InvalidProgram
from fuzzsvc.ir.tensor import Array, Lod, Shape, TensorConfig

if TYPE_CHECKING:
    from fuzzsvc.ops.builder import Builder, Value

FLOATS = ("float32", "float64")
NUMBERS = (*FLOATS, "int32", "int64")


class Signature(NamedTuple):
    """What is known of a tensor without computing it."""

    shape: Shape
    dtype: str = "float32"
    lod: Lod = ()
    source: TensorConfig | None = (
        None  # Set for inputs and weights, so that indices can be checked.
    )


@dataclass(frozen=True, slots=True)
class Attribute:
    """The default is Paddle's, and its Python type is the attribute's type."""

    default: Any
    choices: Sequence[Any] = ()  # Worth drawing. For text, the only values allowed.
    element: type | None = None  # Of a list whose default is empty.
    required: bool = False  # Paddle has no default; `default` only gives the type.
    layout: bool = False  # Says where the channels are. The default is channels first.
    holds_sizes: bool = False  # Its numbers are dimensions, and shrink with the tensors.


@dataclass(frozen=True, slots=True)
class Node:
    """An op as its shape rule sees it: defaults filled in, operands described."""

    type: str
    operands: Mapping[str, Sequence[Signature]]
    attrs: Mapping[str, Any]

    def __getitem__(self, slot: str) -> Signature:
        return self.operands[slot][0]

    def __contains__(self, slot: str) -> bool:
        return slot in self.operands


# A shape stands for the first output slot, with the first operand's data type.
Inferred = Shape | Signature | Mapping[str, Signature | Sequence[Signature]]
Operands = Mapping[str, Sequence[Array]]


@dataclass(frozen=True, slots=True)
class Declaration:
    """Slots are named in one string each: `X` is required, `X?` optional, `X*` a list."""

    type: str
    # Siblings share a family: same slots and shape rule, so one can stand in for another.
    family: str
    inputs: str
    # Optional outputs, such as XShape, are by-products: built, but never fetched or consumed.
    outputs: str
    infer: Callable[[Node], Inferred]
    attributes: Mapping[str, Attribute] = field(default_factory=dict)
    dtypes: tuple[str, ...] = FLOATS  # Of the first operand.
    # Adds the op on top of a value (or on a new input), choosing attributes and other operands.
    grow: "Callable[[Builder, str, Value | None], Value] | None" = None
    # Words for triggers. A number is a named size ("the inner dimension"); a boolean is a whole
    # clause ("X is broadcast"), true only in the unusual case.
    traits: Callable[[Node], Mapping[str, int | bool]] | None = None
    # The first output, computed in NumPy. Floats arrive as float64.
    reference: Callable[[Operands, Mapping[str, Any]], Array] | None = None
    # It only moves, selects or compares values, so it adds no rounding error.
    exact: bool = False
    # It is approximated to an absolute error near 1, not a relative one: exp(x) - 1, erf, tanh.
    approximated: bool = False
    input_slots: Mapping[str, str] = field(init=False)
    output_slots: Mapping[str, str] = field(init=False)

    def __post_init__(self) -> None:
        for name, slots in (("input_slots", self.inputs), ("output_slots", self.outputs)):
            marks = {slot.rstrip("?*"): slot[len(slot.rstrip("?*")) :] for slot in slots.split()}
            object.__setattr__(self, name, marks)

    @property
    def defaults(self) -> dict[str, Any]:
        return {name: attribute.default for name, attribute in self.attributes.items()}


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
