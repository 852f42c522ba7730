"""The ways in which a program is out of the ordinary. A trigger is the few that matter."""

from collections import Counter
from collections.abc import Iterator, Mapping
from functools import lru_cache
from typing import Any, NamedTuple

from fuzzsvc.ir.program import OpConfig, ProgramConfig
from fuzzsvc.ops.catalog import DECLARATIONS
from fuzzsvc.ops.declaration import Attribute, Signature
from fuzzsvc.ops.inference import node_of
from fuzzsvc.transform.edits import signatures_of

PROGRAM = -1  # In place of an op's index.
LARGE = 8  # Below a vector's width, kernels take one path whatever the size.

CHANNELS_LAST = "the channels come last"
EMPTY = "a tensor is empty"
NEEDED_ELSEWHERE = "its result is also needed elsewhere"
SIDE_RESULT = "its second result is fetched"
CONSTANT = "every operand is a weight"
SHARED_OPERAND = "an operand is used twice"
RUN_AGAIN = "the predictor runs again"
NEW_SHAPE = "an input changes shape between runs"
DYNAMIC = "a dimension is dynamic"
# These concern the process or the predictor, so a fault that needs one is not about any op.
SEVERAL_PREDICTORS = "several predictors are alive"
FRESH_THREAD = "a run's thread exits"
CACHE = "the oneDNN cache has a capacity"
MEMORY = "memory optimisation is on"
EARLIER = "another program ran before it"
PROCESS_WIDE = frozenset({SEVERAL_PREDICTORS, FRESH_THREAD, CACHE, MEMORY, EARLIER})


class Condition(NamedTuple):
    op: int
    text: str


@lru_cache(maxsize=256)
def conditions_of(program: ProgramConfig) -> dict[Condition, None]:
    """An ordered set. Of two that always come together, the earlier is the better description."""
    found = [Condition(PROGRAM, text) for text in program_conditions(program)]
    for index, texts in enumerate(conditions_by_op(program)):
        found += [Condition(index, text) for text in texts]
    return dict.fromkeys(found)


def conditions_by_op(program: ProgramConfig) -> list[list[str]]:
    runs = signatures_of(program)
    readers = Counter(name for op in program.ops for name in op.reads())
    return [
        [*op_conditions(op, runs), *_wiring_conditions(op, program, readers)] for op in program.ops
    ]


def program_conditions(program: ProgramConfig) -> list[str]:
    settings = program.settings
    shapes = {
        tuple(tensor.shape for tensor in program.run_inputs(run).values()) for run in program.runs
    }
    facts = {
        EARLIER: program.earlier,
        SEVERAL_PREDICTORS: program.predictors > 1,
        FRESH_THREAD: any(run.fresh_thread for run in program.runs),
        CACHE: settings.cache_capacity is not None,
        MEMORY: settings.memory_optimization,
        "there are several math threads": settings.math_threads > 1,
        "the instruction set is capped": settings.instruction_set,
        f"the precision is {program.precision}": program.precision != "fp32",
        NEW_SHAPE: len(shapes) > 1,
        RUN_AGAIN: len(program.runs) > 1,
        DYNAMIC: any(tensor.dynamic for tensor in program.inputs.values()),
    }
    return [text for text, holds in facts.items() if holds]


def op_conditions(op: OpConfig, runs: list[dict[str, Signature]]) -> Iterator[str]:
    declaration = DECLARATIONS.get(op.type)
    if not declaration:
        return
    for name, value in op.attrs.items():
        if name in declaration.attributes:
            yield from attribute_conditions(name, value, declaration.attributes[name])
    for slot in op.inputs:
        if "?" in declaration.input_slots.get(slot, ""):
            yield f"{slot} is given"
    for signatures in runs:
        results = [signatures[name] for name in op.writes() if name in signatures]
        if results and all(name in signatures for name in op.reads()):
            yield from _shape_conditions(op, signatures, results)


def attribute_conditions(name: str, value: Any, attribute: Attribute) -> Iterator[str]:
    if value == attribute.default:
        return
    name = attribute.alias or name
    if attribute.layout:
        yield CHANNELS_LAST if str(value).endswith("C") else f"{name} is {value}"
    elif isinstance(value, bool):
        yield f"{name} is {'set' if value else 'off'}"
    elif isinstance(value, str):
        yield f"{name} is {value}"
    else:
        if not attribute.required:
            yield f"{name} is not the default"
        if is_negative_axis(name, value):
            yield f"{name} is negative"


def is_negative_axis(name: str, value: Any) -> bool:
    numbers = value if isinstance(value, list) else [value]
    return ("axis" in name or name in ("axes", "dim")) and min(numbers, default=0) < 0


def _shape_conditions(
    op: OpConfig, signatures: Mapping[str, Signature], results: list[Signature]
) -> Iterator[str]:
    declaration, node = DECLARATIONS[op.type], node_of(op, signatures)
    slots = [slot for slot in declaration.input_slots if slot in node]
    first = node[slots[0]] if slots else results[0]
    tensors = [signatures[name] for name in op.reads()] + results
    if any(0 in tensor.shape for tensor in tensors):
        yield EMPTY
    if first.dtype != "float32":
        yield f"the data type is {first.dtype}"
    for slot in slots[1:]:
        if node[slot].dtype == "int32" != first.dtype:
            yield f"{slot} is int32"
    labelled = declaration.traits(node) if declaration.traits else {}
    traits = {key if isinstance(key, str) else " ".join(key): labelled[key] for key in labelled}
    yield from (text for text, value in traits.items() if value is True)
    sizes = {name: size for name, size in traits.items() if not isinstance(size, bool)}
    yield from (f"{name} is 1" for name, size in sizes.items() if size == 1)
    if declaration.ranks[0] != declaration.ranks[1] and not 2 <= first.rank <= 4:
        yield "the rank is over 4" if first.rank > 4 else f"the rank is {first.rank}"
    for slot in slots[1:]:
        if node[slot].rank == 0 != first.rank:
            yield f"{slot} has rank 0"
    if results[0].rank == 0 != first.rank:
        yield "the result has rank 0"
    if 1 in first.shape:
        yield "a dimension is 1"
    if any(size > LARGE for tensor in tensors for size in tensor.shape):
        yield f"a dimension is over {LARGE}"


def main_results(op: OpConfig) -> tuple[str, ...]:
    slots = DECLARATIONS[op.type].output_slots if op.type in DECLARATIONS else op.outputs
    return op.outputs.get(next(iter(slots), ""), ())


def _wiring_conditions(
    op: OpConfig, program: ProgramConfig, readers: Counter[str]
) -> Iterator[str]:
    operands = set(op.reads())
    for name in set(op.writes()) - operands:
        if name in program.outputs and name not in main_results(op):
            yield SIDE_RESULT
        if readers[name] + (name in program.outputs) > 1:
            yield NEEDED_ELSEWHERE
    if operands and operands <= program.weights.keys():
        yield CONSTANT
    if any(readers[name] > 1 for name in operands & {*program.inputs, *program.weights}):
        yield SHARED_OPERAND
