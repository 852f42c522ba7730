"""The `.pdmodel` of Paddle 2: a ProgramDesc. The field numbers are those of framework.proto."""

from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import islice
from typing import Any

from fuzzsvc.formats.pir_schema import shortest
from fuzzsvc.ir.names import renamed_slots
from fuzzsvc.ir.program import OpConfig, ProgramConfig, RunConfig, Slots
from fuzzsvc.ir.tensor import TensorConfig
from fuzzsvc.models.errors import InvalidModel
from fuzzsvc.models.graphs.graph import Feeds, Graph, Op, Piece, TensorType
from fuzzsvc.models.graphs.protobuf import Message, field, fields
from fuzzsvc.models.graphs.vetting import vet_depth, vet_ops
from fuzzsvc.ops.attributes import BOOKKEEPING
from fuzzsvc.ops.catalog import DECLARATIONS
from fuzzsvc.ops.declaration import require
from fuzzsvc.ops.shapes import TYPE_NAMES
from fuzzsvc.runner.encoding import ONEDNN_SWITCHES
from fuzzsvc.transform.edits import main_results

BLOCKS = 1  # Of a ProgramDesc.
VARIABLES, OPS = 3, 4  # Of a BlockDesc.
INPUTS, OUTPUTS, TYPE, ATTRIBUTES = 1, 2, 3, 4  # Of an OpDesc.
NAME, VARIABLE_TYPE, PERSISTABLE = 1, 2, 3  # Of a VarDesc.
SUB_BLOCK = 12  # Of an attribute.
DENSE_TENSOR, FEED_MINIBATCH, FETCH_LIST = 7, 9, 10

# By AttrType. The others name blocks and variables.
ATTRIBUTE_VALUES: dict[int, Callable[[Message], Any]] = {
    0: lambda each: each.integer(3),
    1: lambda each: shortest(each.floats(4)[-1]),
    2: lambda each: each.text(5),
    3: lambda each: each.integers(6),
    4: lambda each: list(map(shortest, each.floats(7))),
    5: lambda each: each.texts(8),
    6: lambda each: bool(each.integer(10)),
    7: lambda each: list(map(bool, each.integers(11))),
    9: lambda each: each.integer(13),
    11: lambda each: each.integers(15),
    12: lambda each: each.doubles(16),
    15: lambda each: each.doubles(19)[-1],
    16: lambda each: _scalar(each.message(20)),
    17: lambda each: list(map(_scalar, each.messages(21))),
}


class LegacyGraph(Graph):
    format = "legacy"

    def __init__(self, content: bytes) -> None:
        self._program = Message(content)
        self._blocks = self._program.messages(BLOCKS)
        self._block_ops = [block.messages(OPS) for block in self._blocks]
        vet_ops(op.text(TYPE) for ops in self._block_ops for op in ops)
        self._variables = {each.text(NAME): each for each in self._blocks[0].messages(VARIABLES)}
        self.weights = {
            name: self._tensor_type(name, "weight")
            for name, each in self._variables.items()
            if each.integer(PERSISTABLE) and _kind(each) == DENSE_TENSOR
        }
        self._spelled = [op for op in self._block_ops[0] if op.text(TYPE) not in ("feed", "fetch")]
        self.ops = list(map(self._op, self._spelled))
        feeds = self._columns("feed", OUTPUTS)
        self.inputs = {name: self._tensor_type(name, "input") for name in feeds}
        self.outputs = self._columns("fetch", INPUTS)
        self.require_outputs()
        # A branch that is not taken leaves its results empty.
        unsure = {name for op in self.ops if "conditional_block" in op.type for name in op.writes}
        self.tensors = {
            name: found
            for name, each in self._variables.items()
            if (found := _tensor_type(each))
            and len(self.writers[name]) + (name in self.inputs) == 1
            and name not in unsure
        }

    def write(self, piece: Piece, plain: bool = False) -> bytes:
        def spell(ops: Sequence[Message]) -> bytes:
            return fields(OPS, (_without_switches(op) if plain else op.content for op in ops))

        if piece is self.whole:
            used, outermost = range(len(self._blocks)), self._blocks[0].without(OPS)
            outermost += spell(self._block_ops[0])
        else:
            kept = [self._spelled[each] for each in piece.ops]
            used = {index for op in kept for index in self._blocks_of(op)}  # type: ignore[assignment]
            outermost = self._outermost(piece, spell(kept))
        inner = (
            block.without(OPS) + spell(ops) if index in used else block.without(OPS, VARIABLES)
            for index, (block, ops) in enumerate(zip(self._blocks, self._block_ops, strict=True))
            if index
        )
        return fields(BLOCKS, [outermost, *inner]) + self._program.without(BLOCKS)

    def to_program(
        self,
        piece: Piece,
        weights: Feeds,
        runs: Sequence[Feeds],
        verbatim: Collection[str] | None,
        open_trips: int | None,
    ) -> ProgramConfig:
        """A block's ops stand in its place, once. That keeps the faults of their own kernels."""
        spelled = [op for each in piece.ops for op in self._flattened(self._spelled[each])]
        ops = [_op_config(op, self.tensors) for op in spelled if op.text(TYPE) != "select_input"]
        if spelled != [self._spelled[each] for each in piece.ops]:
            ops = _written_once(ops, weights)
        read = {name for op in ops for name in op.reads()}
        ends = (name for op in ops for name in main_results(op) if name not in read)
        written = {name for op in ops for name in op.writes()}
        return ProgramConfig(
            tuple(ops),
            {name: TensorConfig(*self._tensor_type(name, "input")) for name in piece.inputs},
            {name: TensorConfig.of(each) for name, each in weights.items()},
            piece.outputs if written.issuperset(piece.outputs) else tuple(ends),
            tuple(RunConfig({name: TensorConfig.of(run[name]) for name in run}) for run in runs),
        )

    def _flattened(self, op: Message) -> list[Message]:
        inner = [
            each for index in islice(self._blocks_of(op), 1) for each in self._block_ops[index]
        ]
        return [flat for each in inner for flat in self._flattened(each)] or [op]

    def _outermost(self, piece: Piece, ops: bytes) -> bytes:
        names = {
            name for each in piece.ops for name in self.ops[each].reads + self.ops[each].writes
        }
        variables = [each.content for name, each in self._variables.items() if name in names]
        variables += [_holder("feed", FEED_MINIBATCH), _holder("fetch", FETCH_LIST)]
        feeds = (_port("feed", "feed", name, n) for n, name in enumerate(piece.inputs))
        fetches = (_port("fetch", name, "fetch", n) for n, name in enumerate(piece.outputs))
        head = self._blocks[0].without(VARIABLES, OPS) + fields(VARIABLES, variables)
        return head + fields(OPS, feeds) + ops + fields(OPS, fetches)

    def _op(self, spelled: Message) -> Op:
        ops = [spelled, *(op for each in self._blocks_of(spelled) for op in self._block_ops[each])]

        def names(side: int) -> tuple[str, ...]:
            listed = (name for op in ops for slot in _slots(op, side).values() for name in slot)
            return tuple(name for name in dict.fromkeys(listed) if name in self._variables)

        # batch_norm "writes" its statistics.
        writes = tuple(name for name in names(OUTPUTS) if name not in self.weights)
        # A block may leave a variable as it was, and an array keeps its other members.
        keeps = len(ops) > 1 or spelled.text(TYPE) == "write_to_array"
        attributes = spelled.messages(ATTRIBUTES)
        held = (name for each in attributes for name in each.texts(17) + each.texts(18))
        scope = next((each.text(5) for each in attributes if each.text(NAME) == "op_namescope"), "")
        reads = (*names(INPUTS), *held, *writes * keeps)
        settings = [each.content for each in attributes if each.text(NAME) not in BOOKKEEPING]
        own, *holds = (each.text(TYPE) for each in ops)
        return Op(own, reads, writes, scope.strip("/"), str(settings), tuple(holds))

    def _blocks_of(self, op: Message) -> Iterator[int]:
        """At any depth."""
        seen, level, depth = set[int](), [op], 0
        while level:
            vet_depth(depth)
            attributes = (each for op in level for each in op.messages(ATTRIBUTES))
            found = {index for each in attributes for index in each.integers(SUB_BLOCK)}
            if found & seen or min(found, default=1) < 1:
                raise InvalidModel("one of its blocks holds itself")
            yield from sorted(found)
            seen |= found
            level, depth = [op for each in found for op in self._block_ops[each]], depth + 1

    def _columns(self, op_type: str, side: int) -> list[str]:
        ports = (op for op in self._block_ops[0] if op.text(TYPE) == op_type)
        ordered = sorted(ports, key=lambda op: _attributes(op)["col"])
        return [next(iter(_slots(op, side).values()))[0] for op in ordered]

    def _tensor_type(self, name: str, what: str) -> TensorType:
        if not (found := _tensor_type(self._variables[name])):
            raise InvalidModel(f"the {what} {name!r:.60} is no tensor of a supported type")
        return found


def _kind(variable: Message) -> int:
    return variable.message(VARIABLE_TYPE).integer(1)


def _tensor_type(variable: Message) -> TensorType | None:
    tensor = variable.message(VARIABLE_TYPE).message(3).message(1)
    dtype = TYPE_NAMES.get(tensor.integer(1))
    is_tensor = _kind(variable) == DENSE_TENSOR
    return TensorType(tuple(tensor.integers(2)), dtype) if is_tensor and dtype else None


def _slots(op: Message, side: int) -> Slots:
    return {slot.text(1): names for slot in op.messages(side) if (names := tuple(slot.texts(2)))}


def _attributes(op: Message) -> dict[str, Any]:
    values = {}
    for each in op.messages(ATTRIBUTES):
        name, read = each.text(NAME), ATTRIBUTE_VALUES.get(each.integer(2))
        require(read, "attribute", f"the {name} of {op.text(TYPE)} is a block or a variable")
        if read and name not in BOOKKEEPING:
            values[name] = read(each)
    return values


def _scalar(scalar: Message) -> Any:
    """A boolean, a whole number or a float."""
    return [*map(bool, scalar.integers(2)), *scalar.integers(3), *scalar.doubles(4)][-1]


def _op_config(op: Message, tensors: Mapping[str, TensorType]) -> OpConfig:
    """A declared op loses its defaults, and the switches for other devices."""
    attrs = _attributes(op)
    if declaration := DECLARATIONS.get(op.text(TYPE)):
        attrs = {
            name: attrs[name]
            for name, attribute in declaration.attributes.items()
            if name in attrs and (attribute.required or attrs[name] != attribute.default)
        }
    config = OpConfig(op.text(TYPE), _slots(op, INPUTS), _slots(op, OUTPUTS), attrs)
    dtypes = {name: tensors[name].dtype for name in config.writes() if name in tensors}
    return config if declaration else replace(config, output_dtypes=dtypes)


def _written_once(ops: Sequence[OpConfig], weights: Collection[str]) -> list[OpConfig]:
    """Blocks assign to variables again and again, and a program gives each value its own name."""
    names: dict[str, str] = {}
    renamed = []
    for index, op in enumerate(ops):
        inputs = renamed_slots(op.inputs, names)
        names |= {name: f"{name}.{index}" for name in op.writes() if name not in weights}
        dtypes = {names[name]: dtype for name, dtype in op.output_dtypes.items()}
        renamed.append(
            OpConfig(op.type, inputs, renamed_slots(op.outputs, names), op.attrs, dtypes)
        )
    return renamed


def _without_switches(op: Message) -> bytes:
    kept = (each for each in op.messages(ATTRIBUTES) if each.text(NAME) not in ONEDNN_SWITCHES)
    return op.without(ATTRIBUTES) + fields(ATTRIBUTES, (each.content for each in kept))


def _holder(name: str, kind: int) -> bytes:
    return field(NAME, name) + field(VARIABLE_TYPE, field(1, kind)) + field(PERSISTABLE, 1)


def _port(op_type: str, source: str, target: str, column: int) -> bytes:
    return (
        field(INPUTS, field(1, "X") + field(2, source))
        + field(OUTPUTS, field(1, "Out") + field(2, target))
        + field(TYPE, op_type)
        + field(ATTRIBUTES, field(NAME, "col") + field(2, 0) + field(3, column))
    )
