"""A `.json` model as a program of declared ops: the forms, read backwards."""

import json
import math
from collections.abc import Collection, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from fuzzsvc.formats.parameters import read_parameters
from fuzzsvc.formats.pir_schema import (
    VERSION,
    Json,
    printed_name,
    read_attributes,
    read_type,
    shortest,
)
from fuzzsvc.formats.pir_verbatim import rewritten, within
from fuzzsvc.ir import limits
from fuzzsvc.ir.blocks import needed, written
from fuzzsvc.ir.errors import InvalidProgram
from fuzzsvc.ir.names import renamed_ops
from fuzzsvc.ir.program import If, OpConfig, ProgramConfig, RunConfig, Scope, Verbatim, While
from fuzzsvc.ir.tensor import TYPE_CODES, TensorConfig
from fuzzsvc.ops.attributes import coerce
from fuzzsvc.ops.declaration import Node, require
from fuzzsvc.ops.forms import CONSTANTS, FORMS, Form, PirOperand

# No value of these changes what an op computes on the CPU, in inference.
IMMATERIAL = ("place", "seed", "fix_seed", "sparse")
PLUMBING = ("p", "1.data", "1.feed", "1.fetch", "0.combine", "0.split")
LARGEST = 2**31 - 1  # Attributes have 32 bits, and any larger end of a slice means the same.


@dataclass(frozen=True, slots=True)
class _Op:
    name: str  # As Paddle prints it.
    operands: list["_Value | None"]
    attributes: dict[str, Any]
    spelled: Json = field(default_factory=dict)


@dataclass(slots=True)
class _Value:
    names: tuple[str, ...]  # Several for a list.
    types: list[Json]
    producer: _Op | None = None
    is_list: bool = False
    is_verbatim: bool = False  # Its shape is then unknown to the ops that read it.

    def made_by(self, name: str) -> _Op | None:
        return self.producer if self.producer and self.producer.name == f"pd_op.{name}" else None


def from_model(
    model: bytes,
    parameters: bytes = b"",
    runs: Sequence[Mapping[str, TensorConfig]] = (),
    verbatim: Collection[str] | None = None,
    open_trips: int | None = None,
) -> ProgramConfig:
    """Inputs and weights keep their names. Raises InvalidProgram.

    Only declared ops and attributes get through, but shapes and limits are left to `validate`,
    for which `runs` must settle each dynamic input. For a model whose ops are vetted, `verbatim`
    lets the others through as they are, and with them those of the op types that it names.
    With `open_trips`, a loop whose trips depend on data makes that many, whatever the data.
    """
    try:
        content = json.loads(model)
        version = content["base_code"]["version"]
        require(version <= VERSION, "model-file", f"its format {version} is newer than {VERSION}")
        spelled = content["program"]["regions"][0]["blocks"][0]["ops"]
        reader = _Reader(spelled, version, verbatim, open_trips)
        weights = read_parameters(parameters, reader.parameters)
    except InvalidProgram:
        raise
    except (
        ValueError,
        LookupError,
        TypeError,
        AttributeError,
        OverflowError,
        RecursionError,
    ) as error:
        reason = f"it is no complete Paddle 3 model ({type(error).__name__}: {error})"
        raise InvalidProgram("model-file", reason) from error
    tensors = {name: TensorConfig.of(values) for name, values in weights.items()} | reader.constants
    outputs = tuple(name for _, name in sorted(reader.outputs))
    ops, read = needed(reader.ops, outputs)
    return ProgramConfig(
        tuple(_without_by_products(op, read) if op.verbatim else op for op in ops),
        reader.inputs,
        {name: tensor for name, tensor in tensors.items() if name in read},
        outputs,
        tuple(map(RunConfig, runs)) or (RunConfig(),),
    )


def _without_by_products(op: OpConfig, read: set[str]) -> OpConfig:
    """Nothing else says which of a verbatim op's results are its main ones."""
    outputs = {slot: names for slot, names in op.outputs.items() if not read.isdisjoint(names)}
    return replace(op, outputs=outputs)


class _Reader:
    def __init__(
        self,
        ops: Sequence[Json],
        version: int = VERSION,
        verbatim: Collection[str] | None = None,
        open_trips: int | None = None,
    ) -> None:
        self._version, self._verbatim, self._open_trips = version, verbatim, open_trips
        self.ops: list[OpConfig] = []
        self.inputs: dict[str, TensorConfig] = {}
        self.constants: dict[str, TensorConfig] = {}
        self.parameters: dict[str, tuple[tuple[int, ...], str]] = {}
        self.outputs: list[tuple[int, str]] = []
        self._values: dict[int, _Value | None] = {0: None}
        self._count = self._depth = 0
        self._taken = {
            op["A"][3] if op["#"] == "p" else read_attributes(op)["name"]
            for op in ops
            if op["#"] in ("p", "1.data", "1.feed")
        }
        self._read_all(ops)

    def _read_all(self, ops: Sequence[Json]) -> None:
        read = self._read if self._verbatim is None or self._depth else self._read_or_keep
        for index, op in enumerate(ops):
            try:
                read(op)
            except InvalidProgram as error:
                place = f"op {index} ({printed_name(op['#'])})"
                raise error.about(", ".join(filter(None, (place, error.subject)))) from None

    def _read_or_keep(self, spelled: Json) -> None:
        """A block is kept whole if any of its ops would be."""
        ops, count = self.ops, len(self.ops)
        used = (each["%"] for op in within(spelled) for each in op.get("I", ()))
        operands = {number: value for number in used if (value := self._values.get(number))}
        follows = any(each.is_verbatim for each in operands.values())
        if spelled["#"] in PLUMBING:
            self._read(spelled)
            for result in spelled["O"] if follows else ():
                self._value(result).is_verbatim = True
            return
        with suppress(InvalidProgram):
            if not follows:
                self._read(spelled)
                if not any(op.type in (self._verbatim or ()) for op in ops[count:]):
                    return
        self.ops, self._depth = ops[:count], 0
        self._values.update(self._keep(spelled, operands))

    def _keep(self, spelled: Json, operands: Mapping[int, _Value]) -> dict[int, _Value]:
        """Its results, by their numbers."""
        operands = dict(operands)
        for number, each in operands.items():  # A pass may look for the op that makes these sizes.
            if sizes := each.made_by("full_int_array"):
                (operands[number],) = self._keep(sizes.spelled, {}).values()
        numbers: dict[int, int] = {}
        own = rewritten(
            spelled, lambda old: numbers.setdefault(old, (len(numbers) + 1) * (old // abs(old)))
        )
        op = _Op(printed_name(spelled["#"]), [], read_attributes(own), spelled)
        results = {
            each["%"]: replace(self._result(each["TT"], op), is_verbatim=True)
            for each in spelled["O"]
            if each["%"]
        }
        inputs = {str(numbers[number]): value for number, value in operands.items()}
        outputs = {str(numbers[number]): value for number, value in results.items()}
        slots = inputs | outputs
        types = {slot: list(map(_saved_type, value.types)) for slot, value in slots.items()}
        lists = [slot for slot, value in slots.items() if value.is_list]
        self.ops.append(
            OpConfig(
                op.name.removesuffix("_"),
                {slot: value.names for slot, value in inputs.items()},
                {slot: value.names for slot, value in outputs.items()},
                {name: each for name, each in op.attributes.items() if isinstance(each, str | int)},
                verbatim=Verbatim(self._version, own, types, lists),
            )
        )
        return results

    def _value(self, result: Json) -> _Value:
        value = self._values[result["%"]]
        assert value
        return value

    def _read(self, spelled: Json) -> None:
        if spelled["#"] == "p":
            name, result = spelled["A"][3], spelled["O"]
            self._values[result["%"]] = _Value((name,), [result["TT"]])
            if spelled.get("OA", [True])[0]:  # It is persistable.
                self.parameters[name] = read_type(result["TT"])[:2]
            return
        operands = [self._values[each["%"]] for each in spelled["I"]]
        op = _Op(printed_name(spelled["#"]), operands, read_attributes(spelled), spelled)
        given = [each for each in operands if each]
        results = [self._result(each["TT"], op) for each in spelled["O"]]
        if op.name in ("pd_op.data", "pd_op.feed"):
            results[0].names = (op.attributes["name"],)
            self.inputs[op.attributes["name"]] = TensorConfig(*read_type(results[0].types[0])[:2])
        elif op.name == "pd_op.fetch":
            self.outputs.append((op.attributes["col"], given[0].names[0]))
        elif op.name == "pd_op.while":
            self._loop(spelled["regions"][0], given, results)
        elif op.name == "pd_op.if":
            self._choice(spelled["regions"], given[0], results)
        elif op.name == "builtin.combine":
            results[0].names = tuple(each.names[0] for each in given)
        elif op.name == "builtin.split":
            for result, name in zip(results, given[0].names, strict=True):
                result.names = (name,)
        elif op.name == "pd_op.full_int_array":
            values = np.array(op.attributes["value"], read_type(results[0].types[0]).dtype)
            self.constants[results[0].names[0]] = TensorConfig.of(values)
        else:
            self.ops.append(self._declared(op, results))
        self._values.update(zip((each["%"] for each in spelled["O"]), results, strict=True))

    def _loop(self, region: Json, operands: Sequence[_Value], results: Sequence[_Value]) -> None:
        condition, *starts = operands
        arguments = [_Value((self._name(),), each.types) for each in starts]
        ops, (again, *ends) = self._body(region, arguments)
        trips = _trips(condition, again, starts, arguments, ends, self._open_trips)
        names = []
        for end, result in zip(ends, results, strict=True):
            fresh = end.names[0] in written(ops) and end.names[0] not in names
            names.append(end.names[0] if fresh else self._copy(end.names[0], ops))
            result.names = (names[-1],)
        # In a program, the name of a variable's start stands for the variable. If the body also
        # reads the start as it is, the variable starts from a copy.
        used = {name for op in ops for name in op.needs()}
        renames, carried = {}, {}
        for start, argument, name in zip(starts, arguments, names, strict=True):
            if argument.names[0] in used:
                shared = start.names[0] in used or start.names[0] in carried
                first = self._copy(start.names[0], self.ops) if shared else start.names[0]
                renames[argument.names[0]], carried[first] = first, name
        self._enclose(renamed_ops(ops, renames), Scope(While(trips, carried)))

    def _choice(
        self, regions: Sequence[Json], condition: _Value, results: Sequence[_Value]
    ) -> None:
        branches, yields = zip(*(self._body(each, []) for each in regions), strict=True)
        alternatives: dict[str, str] = {}
        for result, *both in zip(results, *yields, strict=True):
            names = [each.names[0] for each in both]
            taken = {*alternatives, *alternatives.values()}
            own = (n for n in (0, 1) if names[n] in written(branches[n]) and names[n] not in taken)
            side = next(own, None)
            if side is None:
                side, names[0] = 0, self._copy(names[0], branches[0])
            alternatives[names[side]], result.names = names[1 - side], (names[side],)
        choice = If(condition.names[0], alternatives)
        for is_else, ops in zip((False, True), branches, strict=True):
            self._enclose(ops, Scope(choice, is_else))

    def _body(
        self, region: Json, arguments: Sequence[_Value]
    ) -> tuple[list[OpConfig], list[_Value]]:
        """Its ops, and what it yields."""
        nesting = f"blocks may be nested {limits.MAX_NESTING} deep"
        require(self._depth < limits.MAX_NESTING, "size-limit", nesting)
        (block,) = region["blocks"]
        self._values.update(zip((each["#"] for each in block["args"]), arguments, strict=True))
        outer, self.ops, self._depth = self.ops, [], self._depth + 1
        *ops, last = block["ops"]
        require(last["#"] == "2.yield", "block", "a branch gives no result")
        self._read_all(ops)
        inner, self.ops, self._depth = self.ops, outer, self._depth - 1
        return inner, list(filter(None, (self._values[each["%"]] for each in last["I"])))

    def _enclose(self, ops: Sequence[OpConfig], scope: Scope) -> None:
        self.ops += [replace(op, within=(scope, *op.within)) for op in ops]

    def _copy(self, name: str, ops: list[OpConfig]) -> str:
        ops.append(OpConfig("assign", {"X": (name,)}, {"Out": (copy := self._name(),)}))
        return copy

    def _result(self, spelled: Json, op: _Op) -> _Value:
        is_list = spelled["#"] == "0.t_vec"
        types = spelled["D"] if is_list else [spelled]
        return _Value(tuple(self._name() for _ in types), types, op, is_list)

    def _name(self) -> str:
        self._count += 1
        return self._name() if f"t{self._count}" in self._taken else f"t{self._count}"

    def _declared(self, op: _Op, results: Sequence[_Value]) -> OpConfig:
        errors = []
        for form in FORMS.get(op.name.removeprefix("pd_op.").rstrip("_"), ()):
            try:
                return self._bound(form, op, results)
            except InvalidProgram as error:
                errors.append(error)
        raise errors[0] if errors else InvalidProgram("undeclared-op", "it has no declaration")

    def _bound(self, form: Form, op: _Op, results: Sequence[_Value]) -> OpConfig:
        declaration = form.declaration
        values = _named_values(form, op)
        slots: dict[str, _Value] = {}
        wanted = [each for each in form.operands if each.kind != "blank" or op.operands]
        require(len(wanted) == len(op.operands), "slots", f"it has {len(op.operands)} operands")
        for operand, value in zip(wanted, op.operands, strict=True):
            if not value or operand.kind in ("blank", "state"):
                continue
            if (constant := _folded(operand, value)) is not None:
                values[operand.source] = constant
                continue
            require(
                operand.slot,
                "slots",
                f"no declared form takes {operand.source or 'that operand'} as a tensor",
            )
            slots[operand.slot] = self._unwrapped(operand, value, results[0])
        if form.restore:
            operands = {slot: list(map(read_type, each.types)) for slot, each in slots.items()}
            values |= form.restore(Node(declaration.type, operands, values))
        for name, value in form.given.items():
            require(
                values.setdefault(name, value) == value,
                "attribute",
                _undeclared(name, values[name]),
            )
        inputs = {slot: each.names for slot, each in slots.items()}
        outputs = {slot: each.names for slot, each in zip(form.results, results, strict=False)}
        return OpConfig(
            declaration.type,
            inputs,
            {
                slot: outputs.get(slot)
                or inputs.get(declaration.aliases.get(slot, ""))
                or (self._name(),)
                for slot in declaration.output_slots
            },
            _declared_attributes(form, values),
        )

    def _unwrapped(self, operand: PirOperand, value: _Value, result: _Value) -> _Value:
        """Without what the public call put around it."""
        if operand.kind == "copied" and (copy := value.made_by("assign")):
            return copy.operands[0] or value
        if operand.kind == "cast" and (cast := value.made_by("cast")) and cast.operands[0]:
            return cast.operands[0] if cast.operands[0].types == value.types else value
        if operand.kind == "typed" and (full := value.made_by("full")):
            attributes = full.attributes | {"dtype": TYPE_CODES[read_type(result.types[0]).dtype]}
            typed = replace(result, names=(self._name(),))
            self.ops.append(self._declared(replace(full, attributes=attributes), [typed]))
            return typed
        return value


def _saved_type(spelled: Json) -> tuple[list[int], str]:
    """An array, or a tensor of a rare type, only passes from one verbatim op to the next."""
    try:
        shape, dtype, *_ = read_type(spelled)
    except InvalidProgram:
        return [], "uint8"
    return list(shape), dtype


def _trips(
    condition: _Value,
    again: _Value,
    starts: Sequence[_Value],
    arguments: Sequence[_Value],
    ends: Sequence[_Value],
    otherwise: int | None,
) -> int:
    """Of a loop that counts up from one constant to another."""
    for kind in ("less_than", "less_equal"):
        first, later = condition.made_by(kind), again.made_by(kind)
        for start, argument, end in zip(starts, arguments, ends, strict=True):
            if first and later and first.operands[0] is start and later.operands[0] is end:
                begin, step = _constant(start), _step(argument, end)
                limit, same_limit = _constant(first.operands[1]), _constant(later.operands[1])
                if begin is not None and limit is not None and limit == same_limit and step > 0:
                    span = (limit - begin) / step
                    return math.ceil(span) if kind == "less_than" else math.floor(span) + 1
    if otherwise:
        return otherwise
    reason = "its trips are not bounded: it must count up from one constant to another"
    raise InvalidProgram("block", reason)


def _step(before: _Value, after: _Value) -> float:
    """The constant that is added, or 0."""
    if (add := after.made_by("add")) and add.operands[0] is before:
        return _constant(add.operands[1]) or 0
    scale = after.made_by("scale")
    if scale and scale.operands[0] is before and _constant(scale.operands[1]) == 1:
        return float(scale.attributes["bias"])
    return 0


def _constant(value: _Value | None) -> float | None:
    full = value and value.made_by("full")
    return float(full.attributes["value"]) if full else None


def _named_values(form: Form, op: _Op) -> dict[str, Any]:
    values = {}
    for name, source, literal, _, _ in form.attributes:
        if source and name in op.attributes:
            values[source] = op.attributes[name]
        elif not source and name not in IMMATERIAL:
            value = op.attributes.get(name, literal)
            require(value == literal, "attribute", _undeclared(name, value))
    return values


def _folded(operand: PirOperand, value: _Value) -> Any:
    """The attribute that a constant operand stands for, or None."""
    if operand.kind == "ints" and (sizes := value.made_by("full_int_array")):
        return [min(max(size, -LARGEST), LARGEST) for size in sizes.attributes["value"]]
    if operand.kind in CONSTANTS and (full := value.made_by("full")):
        number = full.attributes["value"]
        if operand.kind == "float32":
            return shortest(number)
        return (
            [number] * int(np.prod(full.attributes["shape"])) if operand.kind == "ints" else number
        )
    return None


def _declared_attributes(form: Form, values: Mapping[str, Any]) -> dict[str, Any]:
    attrs = {}
    for name, attribute in form.declaration.attributes.items():
        if name in values:
            value = coerce(name, values[name], attribute)
            if attribute.required or value != attribute.default:
                require(not attribute.fixed, "attribute", _undeclared(name, value))
                attrs[name] = value
    return attrs


def _undeclared(name: str, value: Any) -> str:
    return f"no declared form has {name} = {value!r:.40}"
