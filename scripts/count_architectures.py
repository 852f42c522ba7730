"""Records how real architectures use each op and what feeds it. Findings are ranked by that.

usage: python scripts/count_architectures.py FOLDER > fuzzsvc/report/architectures.json

FOLDER holds `.json` models, as scripts/export_architectures.py writes them.
"""

import json
import sys
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path

from fuzzsvc.formats import pir_import
from fuzzsvc.formats.pir_schema import Json, read_type
from fuzzsvc.ir import limits
from fuzzsvc.ir.blocks import needed
from fuzzsvc.ir.errors import InvalidProgram
from fuzzsvc.ir.program import ProgramConfig
from fuzzsvc.ir.tensor import TensorConfig
from fuzzsvc.ops.validity import validate
from fuzzsvc.report.names import op_name
from fuzzsvc.report.ordinariness import Architectures, Table, Usage, condition_key
from fuzzsvc.transform.edits import slots_of
from fuzzsvc.triage.records.conditions import conditions_of

# With weights for its other operands, the predictor folds such an op into the one before. Whatever
# reads its result then reads that op's.
FOLDED = ("elementwise_add", "batch_norm")
UNDECLARED = pir_import._Op("undeclared", [], {})

Key = tuple[str, tuple[str, ...]]  # An op's name and its conditions.


class Reader(pir_import._Reader):
    """No trigger can hold an op that has no declaration, so its results count as inputs."""

    def _read(self, spelled: Json) -> None:
        try:
            super()._read(spelled)
        except InvalidProgram:
            for result in spelled["O"]:
                value = self._values[result["%"]] = self._result(result["TT"], UNDECLARED)
                for name, each in zip(value.names, value.types, strict=True):
                    self.inputs[name] = TensorConfig(*read_type(each)[:2])
            given = (self._values[each["%"]] for each in spelled["I"])
            self.outputs += [(0, each.names[0]) for each in given if each and each.producer]


def read(path: Path) -> ProgramConfig:
    """Without the values of its weights."""
    reader = Reader(json.loads(path.read_bytes())["program"]["regions"][0]["blocks"][0]["ops"])
    weights = {name: TensorConfig(*each) for name, each in reader.parameters.items()}
    outputs = tuple(dict.fromkeys(name for _, name in reader.outputs))
    ops, _ = needed(reader.ops, outputs)
    return ProgramConfig(tuple(ops), reader.inputs, weights | reader.constants, outputs)


def usages_in(program: ProgramConfig) -> Iterator[tuple[Key, set[tuple[Key, int]]]]:
    """Each op's, with those of the ops whose results it reads and the position of the slot."""
    conditions = defaultdict(set)
    for each in conditions_of(program):
        conditions[each.op].add(condition_key(each))
    constants, sources = set(program.weights), list[set[Key]]()
    for index, (op, slots) in enumerate(zip(program.ops, slots_of(program), strict=True)):
        key = op_name(op.type), tuple(sorted(conditions[index]))
        before = {(source, slot) for each, slot in slots.items() for source in sources[each]}
        yield key, before
        varying = [name for name in op.reads() if name not in constants]
        constants.update(() if varying else op.writes())
        folded = op.type in FOLDED and len(varying) == 1
        sources.append({key, *(source for source, slot in before if folded and not slot)})


def count(folder: Path) -> Table:
    names: list[str] = []
    held: dict[Key, Architectures] = defaultdict(int)
    edges: dict[Key, dict[tuple[Key, int], Architectures]] = defaultdict(lambda: defaultdict(int))
    for path in sorted(folder.glob("*.json")):
        try:
            validate(program := read(path))
        except InvalidProgram as error:  # Its shapes would go uncounted.
            print(f"{path.stem} is left out: {error}", file=sys.stderr)
            continue
        for key, before in usages_in(program):
            held[key] |= 1 << len(names)
            for edge in before:
                edges[key][edge] |= 1 << len(names)
        names.append(path.stem)
    numbers = {key: number for number, key in enumerate(sorted(held))}
    usages = [
        Usage(
            key[0],
            frozenset(key[1]),
            held[key],
            sorted((numbers[other], slot, where) for (other, slot), where in edges[key].items()),
        )
        for key in numbers
    ]
    return Table(architectures=names, usages=usages)


if __name__ == "__main__":
    for limit in ("MAX_OPS", "MAX_TENSORS", "MAX_TENSOR_BYTES", "MAX_PROGRAM_BYTES"):
        setattr(limits, limit, sys.maxsize)  # They are for programs that run.
    found = count(Path(sys.argv[1]))
    rows = ",\n".join(
        json.dumps(each, default=sorted, separators=(",", ":")) for each in found.usages
    )
    print(f'{{"architectures": {json.dumps(found.architectures)},\n"usages": [\n{rows}\n]}}')
