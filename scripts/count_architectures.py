"""Counts the ops, pairs of ops and conditions of real architectures, by which findings are ranked.

usage: python scripts/count_architectures.py FOLDER > fuzzsvc/report/architectures.json

FOLDER holds `.json` models, as scripts/export_architectures.py writes them.
"""

import json
import sys
from collections import Counter
from collections.abc import Iterator
from pathlib import Path

from fuzzsvc.formats import pir_import
from fuzzsvc.formats.native import needed
from fuzzsvc.formats.pir_schema import Json, read_type
from fuzzsvc.ir import limits
from fuzzsvc.ir.errors import InvalidProgram
from fuzzsvc.ir.program import ProgramConfig
from fuzzsvc.ir.tensor import TensorConfig
from fuzzsvc.ops.validity import validate
from fuzzsvc.report.names import op_name
from fuzzsvc.report.ordinariness import OpCounts, Table, condition_key
from fuzzsvc.transform.edits import producers_of
from fuzzsvc.triage.conditions import PROGRAM, conditions_of

# With weights for its other operands, the predictor folds such an op into the one before. Whatever
# reads its result then reads that op's.
FOLDED = ("elementwise_add", "batch_norm")
UNDECLARED = pir_import._Op("undeclared", [], {})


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


def features(program: ProgramConfig) -> Iterator[tuple[str, ...]]:
    names = [op_name(op.type) for op in program.ops]
    constants, sources = set(program.weights), list[set[int]]()
    for index, (op, producers) in enumerate(zip(program.ops, producers_of(program), strict=True)):
        yield (names[index],)
        before = {source for each in producers for source in sources[each]}
        yield from ((names[each], "readers", names[index]) for each in before)
        varying = [name for name in op.reads() if name not in constants]
        constants.update(() if varying else op.writes())
        sources.append({index} | (before if op.type in FOLDED and len(varying) == 1 else set()))
    for each in conditions_of(program):
        if each.op != PROGRAM:
            yield names[each.op], "conditions", condition_key(each)


def count(folder: Path) -> Table:
    table, counts = Table(architectures=[], ops={}), Counter[tuple[str, ...]]()
    for path in sorted(folder.glob("*.json")):
        try:
            validate(program := read(path))
        except InvalidProgram as error:  # Its shapes would go uncounted.
            print(f"{path.stem} is left out: {error}", file=sys.stderr)
            continue
        table.architectures.append(path.stem)
        counts.update(set(features(program)))
    for (name, *rest), number in sorted(counts.items()):
        if rest:
            getattr(table.ops[name], rest[0])[rest[1]] = number
        else:
            table.ops[name] = OpCounts(count=number)
    return table


if __name__ == "__main__":
    for limit in ("MAX_OPS", "MAX_TENSORS", "MAX_TENSOR_BYTES", "MAX_PROGRAM_BYTES"):
        setattr(limits, limit, sys.maxsize)  # They are for programs that run.
    found = count(Path(sys.argv[1]))
    rows = ",\n".join(f'"{name}": {each.model_dump_json()}' for name, each in found.ops.items())
    print(f'{{"architectures": {json.dumps(found.architectures)},\n"ops": {{\n{rows}\n}}}}')
