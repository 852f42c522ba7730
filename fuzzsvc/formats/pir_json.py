"""A program as the two files that `paddle.jit.save` writes for its Layer."""

import json
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any, NamedTuple

import numpy as np

from fuzzsvc.formats.native import NativeProgram, Step, has_native_form, native
from fuzzsvc.formats.parameters import write_parameters
from fuzzsvc.formats.pir_schema import PYTHON_KINDS, VERSION, Json, write_attribute, write_type
from fuzzsvc.formats.pir_verbatim import rewritten
from fuzzsvc.ir.blocks import Region, nested, wanted_after
from fuzzsvc.ir.program import If, OpConfig, ProgramConfig, Verbatim, While
from fuzzsvc.ir.tensor import TYPE_CODES, Shape
from fuzzsvc.ops.declaration import Signature
from fuzzsvc.ops.dynamic import as_saved
from fuzzsvc.ops.forms import CONSTANTS, PirAttribute, PirOperand, Values
from fuzzsvc.ops.verbatim import is_as_saved

__all__ = ["SavedModel", "format_version", "has_native_form", "to_model"]

VERSIONS = {"3.0": 1, "3.1": 2, "3.2": 3, "3.3": VERSION}
ABSENT = 0  # The number of an optional operand that is left out.
ANY_PLACE, CPU = 0, 1
COUNTER, TRUTH = Signature((), "int64"), Signature((), "bool")

Result = Signature | Sequence[Signature]
Attributes = Mapping[str, Json]


class SavedModel(NamedTuple):
    model: bytes  # The `.json`.
    parameters: bytes  # The `.pdiparams`. If it is empty there must be no file: Paddle refuses one.


def format_version(release: str) -> int | None:
    """What to write for a `paddle.__version__`; None before 3.0. Paddle reads older formats."""
    if release.startswith(("1.", "2.")):
        return None
    return VERSIONS.get(".".join(release.split(".")[:2]), VERSION)


def to_model(program: ProgramConfig, version: int = VERSION) -> SavedModel:
    """Inputs keep their names, and outputs their order. Raises NoNativeForm."""
    held = native(program)
    version = min([version, *(op.verbatim.version for op in held.ops if op.verbatim)])
    writer = _Writer(held, program.outputs, version)
    for name in held.weights:
        writer.numbers[name] = writer.parameter(name, held.signatures[name])
    weights = {name: program.weights[name].values(name) for name in held.weights}
    if not weights and version < VERSIONS["3.2"]:  # These refuse a model without any.
        weights = {writer.unused_name("unused"): np.zeros(1, "float32")}
        writer.parameter(next(iter(weights)), Signature((1,)))
    for name in held.inputs:
        writer.data(name)
    writer.items(nested(held.ops))
    for column, name in enumerate(program.outputs):
        writer.fetch(name, column)
    blocks = [{"#": "block_0", "args": [], "ops": writer.ops}]
    model = {
        "base_code": {"magic": "pir", "trainable": True, "version": version},
        "program": {"regions": [{"#": "region_0", "blocks": blocks}]},
    }
    return SavedModel(
        json.dumps(model, separators=(",", ":"), check_circular=False).encode(),
        write_parameters(weights),
    )


class _Writer:
    def __init__(self, held: NativeProgram, outputs: Sequence[str], version: int) -> None:
        self.ops: list[Json] = []  # Of the block that is being written.
        self.numbers: dict[str, int] = {}
        self._signatures = held.signatures
        self._steps = {step.op: step for step in held.steps}
        self._all, self._outputs = list(held.ops), outputs
        self._outermost = self.ops
        self._version = version
        self._count = self._arguments = self._regions = 0

    def unused_name(self, name: str) -> str:
        return self.unused_name(f"{name}_") if name in self._signatures else name

    def parameter(self, name: str, tensor: Signature, persistable: bool = True) -> int:
        result = self._result(tensor)
        flags = [int(persistable), 1, 0]  # Then `stop_gradient` and `trainable`.
        self._outermost.append(
            {"#": "p", "A": [0, 1, 1, name], "DA": [], "O": result, "OA": flags, "QA": []}
        )
        return self._count

    def data(self, name: str) -> None:
        tensor = self._signatures[name]
        attributes = {
            "name": write_attribute(name),
            "shape": write_attribute(as_saved(tensor.shape), "intarray"),
            **_made_as(tensor.dtype, ANY_PLACE),
        }
        (self.numbers[name],) = self._add("1.data", [], attributes, [tensor])

    def fetch(self, name: str, column: int) -> None:
        label = self.unused_name(f"fetch_name_{column}")
        attributes = {"name": write_attribute(label), "col": write_attribute(column)}
        self._add("1.fetch", [self.numbers[name]], attributes, [self._signatures[name]])
        self.ops[-1]["OA"] = [{"AT": write_attribute([True]), "N": "persistable"}]

    def items(self, items: Sequence[OpConfig | Region]) -> None:
        for item in items:
            if isinstance(item, OpConfig) and item.verbatim:
                self._verbatim(item, item.verbatim)
            elif isinstance(item, OpConfig):
                self._step(self._steps[item])
            elif isinstance(item.block, While):
                self._loop(item, item.block)
            else:
                self._choice(item, item.block)

    def _loop(self, region: Region, loop: While) -> None:
        """As for `while i < trips`, whose body ends with `i = i + 1`."""
        variables = region.variables(wanted_after(region, self._all, self._outputs))
        types = [COUNTER, *(self._signatures[name] for _, name in variables)]
        zero = self._full(COUNTER, 0, ANY_PLACE)
        if region.depth:  # An export tests twice, and prunes only the outermost block.
            self._is_below(zero, loop.trips)
        operands = [self._is_below(zero, loop.trips), zero]
        for start, name in variables:
            tensor = self._signatures[name]
            operands.append(
                self._full(tensor, 0, ANY_PLACE, ()) if start is None else self.numbers[start]
            )
        outside = {start: self.numbers[start] for start in loop.carried}
        with self._region(types) as (body, (counter, *arguments)):
            self.numbers.update(zip(loop.carried, arguments, strict=False))
            self.items(region.body())
            one = self._full(Signature((1,)), 1, CPU)
            plus_one = {"bias": write_attribute(1.0), "bias_after_scale": write_attribute(True)}
            (counter,) = self._add("1.scale", [counter, one], plus_one, [COUNTER])
            results = [self.numbers[name] for _, name in variables]
            self._add("2.yield", [self._is_below(counter, loop.trips), counter, *results], {}, [])
        numbers = self._add("1.while", operands, {}, types)
        self.ops[-1]["regions"] = [body]
        self.numbers |= outside | dict(zip((n for _, n in variables), numbers[1:], strict=True))

    def _is_below(self, counter: int, trips: int) -> int:
        limit = self._full(COUNTER, trips, ANY_PLACE)
        return self._add("1.less_than", [counter, limit], {}, [TRUTH])[0]

    def _choice(self, region: Region, choice: If) -> None:
        branches = []
        for is_else in (False, True):
            with self._region([]) as (branch, _):
                self.items(region.body(is_else))
                self._add(
                    "2.yield", [self.numbers[each] for each in region.yields(is_else)], {}, []
                )
            branches.append(branch)
        types = [self._signatures[name] for name in choice.alternatives]
        numbers = self._add("1.if", [self.numbers[choice.condition]], {}, types)
        self.ops[-1]["regions"] = branches
        self.numbers.update(zip(choice.alternatives, numbers, strict=True))

    @contextmanager
    def _region(self, types: Sequence[Signature]) -> Iterator[tuple[Json, Sequence[int]]]:
        """Within this, ops go into a new region, whose arguments have negative numbers."""
        numbers = [-self._arguments - n for n in range(1, len(types) + 1)]
        self._arguments += len(types)
        self._regions += 1
        outer, self.ops = self.ops, []
        arguments = [
            {"#": n, "TT": write_type(each)} for n, each in zip(numbers, types, strict=True)
        ]
        block = {"#": f"block_{self._regions}", "args": arguments, "ops": self.ops}
        yield {"#": f"region_{self._regions}", "blocks": [block]}, numbers
        self.ops = outer

    def _step(self, step: Step) -> None:
        op, node, form = step
        values = form.values(node)
        made = [self._operand(step, operand, values) for operand in form.operands]
        # Paddle makes all of an op's constants before it combines any list.
        operands = [self._combine(each) if isinstance(each, tuple) else each for each in made]
        attributes = {each.name: self._attribute(step, each, values) for each in form.attributes}
        first = self._first_result(step)
        spare = iter(form.by_products(node, first.shape) if form.by_products else ())
        results = [next(spare) if slot == "?" else self._types(step, slot) for slot in form.results]
        numbers = self._add(f"1.{form.op}", operands, attributes, [*results, *spare])
        for slot, number, result in zip(form.results, numbers, results, strict=False):
            if slot != "?":
                parts = (
                    [number]
                    if isinstance(result, Signature)
                    else self._add("0.split", [number], {}, result)
                )
                self.numbers.update(zip(op.outputs[slot], parts, strict=True))

    def _verbatim(self, op: OpConfig, saved: Verbatim) -> None:
        numbers = {
            int(slot): self._combine(names) if slot in saved.lists else self.numbers[names[0]]
            for slot, names in op.inputs.items()
        }

        def number(old: int) -> int:
            if old not in numbers:
                self._count, self._arguments = self._count + (old > 0), self._arguments + (old < 0)
                numbers[old] = self._count if old > 0 else -self._arguments
            return numbers[old]

        self.ops.append(rewritten(dict(saved.op), number, not is_as_saved(op, self._signatures)))
        for slot, names in op.outputs.items():
            parts: Sequence[int] = [numbers[int(slot)]]
            if slot in saved.lists:
                parts = self._add("0.split", parts, {}, [self._signatures[each] for each in names])
            self.numbers.update(zip(names, parts, strict=True))

    def _first_result(self, step: Step) -> Signature:
        return self._signatures[step.op.outputs[step.form.results[0]][0]]

    def _types(self, step: Step, slot: str) -> Result:
        tensors = [self._signatures[name] for name in step.op.outputs[slot]]
        return tensors if "*" in step.form.declaration.output_slots[slot] else tensors[0]

    def _operand(self, step: Step, operand: PirOperand, values: Values) -> int | tuple[str, ...]:
        """Its number, or the names in a list."""
        slot, source, kind = operand
        if names := step.op.inputs.get(slot):
            if "*" in step.form.declaration.input_slots[slot]:
                return tuple(names)
            number, tensor = self.numbers[names[0]], self._signatures[names[0]]
            if kind == "copied":
                return self._add("1.assign", [number], {}, [tensor])[0]
            if kind == "cast":
                cast = Signature(tensor.shape, "int32")
                attributes = {"dtype": write_attribute(TYPE_CODES[cast.dtype], "dtype")}
                return self._add("1.cast", [number], attributes, [cast])[0]
            return number
        if kind == "ints":
            sizes = values[source]
            attributes = {"value": write_attribute(sizes, "i64"), **_made_as("int64", CPU)}
            return self._add(
                "1.full_int_array", [], attributes, [Signature((len(sizes),), "int64")]
            )[0]
        if kind in CONSTANTS:
            return self._full(Signature((1,), kind), values[source], CPU)
        if kind == "blank":
            return self._full(self._first_result(step), 0, ANY_PLACE)
        if kind == "state":
            return self.parameter(
                self.unused_name(f"dropout_state_{self._count}"),
                Signature((), "uint8"),
                persistable=False,
            )
        return ABSENT

    def _attribute(self, step: Step, attribute: PirAttribute, values: Values) -> Json:
        kind = attribute.type
        if self._version < attribute.since:
            kind = kind.replace("64", "32")
        declared = step.form.declaration.defaults.get(attribute.source)
        value = values[attribute.source] if attribute.source else attribute.literal
        return write_attribute(value, kind or PYTHON_KINDS.get(type(declared), ""))

    def _full(self, tensor: Signature, value: Any, place: int, shape: Shape | None = None) -> int:
        """An export gives a variable that starts undefined a scalar, under the variable's type."""
        attributes = {
            "shape": write_attribute(tensor.shape if shape is None else shape, "intarray"),
            "value": write_attribute(value, "f64"),
            **_made_as(tensor.dtype, place),
        }
        return self._add("1.full", [], attributes, [tensor])[0]

    def _combine(self, names: Sequence[str]) -> int:
        tensors = [self._signatures[name] for name in names]
        return self._add("0.combine", [self.numbers[name] for name in names], {}, [tensors])[0]

    def _add(
        self, name: str, operands: Sequence[int], attributes: Attributes, results: Sequence[Result]
    ) -> range:
        first = self._count + 1
        self.ops.append(
            {
                "#": name,
                "A": [{"AT": value, "N": key} for key, value in attributes.items()],
                "I": [{"%": number} for number in operands],
                "O": [self._result(each) for each in results],
                "OA": [],
            }
        )
        return range(first, self._count + 1)

    def _result(self, result: Result) -> Json:
        self._count += 1
        return {"%": self._count, "TT": write_type(result)}


def _made_as(dtype: str, place: int) -> Attributes:
    return {
        "dtype": write_attribute(TYPE_CODES[dtype], "dtype"),
        "place": write_attribute(place, "place"),
    }
