"""Holds one program's model, Layer and round trip to real Paddle."""

import json
from itertools import islice, zip_longest
from random import Random

import numpy as np

from fuzzsvc.formats.parameters import read_parameters
from fuzzsvc.formats.pir_import import from_model
from fuzzsvc.formats.pir_json import has_native_form, to_model
from fuzzsvc.formats.pir_schema import VERSION, read_type
from fuzzsvc.formats.python_source import to_source
from fuzzsvc.ir.case import Case
from fuzzsvc.ir.pipelines import REFERENCE
from fuzzsvc.ops.builder import Builder
from fuzzsvc.ops.catalog import DECLARATIONS
from fuzzsvc.ops.reference import evaluate
from fuzzsvc.runner.processes import ChildDied, shared_template
from fuzzsvc.search.generate.history import with_new_shapes


class Paddle:
    """Calls the functions of child.py, in a new process after a crash."""

    def __init__(self, template=None):
        self._template = template or shared_template()
        self._child = None

    def __call__(self, *request):
        self._child = self._child or self._template.fork("tests.formats.child:handle")
        try:
            return self._child.call(request, 60)
        except ChildDied:
            self._child = None
            raise

    def close(self):
        if self._child:
            self._child.close()


def native_draws(op_type, seed, attempts):
    """Programs that hold the op and have a native form. Every third has dynamic dimensions."""
    declaration = DECLARATIONS[op_type]
    random = Random(f"{op_type} {seed}")
    for attempt in range(attempts):
        builder = Builder(random)
        builder.appetite, builder.legacy = 1 + 2 * (attempt % 2), False
        # The calls treat types differently, so each gets its turn.
        value = builder.start(
            None, declaration.ranks, [declaration.dtypes[attempt % len(declaration.dtypes)]]
        )
        if builder.attempt(builder.grow, op_type, value):
            program = builder.finish()
            if attempt % 3 == 2:
                program = with_new_shapes(program, random) or program
            if has_native_form(program):
                yield program


def native_cases(target, seed, count):
    for case in islice(target.cases(seed), count):
        if isinstance(case, Case) and has_native_form(case.program):
            yield case.program


def listing(model, parameters):
    """A line for each op that an output needs, free of names and of the numbers of values."""
    ops = list(_in_order(json.loads(model)["program"]))
    held = [op for op in ops if op["#"] == "p"]
    types = {op["A"][3]: read_type(op["O"]["TT"])[:2] for op in held if op["OA"][0]}
    weights = read_parameters(parameters, types)
    labels = {0: "-"}
    for op in held:
        data = weights[op["A"][3]].tobytes() if op["OA"][0] else None
        labels[op["O"]["%"]] = f"weight{_text(op['O']['TT'])}#{hash(data) % 9973}"
    read = {each["%"] for op in ops for each in op.get("I", ())}
    lines = []
    for op in ops:
        if "args" in op:
            labels |= {each["#"]: f"%{len(lines)}.{n}" for n, each in enumerate(op["args"])}
            lines.append(f"block({[_text(each['TT']) for each in op['args']]})")
            continue
        if op["#"] == "p" or (
            op["#"] == "0.split" and read.isdisjoint(each["%"] for each in op["O"])
        ):
            continue
        if op["#"] == "1.full" and read_type(op["O"][0]["TT"]).dtype == "float32":
            value = next(each["AT"] for each in op["A"] if each["N"] == "value")
            value["D"] = np.float32(value.get("D", 0))  # Some calls round it sooner than others.
        labels |= {each["%"]: f"%{len(lines)}.{n}" for n, each in enumerate(op["O"])}
        attributes = [
            f"{each['N']}={_text(each['AT'])}" for each in op["A"] if "name" not in each["N"]
        ]
        operands = [labels[each["%"]] for each in op["I"]]
        results = [_text(each["TT"]) for each in op["O"]]
        lines.append(
            f"{op['#']}({', '.join(operands)}) {' '.join(sorted(attributes))} -> {results}"
        )
    return lines


def _in_order(owner):
    """Each block, and then its ops."""
    for region in owner.get("regions", ()):
        for block in region["blocks"]:
            yield block
            for op in block["ops"]:
                yield op
                yield from _in_order(op)


def _text(spelled):
    if isinstance(spelled, dict):
        if spelled["#"] == "0.t_dtensor" and spelled["D"][2:] == ["NCHW", [], 0]:
            return spelled["D"][0]["#"][4:] + _text(spelled["D"][1])
        return f"{spelled['#'][4:]}:{_text(spelled.get('D', spelled.get('VD', '')))}"
    return f"[{','.join(map(_text, spelled))}]" if isinstance(spelled, list) else str(spelled)


def assert_same_ops(what, saved, right_saved):
    for line, right in zip_longest(listing(*saved), listing(*right_saved)):
        assert line == right, f"{what}:\n{line}\n{right}"


def is_close(actual, right):
    size = np.abs(np.nan_to_num(right.astype(float))).max(initial=1)
    share = 4e-3 if actual.dtype == "float16" else 2e-4
    return actual.shape == right.shape and np.allclose(actual, right, 0, share * size, True)


def assert_same(what, calls, right_calls):
    for outputs, right_outputs in zip(calls, right_calls, strict=True):
        for actual, right in zip(outputs, right_outputs, strict=True):
            assert actual.dtype == right.dtype and is_close(actual, right), what


def plain_calls(program, sandbox):
    """What the plain legacy run gives; None if it refuses the program or NumPy contradicts it."""
    outcome = sandbox.run(program, REFERENCE)
    if not outcome.completed:
        return None
    for right_outputs, outputs in zip(evaluate(program) or (), outcome.calls, strict=False):
        if not all(map(is_close, outputs, right_outputs)):
            return None
    return outcome.calls


def assert_faithful(program, right_calls, paddle, sandbox, version=VERSION):
    ours, source = to_model(program, version), to_source(program)
    model, parameters, eager = paddle("export", source.text, True)
    assert_same_ops("the export differs", ours, (model, parameters))
    assert_same("eager mode differs", eager, right_calls)
    assert_same("our model differs", paddle("predict", *ours, program.feeds(), True), right_calls)
    runs = [
        {
            argument: program.run_inputs(run)[name].with_data(name)
            for argument, name in source.inputs.items()
        }
        for run in program.runs
    ]
    imported = from_model(model, parameters, runs)
    assert has_native_form(imported), "the imported program has no form"
    assert_same_ops("the round trip differs", to_model(imported, version), ours)
    assert_same("the imported program differs", sandbox.run(imported, REFERENCE).calls, right_calls)
