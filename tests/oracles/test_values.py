from dataclasses import replace

import numpy as np
import pytest

from fuzzsvc.ir.pipelines import BY_NAME, LEGACY, PIR
from fuzzsvc.ir.program import Tolerance
from fuzzsvc.oracles.reference_run import ReferenceRun
from fuzzsvc.runner.outcome import Outcome
from fuzzsvc.triage.experiment import Experiments
from tests.benchmarks.oracle import count_false_findings, count_planted_errors
from tests.fixtures.engine import case, chain


def verdict_on(sandbox, program, change):
    reference = ReferenceRun(program, sandbox)
    return reference.judge(Outcome([[change(reference.plain.calls[0][0].copy())]]))


def with_first(value):
    def change(values):
        values.flat[0] = value
        return values

    return change


@pytest.mark.parametrize(
    ("change", "symptom"),
    [
        (lambda values: values, None),
        (lambda values: np.nextafter(values, np.float32(9)), None),
        (lambda values: values * np.float32(1.001), "wrong-value"),
        (with_first(np.nan), "wrong-value"),
        (with_first(np.inf), "wrong-value"),
        (lambda values: values.T, "wrong-shape"),
        (lambda values: values.astype("float64"), "wrong-dtype"),
    ],
)
def test_symptoms(sandbox, change, symptom):
    assert verdict_on(sandbox, chain([2, 3], "tanh"), change).symptom == symptom


def test_nan_is_right_only_where_the_reference_has_it_too(sandbox):
    program = chain({"shape": [2], "data": [-1, 4]}, "sqrt")
    assert verdict_on(sandbox, program, lambda values: values).status == "right"
    assert verdict_on(sandbox, program, with_first(0)).wrong


def test_cancellation_is_no_fault(sandbox):
    for pipeline in ("legacy", "pir"):
        assert not Experiments(sandbox).run(case("cancelling-matmul"), BY_NAME[pipeline]).wrong
    there_and_back = chain([8], ("scale", {"bias": 1e4}), ("scale", {"bias": -1e4}))
    assert (
        verdict_on(sandbox, there_and_back, lambda values: values + np.float32(1e-3)).status
        == "inconclusive"
    )
    assert verdict_on(sandbox, there_and_back, lambda values: values + np.float32(1)).wrong


@pytest.mark.parametrize(
    ("data", "steps"),
    [
        ([-83, 0.1], ["softplus", ("clip", {"min": -0.5, "max": 0.5})]),
        ([10, -4, -20], ["log_softmax", "relu"]),
    ],
)
def test_an_approximated_op_may_be_off_by_the_last_place_of_its_operand(sandbox, data, steps):
    program = chain({"shape": [len(data)], "data": data}, *steps)
    last_place = np.spacing(np.float32(max(map(abs, data))))
    assert not verdict_on(sandbox, program, with_first(last_place)).wrong
    assert verdict_on(sandbox, program, with_first(1e-3)).wrong


def test_a_relu_does_not_hide_rounding_that_crosses_zero(sandbox):
    # Among so many pairs, some have a log_softmax that oneDNN rounds to just above zero.
    program = chain({"shape": [20_000, 2], "range": [-8, 8]}, "log_softmax", "relu")
    assert not Experiments(sandbox).run(program, LEGACY).wrong


@pytest.mark.parametrize("depth", [60, 120, 200])
def test_a_deep_chain_is_no_fault(sandbox, depth):
    whole = case("two-hundred-convolutions")
    weights = {f"w{n}": whole.weights[f"w{n}"] for n in range(depth)}
    ops, outputs = whole.ops[: 2 * depth], (f"r{depth - 1}",)
    program = replace(whole, ops=ops, weights=weights, outputs=outputs)
    reference = ReferenceRun(program, sandbox)
    assert reference.judge(sandbox.run(program, PIR)).status in ("right", "inconclusive")
    assert verdict_on(sandbox, program, lambda values: values + 100 * values.max()).wrong


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_values_at_the_end_of_their_range_raise_no_warning(sandbox, dtype):
    most = float(np.finfo(dtype).max)
    program = chain({"shape": [3], "dtype": dtype, "data": [most, -most, 1]}, "assign")
    program = replace(program, tolerance=Tolerance(relative=1.5))
    assert verdict_on(sandbox, program, lambda values: -values).judged


def test_a_step_is_excused_only_at_the_edge(sandbox):
    steps = ("scale", {"scale": 10.0}), "floor"
    at_edge, clear = (chain({"shape": [2], "data": [first, 0.55]}, *steps) for first in (0.3, 0.35))
    assert verdict_on(sandbox, at_edge, with_first(2)).status == "inconclusive"
    assert verdict_on(sandbox, clear, with_first(2)).wrong


def test_bounds_suit_the_precision(sandbox):
    coarse = chain([16], "tanh", precision="bf16")
    assert not verdict_on(sandbox, coarse, lambda values: values * np.float32(1.01)).wrong
    assert verdict_on(sandbox, coarse, lambda values: values * np.float32(1.3)).wrong


def test_a_declared_tolerance_is_never_reported(sandbox):
    program = replace(chain([8], "tanh"), tolerance=Tolerance(absolute=0.1))
    assert verdict_on(sandbox, program, lambda values: values + np.float32(0.09)).status == "right"
    assert verdict_on(sandbox, program, lambda values: values + np.float32(0.2)).wrong


def test_whole_numbers_must_be_exact_beyond_float64s_reach(sandbox):
    program = chain({"shape": [1], "dtype": "int64", "data": [2**60]}, "assign")
    assert verdict_on(sandbox, program, lambda values: values + 1).wrong


def test_a_sample_of_both_measurements(sandbox):
    false = count_false_findings(sandbox, 60)
    assert false["checked"] == 60
    assert false["false"] == 0
    planted = count_planted_errors(sandbox, 100)
    assert planted["whole output caught"] >= 0.99 * planted["programs"]
