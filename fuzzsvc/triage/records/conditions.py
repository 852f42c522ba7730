"""What can be said of a program and its ops. A trigger is the few of these that a fault needs."""

from collections import Counter
from collections.abc import Hashable, Iterator, Mapping
from itertools import accumulate, pairwise
from typing import Any, Literal, NamedTuple
from weakref import WeakKeyDictionary

from fuzzsvc.ir import blocks
from fuzzsvc.ir.life_cycle import is_concurrent, saves_model, steps_of
from fuzzsvc.ir.program import (
    Call,
    Clone,
    If,
    Load,
    OpConfig,
    ProgramConfig,
    Release,
    Shrink,
    While,
)
from fuzzsvc.ops.attributes import KERNEL_SWITCHES
from fuzzsvc.ops.catalog import DECLARATIONS
from fuzzsvc.ops.declaration import Attribute, Signature
from fuzzsvc.ops.inference import node_of
from fuzzsvc.transform.edits import is_axis, main_results, signatures_of
from fuzzsvc.transform.reshaping import LARGE

PROGRAM = -1  # In place of an op's index.
USUAL_RANK = 4  # Kernels have their limits at any rank above it.

# Of the other models that its steps load. An attribute of one of their ops is the `subject`.
OtherKind = Literal["other-channels-last", "other-attribute", "other-model"]
# Of the program: what else its process holds, or how its predictors come to be.
ProcessKind = Literal[
    "earlier", "predictors", "concurrent", "clone", "release", "optimized-model", "weightless"
]
# Of the program too.
UseKind = Literal[
    "fresh-thread",
    "cache",
    "memory",
    "math-threads",
    "instruction-set",
    "optimization-level",
    "shared-inputs",
    "shrink",
    "precision",
    "new-shape",
    "unseen-shapes",  # This and the next are said only of slowdowns and memory growth.
    "zero-cache",
    "rerun",
    "dynamic",
]
# Of the attribute in `subject`.
AttributeKind = Literal[
    "channels-last", "choice", "negative", "unsorted", "holds", "several", "not-default"
]
# Of the operand in `subject`, if there is one. A trait is one that the op's declaration labels.
ShapeKind = Literal["empty", "trait", "unit-trait", "rank", "result-rank", "unit", "large"]
OperandKind = Literal["data-type", "given", "fed", "weight"]
WiringKind = Literal["side-result", "shared-result", "constant", "shared-operand"]
BlockKind = Literal["carried", "repeated", "in-loop", "in-branch", "in-block"]
ProgramKind = OtherKind | ProcessKind | UseKind
Kind = ProgramKind | AttributeKind | ShapeKind | OperandKind | WiringKind | BlockKind
# Common in any model, so an experiment that brings one in does not invite another fault.
# Of a block, that it is there at all is unusual, and not which kind it is.
ORDINARY: frozenset[Kind] = frozenset({"fed", "weight", "large", "choice", "in-loop", "in-branch"})


class Condition(NamedTuple):
    op: int
    kind: Kind
    subject: str = ""
    value: str = ""

    def at(self, op: int) -> "Condition":
        return Condition(op, *self[1:])


# Steering, recognition and every experiment ask about one program, and programs never change.
_known: WeakKeyDictionary[ProgramConfig, dict[Condition, None]] = WeakKeyDictionary()


def conditions_of(program: ProgramConfig) -> dict[Condition, None]:
    """An ordered set. Of two that always come together, the earlier is the better description."""
    if program not in _known:
        runs = signatures_of(program)
        found = list(_program_conditions(program))
        for index, op in enumerate(program.ops):
            found += (*attribute_conditions(op, index), *_block_conditions(op, index))
            for signatures in runs:
                found += _shape_conditions(op, index, signatures)
        _known[program] = dict.fromkeys((*found, *_wiring_conditions(program)))
    return _known[program]


def added_conditions(program: ProgramConfig, changed: ProgramConfig) -> list[Condition]:
    """The unusual ones that a change brings in. Each could bring a fault of its own."""
    before = conditions_of(program)
    return [
        each for each in conditions_of(changed) if each not in before and each.kind not in ORDINARY
    ]


def _program_conditions(program: ProgramConfig) -> Iterator[Condition]:
    settings = program.settings
    shapes = {
        tuple(tensor.shape for tensor in program.run_inputs(run).values()) for run in program.runs
    }
    steps = steps_of(program)
    calls = [step for step in steps if isinstance(step, Call)]
    called = Counter(name for call in calls for name in call.predictors)
    changes = (isinstance(step, Load | Clone) - isinstance(step, Release) for step in steps)
    for each in (
        c for other in program.others for op in other.ops for c in attribute_conditions(op)
    ):
        if each.kind == "channels-last":
            yield Condition(PROGRAM, "other-channels-last")
        elif each.kind == "not-default":
            yield Condition(PROGRAM, "other-attribute", each.subject)
    facts: dict[Kind, object] = {
        "earlier": program.earlier,
        "other-model": program.others,
        "optimized-model": saves_model(program),
        "weightless": saves_model(program) and not program.weights,  # Only saving minds.
        "concurrent": is_concurrent(program),
        "clone": any(isinstance(step, Clone) for step in steps),
        "release": any(isinstance(step, Release) for step in steps),
        "shrink": any(isinstance(step, Shrink) for step in steps),
        "predictors": max(accumulate(changes)) > 1,
        "fresh-thread": any(call.thread != "main" for call in calls),
        "shared-inputs": settings.shared_inputs,
        "optimization-level": settings.optimization_level is not None,
        "cache": settings.cache_capacity is not None,
        "memory": settings.memory_optimization,
        "math-threads": settings.math_threads > 1,
        "instruction-set": settings.instruction_set,
        "new-shape": len(shapes) > 1,
        "rerun": max([len(program.runs), *called.values()]) > 1 or is_concurrent(program),
        "dynamic": any(tensor.dynamic for tensor in program.inputs.values()),
    }
    if program.precision != "fp32":
        yield Condition(PROGRAM, "precision", value=program.precision)
    yield from (Condition(PROGRAM, kind) for kind, holds in facts.items() if holds)


def attribute_conditions(op: OpConfig, index: int = 0) -> Iterator[Condition]:
    """Those that need no shapes, and so cost next to nothing."""
    if declaration := DECLARATIONS.get(op.type):
        for name, value in op.attrs.items():
            attribute = declaration.attributes.get(name)
            if attribute and value != attribute.default:
                yield from _attribute(index, attribute.alias or name, value, attribute)
            elif attribute and attribute.required and isinstance(value, str):
                yield Condition(index, "choice", attribute.alias or name, value)  # None is usual.
            elif name in KERNEL_SWITCHES and value and not attribute:
                yield Condition(index, "choice", name, "True")
        for slot in op.inputs:
            if "?" in declaration.input_slots.get(slot, ""):
                yield Condition(index, "given", slot)


def _attribute(index: int, name: str, value: Any, attribute: Attribute) -> Iterator[Condition]:
    """Numbers are never named: that one value fails says nothing of its neighbours."""
    if attribute.layout and str(value).endswith("C"):
        yield Condition(index, "channels-last")
        return
    is_switch = type(value) is int and attribute.choices in ((0,), (1,)) and not is_axis(name)
    if isinstance(value, bool | str) or is_switch:
        yield Condition(index, "choice", name, str(value))
    numbers = value if isinstance(value, list) else [value]
    if is_axis(name) and min(numbers, default=0) < 0:
        yield Condition(index, "negative", name)
    if is_axis(name) and len(numbers) > 1 and not attribute.required:
        if any(before >= after for before, after in pairwise(numbers)):
            yield Condition(index, "unsorted", name)
        yield Condition(index, "several", name)
    if name == "shape":
        yield from (Condition(index, "holds", name, str(n)) for n in (0, -1) if n in numbers)
    # What a list of axes means depends on the rank, so only traits can say it.
    elif name not in ("axes", "dim") and (not attribute.required or isinstance(value, str)):
        yield Condition(index, "not-default", name)


def _block_conditions(op: OpConfig, index: int) -> Iterator[Condition]:
    loops = [block for block, _ in op.within if isinstance(block, While)]
    repeating = [loop for loop in loops if loop.trips > 1]
    facts: dict[Kind, object] = {
        "carried": any(name in loop.carried.values() for loop in repeating for name in op.writes()),
        "repeated": repeating,
        "in-block": op.within,
        "in-loop": loops,
        "in-branch": len(loops) < len(op.within),
    }
    return (Condition(index, kind) for kind, holds in facts.items() if holds)


def _shape_conditions(
    op: OpConfig, index: int, signatures: Mapping[str, Signature]
) -> Iterator[Condition]:
    results = [signatures[name] for name in op.writes() if name in signatures]
    if op.type not in DECLARATIONS or not results or not signatures.keys() >= set(op.reads()):
        return
    declaration, node = DECLARATIONS[op.type], node_of(op, signatures)
    slots = [slot for slot in declaration.input_slots if slot in node]
    first = node[slots[0]] if slots else results[0]
    sizes = {size for each in (*map(signatures.get, op.reads()), *results) for size in each.shape}  # type: ignore[union-attr]
    if 0 in sizes:
        yield Condition(index, "empty")
    if first.dtype != "float32":
        yield Condition(index, "data-type", value=first.dtype)
    for slot in slots[1:]:
        if node[slot].dtype == "int32" != first.dtype:
            yield Condition(index, "data-type", slot, "int32")
    for label, value in (declaration.traits(node) if declaration.traits else {}).items():
        if value == 1:
            names = label if isinstance(label, tuple) else ("", label)
            yield Condition(index, "trait" if value is True else "unit-trait", *names)
    if declaration.ranks[0] != declaration.ranks[1]:
        if first.rank < 2:
            yield Condition(index, "rank", value=str(first.rank))
        for bound in range(first.rank - 1, USUAL_RANK - 1, -1):
            yield Condition(index, "rank", value=f"over {bound}")
    for slot in slots[1:]:
        if node[slot].rank == 0 != first.rank:
            yield Condition(index, "rank", slot, "0")
    if results[0].rank == 0 != first.rank:
        yield Condition(index, "result-rank", value="0")
    if 1 in first.shape:
        yield Condition(index, "unit")
    if max(sizes, default=0) > LARGE:
        yield Condition(index, "large")


def _wiring_conditions(program: ProgramConfig) -> Iterator[Condition]:
    values = _value_numbers(program)
    reads = Counter(name for op in program.ops for name in op.reads())
    for region in blocks.regions(program.ops):  # An `if` reads what its other branch hands on.
        reads.update(region.block.alternatives.values() if isinstance(region.block, If) else ())
    uses: Counter[Hashable] = Counter()
    for name, count in (reads + Counter(program.outputs)).items():
        uses[values.get(name, name)] += count
    for index, op in enumerate(program.ops):
        operands = set(op.reads())
        for name in filter(values.__contains__, op.writes()):
            if name in program.outputs and name not in main_results(op):
                yield Condition(index, "side-result")
            if uses[values[name]] > 1:
                yield Condition(index, "shared-result")
        if operands and operands <= program.weights.keys():
            yield Condition(index, "constant")
        if any(reads[name] > 1 for name in operands - values.keys()):
            yield Condition(index, "shared-operand")
        slots = DECLARATIONS[op.type].input_slots if op.type in DECLARATIONS else ()
        for position, slot in enumerate(slots):
            names = op.inputs.get(slot, ())
            if not program.weights.keys().isdisjoint(names):
                yield Condition(index, "weight", slot)
            elif position and names and names[0] in program.inputs:  # The first usually is.
                yield Condition(index, "fed", slot)


def _value_numbers(program: ProgramConfig) -> dict[str, Hashable]:
    """One number for results that are computed alike, since a compiler may make them one."""
    numbers: dict[Hashable, int] = {}
    values: dict[str, Hashable] = {}
    for op in program.ops:
        operands = tuple(values.get(name, name) for name in op.reads())
        for position, name in enumerate(op.writes()):
            if name not in program.inputs and name not in program.weights:
                key = op.type, operands, repr(op.attrs), position
                values[name] = numbers.setdefault(key, len(numbers))
    return values
