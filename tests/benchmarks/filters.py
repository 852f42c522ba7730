"""Holds the validity filters and the NumPy references to plain Paddle, on perturbed programs.

python -m tests.benchmarks.filters [--count N] [--seed N] [OP ...]

Each program is one op, drawn validly and then changed in one respect. The command prints each
disagreement that neither docs/programs.md nor tests/ops/plain_faults.py explains.
"""

import argparse
import json
import re
from collections import Counter
from dataclasses import replace
from functools import cache
from pathlib import Path
from random import Random

import numpy as np

from fuzzsvc.ir.errors import InvalidProgram
from fuzzsvc.ir.pipelines import REFERENCE
from fuzzsvc.ir.program import ProgramConfig
from fuzzsvc.ir.tensor import DATA_TYPES, TensorConfig, is_float
from fuzzsvc.ir.writing import to_json
from fuzzsvc.ops.builder import Builder
from fuzzsvc.ops.catalog import DECLARATIONS
from fuzzsvc.ops.declaration import INDICES
from fuzzsvc.ops.reference import evaluate, evaluate_tensors
from fuzzsvc.ops.validity import validate
from fuzzsvc.runner.sandbox import Sandbox
from tests.ops.plain_faults import meets_plain_fault

MANUAL = Path(__file__).parents[2] / "docs" / "programs.md"
VERDICTS = (
    "agrees",
    "Paddle does not run it",
    "refused for a documented reason",
    "meets a known fault of a plain kernel",
)


def quantised(op_type, builder):
    """The op where quantisation tools put it: the linear ones only come in pairs."""
    x, scale = builder.input(builder.shape(2, empty=0)), builder.weight(data=[1.25])
    if op_type.endswith("_linear"):
        slots = {"Scale": scale, "ZeroPoint": builder.weight(dtype="int32", data=[0])}
        for each in ("quantize_linear", "dequantize_linear"):
            x = builder.add(each, {"quant_axis": -1}, X=x, **slots)
    elif "InScale" in DECLARATIONS[op_type].input_slots:
        builder.add(op_type, {"is_test": True}, X=x, InScale=scale)
    else:
        builder.add(op_type, X=x)
    return builder.finish()


def one_op(op_type, random):
    """A valid program of this op alone, or None."""
    builder = Builder(random)
    builder.appetite = 0.5
    if DECLARATIONS[op_type].quantizes:
        return quantised(op_type, builder)
    if not builder.attempt(builder.grow, op_type):
        return None
    program = builder.finish()
    op = [op for op in program.ops if op.type == op_type][-1]
    (signatures,), (values,) = validate(program), evaluate_tensors(program)
    inputs = {
        name: signatures[name].source
        or TensorConfig.of(values[name].astype(signatures[name].dtype), signatures[name].lod)
        for name in op.reads()
    }
    outputs = tuple(name for name in op.writes() if name in signatures and name not in inputs)
    return ProgramConfig((op,), inputs, {}, outputs)


def reshaped(tensor, shape):
    if tensor.data is None:
        return replace(tensor, shape=tuple(shape))
    return replace(tensor, shape=tuple(shape), data=np.resize(tensor.data, shape))


def with_tensors(program, random, change):
    """Changes one operand, or all that are like it."""
    chosen = random.choice([*program.inputs.values()])
    alike = random.random() < 0.5
    inputs = {
        name: change(each, chosen)
        if each is chosen or (alike and each.dtype == chosen.dtype)
        else each
        for name, each in program.inputs.items()
    }
    return replace(program, inputs=inputs)


def other_size(program, random):
    place, new = random.randrange(60), random.choice((0, 0, 0, 1, 1, 2, 3))

    def change(tensor, chosen):
        old = chosen.shape[place % len(chosen.shape)] if chosen.shape else None
        axes = [axis for axis, size in enumerate(tensor.shape) if size == old]
        if not axes:
            return tensor
        axis = place % len(tensor.shape) if tensor is chosen else axes[place % len(axes)]
        return reshaped(tensor, (*tensor.shape[:axis], new, *tensor.shape[axis + 1 :]))

    return with_tensors(program, random, change)


def other_rank(program, random):
    edit = random.choice(
        (
            lambda shape: (),
            lambda shape: shape[1:],
            lambda shape: shape[:-1],
            lambda shape: (1, *shape),
            lambda shape: (2, *shape),
            lambda shape: (*shape, 1),
            lambda shape: (*[1] * (7 - len(shape)), *shape),
        )
    )
    return with_tensors(program, random, lambda tensor, _: reshaped(tensor, edit(tensor.shape)))


def other_type(program, random):
    dtype = random.choice(DATA_TYPES)

    def change(tensor, _):
        values = tensor.values("").astype(float)
        if not is_float(dtype):  # Whole numbers other than 0, of the same signs.
            values = np.sign(values) * np.ceil(np.minimum(abs(values), 9))
        with np.errstate(all="ignore"):
            return TensorConfig.of(
                np.asarray(abs(values) if dtype == "uint8" else values, dtype), tensor.lod
            )

    return with_tensors(program, random, change)


def other_numbers(program, random):
    """Indices and sizes become negative, 0 or too large."""
    shift = random.choice((-1, -2, -5, 1))

    def change(tensor, _):
        if tensor.dtype not in INDICES:
            return tensor
        return TensorConfig.of(np.asarray(tensor.values("") + shift, tensor.dtype), tensor.lod)

    return with_tensors(program, random, change)


def empty_sequence(program, random):
    def change(tensor, _):
        if not tensor.lod:
            return tensor
        offsets = list(tensor.lod[0])
        offsets[place % (len(offsets) - 1)] = offsets[max(place % (len(offsets) - 1) - 1, 0)]
        return replace(tensor, lod=(tuple(offsets),))

    place = random.randrange(60)
    return with_tensors(program, random, change)


def other_attribute(program, random):
    op = program.ops[0]
    attributes = DECLARATIONS[op.type].attributes
    name = random.choice([name for name, each in attributes.items() if not each.fixed])
    attribute = attributes[name]
    value = op.attrs.get(name, attribute.default)
    if isinstance(value, bool):
        value = not value
    elif isinstance(value, str):
        value = random.choice((attribute.default, *attribute.choices))
    elif isinstance(value, list):
        kind = attribute.element or type(attribute.default[0])
        number, place = kind(random.randint(-3, 4)), random.randrange(len(value) or 1)
        changed = [*value[:place], number, *value[place + 1 :]]
        value = random.choice((changed, changed, changed, value[1:], [*value, number], []))
    elif isinstance(value, int):
        value = random.randint(-4, 6)
    else:
        value = random.choice((0.0, -1.0, 0.01, 0.5, 1.0, 2.5, -0.25))
    return replace(
        program, ops=tuple(replace(each, attrs={**op.attrs, name: value}) for each in program.ops)
    )


def perturbed(op_type, random):
    program = one_op(op_type, random)
    if not program:
        return None
    changes = [other_size, other_size, other_rank, other_type] * bool(program.inputs)
    changes += [other_numbers] * any(each.dtype in INDICES for each in program.inputs.values())
    changes += [empty_sequence] * any(each.lod for each in program.inputs.values())
    if any(not each.fixed for each in DECLARATIONS[op_type].attributes.values()):
        changes += [other_attribute] * 3
    return random.choice(changes)(program, random)


def repeatable_results(sandbox, program):
    """Plain Paddle's outputs, if they are the same in new processes, whatever memory holds."""
    results = []
    for poison in (True, False):
        outcome = sandbox.run(program, REFERENCE, fresh=True, poison=poison, time_limit=3)
        if not outcome.completed:
            return None
        results.append([(each.shape, each.tobytes()) for each in outcome.calls[0]])
    return outcome.calls[0] if results[0] == results[1] else None


def is_close(actual, right, share):
    with np.errstate(over="ignore"):
        finite = np.isfinite(right.astype(actual.dtype))
    size = np.abs(right[finite].astype(float)).max(initial=1)
    share = max(share, 4e-3 * (actual.dtype == "float16"))
    return np.allclose(actual[finite], right[finite], rtol=0, atol=share * size)


@cache
def documented_refusals():
    """The pairs of rule and op, or of rule and `any`, in the manual's table."""
    table = MANUAL.read_text().split("### What Paddle runs, but we refuse")[1].split("\n## ")[0]
    rows = [line.split("|") for line in table.splitlines() if line.startswith("| `")]
    return {
        (rule, op_type)
        for _, rules, ops, *_ in rows
        for rule in re.findall("`(.+?)`", rules)
        for op_type in re.findall("`(.+?)`", ops) or [ops.strip()]
    }


def refusal_of(program):
    try:
        validate(program)
    except InvalidProgram as error:
        return error
    return None


def is_illegal_when_filled(sandbox, program, refusal):
    """Kernels return early on empty operands, before their own checks."""
    inputs = {
        name: reshaped(each, [size or 1 for size in each.shape])
        for name, each in program.inputs.items()
    }
    filled = replace(program, inputs=inputs)
    again = refusal_of(filled)
    return again and again.reason == refusal.reason and not repeatable_results(sandbox, filled)


def is_documented(program, refusal):
    return bool(
        {(refusal.rule, program.ops[0].type), (refusal.rule, "any")} & documented_refusals()
    )


def difference(program, results):
    """How plain Paddle's results differ from ours, or None."""
    op, (signatures,) = program.ops[0], validate(program)
    inferred = [signatures[name][:2] for name in program.outputs]
    actual = [(each.shape, each.dtype.name) for each in results]
    declaration, (expected,) = DECLARATIONS[op.type], evaluate(program)
    if declaration.selects_rows:
        inferred = [(expected[0].shape, inferred[0][1])]
    if inferred != actual:
        return f"we infer {inferred}, and Paddle gives {actual}"
    if declaration.domain and not is_float(actual[0][1]):
        return None  # Outside the domain, a whole number cannot say that it is not finite.
    if declaration.family == "ranking":
        # Equal elements may come in any order, and so may all without `sorted`.
        results, expected = ([np.sort(each[0], None)] for each in (results, expected))
    share = 0.01 if declaration.quantizes else 2e-4  # Half way, a value may go to either step.
    close = all(is_close(*pair, share) for pair in zip(results, expected, strict=True))
    return None if close else "the values differ from NumPy's"


def verdict(sandbox, program):
    """One of VERDICTS, or else an unexplained disagreement with plain Paddle."""
    refusal = refusal_of(program)
    if refusal and is_documented(program, refusal):
        return "refused for a documented reason"
    if not refusal and meets_plain_fault(program):
        return "meets a known fault of a plain kernel"
    # A shared process is quicker, but a disagreement must show in new ones too.
    calls = sandbox.run(program, REFERENCE, time_limit=3).calls
    if calls and not refusal and not difference(program, calls[0]):
        return "agrees"
    results = calls and repeatable_results(sandbox, program)
    if not results or (refusal and is_illegal_when_filled(sandbox, program, refusal)):
        return "Paddle does not run it"
    if refusal:
        return f"Paddle runs it, but {refusal.reason} (rule {refusal.rule})"
    return difference(program, results) or "agrees"


def survey(sandbox, op_type, count, seed=0):
    """Perturbed programs of the op, each with its verdict."""
    random = Random(f"{op_type} {seed}")
    programs = filter(None, (perturbed(op_type, random) for _ in range(count)))
    return ((program, verdict(sandbox, program)) for program in programs)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("ops", nargs="*")
    parser.add_argument("--count", type=int, default=200, help="programs for each op")
    parser.add_argument("--seed", type=int, default=0)
    arguments = parser.parse_args()
    counts = Counter()
    with Sandbox() as sandbox:
        for op_type in arguments.ops or DECLARATIONS:
            for program, found in survey(sandbox, op_type, arguments.count, arguments.seed):
                counts[found if found in VERDICTS else "unexplained"] += 1
                if found not in VERDICTS:
                    print(f"{op_type}: {found}\n  {json.dumps(to_json(program))}", flush=True)
    for found, count in counts.most_common():
        print(f"{count:7} {found}")


if __name__ == "__main__":
    main()
