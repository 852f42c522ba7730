"""The `.json` that Paddle 3 exports."""

import json
from collections.abc import Collection, Sequence
from contextlib import suppress
from functools import cached_property
from itertools import count, islice

from fuzzsvc.formats.parameters import write_parameters
from fuzzsvc.formats.pir_import import from_model
from fuzzsvc.formats.pir_schema import (
    VERSION,
    Json,
    printed_name,
    read_attributes,
    read_type,
    write_attribute,
)
from fuzzsvc.formats.pir_verbatim import LAYER_NAME, within
from fuzzsvc.ir.errors import InvalidProgram
from fuzzsvc.ir.program import ProgramConfig
from fuzzsvc.ir.tensor import TYPE_CODES, TensorConfig
from fuzzsvc.models.errors import InvalidModel
from fuzzsvc.models.graphs.graph import Feeds, Graph, Op, Piece, TensorType
from fuzzsvc.models.graphs.vetting import short_name, vet_depth, vet_ops

ABSENT = 0  # The number of an optional operand that is left out.


class NativeGraph(Graph):
    format = "native"

    def __init__(self, content: bytes) -> None:
        document = json.loads(content)
        self._header = document["base_code"]
        if (version := _whole(self._header["version"], "its version")) > VERSION:
            raise InvalidModel(
                f"its format {version} is newer than {VERSION}, which Paddle 3.3 writes:"
                " export it with that release"
            )
        self._all = document["program"]["regions"][0]["blocks"][0]["ops"]
        vet_depth(max(map(_depth, self._all)))
        vet_ops(printed_name(each["#"]) for op in self._all for each in within(op))
        self.inputs: dict[str, TensorType] = {}
        self.weights: dict[str, TensorType] = {}
        self.tensors: dict[str, TensorType] = {}
        self.ops: list[Op] = []
        self._spelled: list[Json] = []  # Each of `ops`.
        self._parameters: dict[str, Json] = {}
        self._names: dict[int, str] = {}
        self._results: dict[str, Json] = {}
        self.outputs = self._read()
        self.require_outputs()

    def write(self, piece: Piece, plain: bool = False) -> bytes:
        """Even the whole is written anew, so that Paddle's parser gets only what was vetted."""
        if piece is self.whole:
            return self._document(self._all)
        inner = () if plain else set(piece.outputs).difference(self.outputs)
        copied = {name for name in inner if self.tensors[name].dtype in ("float32", "float64")}
        return self._document(self._ops_of(piece, copied))

    def to_program(
        self,
        piece: Piece,
        weights: Feeds,
        runs: Sequence[Feeds],
        verbatim: Collection[str] | None,
        open_trips: int | None,
    ) -> ProgramConfig:
        tensors = [{name: TensorConfig.of(each) for name, each in run.items()} for run in runs]
        model = self._document(self._ops_of(piece, set()))
        return from_model(model, write_parameters(weights), tensors, verbatim, open_trips)

    def _document(self, ops: list[Json]) -> bytes:
        blocks = [{"#": "block_0", "args": [], "ops": ops}]
        program = {"regions": [{"#": "region_0", "blocks": blocks}]}
        return json.dumps({"base_code": self._header, "program": program}).encode()

    def _read(self) -> list[str]:
        outputs = {}
        for spelled in self._all:
            kind = printed_name(spelled["#"])
            if kind == "builtin.parameter":
                name = spelled["A"][3]
                self._parameters[name] = spelled
                self._define(spelled["O"], name)
                if spelled.get("OA", [True])[0]:  # It is persistable.
                    self.weights[name] = _tensor_type(spelled["O"], f"the weight {name!r:.60}")
            elif kind in ("pd_op.data", "pd_op.feed"):
                name = self._define(spelled["O"][0], read_attributes(spelled)["name"])
                self.inputs[name] = _tensor_type(spelled["O"][0], f"the input {name!r:.60}")
            elif kind == "pd_op.fetch":
                outputs[read_attributes(spelled)["col"]] = self._names[spelled["I"][0]["%"]]
            else:
                self._spelled.append(spelled)
                self.ops.append(self._op(spelled))
        for name in self._parameters:
            self.tensors.pop(name, None)
        return [outputs[column] for column in sorted(outputs)]

    def _op(self, spelled: Json) -> Op:
        numbers = (operand["%"] for op in within(spelled) for operand in op.get("I", ()))
        reads = tuple(self._names[each] for each in numbers if each in self._names)
        writes = tuple(self._define(each) for each in spelled["O"] if each["%"] != ABSENT)
        # An array is changed in place, by ops whose result nobody need use.
        arrays = tuple(each for each in reads if "array" in self._results[each]["TT"]["#"])
        layer = next((each["AT"]["D"] for each in spelled["A"] if each["N"] == LAYER_NAME), "")
        settings = (
            [each for each in spelled["A"] if each["N"] != LAYER_NAME],
            spelled.get("regions"),
        )
        return Op(
            short_name(printed_name(spelled["#"])),
            reads,
            writes + arrays,
            layer.strip("/"),
            str(settings),
            tuple(short_name(printed_name(each["#"])) for each in islice(within(spelled), 1, None)),
        )

    def _define(self, result: Json, name: str = "") -> str:
        number = _whole(result["%"], "the number of a value")
        name = name or f"fuzzsvc_value_{number}"
        if not isinstance(name, str) or name in self._results:
            raise InvalidModel(f"two of its values are named {name!r:.60}")
        self._names[number], self._results[name] = name, result
        with suppress(InvalidProgram):
            self.tensors[name] = TensorType(*read_type(result["TT"])[:2])
        return name

    def _ops_of(self, piece: Piece, copied: set[str]) -> list[Json]:
        """PIR may reuse a fetched result in place, a fault that the model does not meet. So the
        `copied` go through `conj`, which copies real numbers and never works in place.
        """
        read = dict.fromkeys(name for each in piece.ops for name in self.ops[each].reads)
        ops = [self._parameters[name] for name in read if name in self._parameters]
        ops += map(self._data, piece.inputs)
        numbers = count(self._last_number + 1)
        fetched = {name: self._results[name] for name in piece.outputs}
        for position in piece.ops:
            ops.append(self._spelled[position])
            for name in filter(copied.__contains__, self.ops[position].writes):
                fetched[name] = fetched[name] | {"%": next(numbers)}
                ops.append(_spell("1.conj", [self._results[name]], {}, fetched[name]))
        for column, each in enumerate(fetched.values()):
            attributes = {
                "name": write_attribute(f"fuzzsvc_output_{column}"),
                "col": write_attribute(column),
            }
            ops.append(_spell("1.fetch", [each], attributes, each | {"%": next(numbers)}))
            ops[-1]["OA"] = [{"AT": write_attribute([True]), "N": "persistable"}]
        return ops

    def _data(self, name: str) -> Json:
        shape, dtype = self.tensors[name]
        attributes = {
            "name": write_attribute(name),
            "shape": write_attribute(list(shape), "intarray"),
            "dtype": write_attribute(TYPE_CODES[dtype], "dtype"),
            "place": write_attribute(0, "place"),
        }
        return _spell("1.data", [], attributes, self._results[name])

    @cached_property
    def _last_number(self) -> int:
        inner = (op for each in self._spelled for op in within(each))
        return max([*self._names, *(result["%"] for op in inner for result in op["O"])])


def _whole(value: object, what: str) -> int:
    if not isinstance(value, int):
        raise InvalidModel(f"{what} is {value!r:.20}, but Paddle writes a whole number there")
    return value


def _depth(op: Json) -> int:
    blocks = (block for region in op.get("regions", ()) for block in region["blocks"])
    return max((1 + _depth(inner) for block in blocks for inner in block["ops"]), default=0)


def _tensor_type(result: Json, what: str) -> TensorType:
    try:
        return TensorType(*read_type(result["TT"])[:2])
    except InvalidProgram as error:
        raise InvalidModel(f"{what}: {error.reason}") from None


def _spell(name: str, operands: list[Json], attributes: dict[str, Json], result: Json) -> Json:
    return {
        "#": name,
        "A": [{"AT": value, "N": key} for key, value in attributes.items()],
        "I": [{"%": each["%"]} for each in operands],
        "O": [result],
        "OA": [],
    }
