from itertools import permutations

import pytest

from fuzzsvc.triage.group import groups, neighbourhood, profile, same_variant
from fuzzsvc.triage.records.conditions import Condition
from tests.fixtures.engine import cause

CHECK = ("error", "paddle/onednn/kernel.cc:37")
ELSEWHERE = ("error", "paddle/predictor.cc:12")
EXECUTOR = {"site": ("executor", "executor")}
A, B = "choice a True", "choice b True"


def with_accident(one, text):
    return one.model_copy(update={"accidents": [Condition(0, *text.split())]})


def singled_out(one):
    one.ops[-1].singled_out = True
    return one


TOGETHER = {
    "symptoms": (cause(("pool2d", A)), cause(("pool2d", A), signature=["crash"])),
    "pipelines": (cause(("pool2d", A)), cause(("pool2d", A), pipeline="pir")),
    "operands": (cause(("clip", "given Min")), cause(("clip", "given Max"))),
    "attributes of either operand": (
        cause(("matmul", "choice trans_x True")),
        cause(("matmul", "choice trans_y True")),
    ),
    "one check": (cause(("gru", A), signature=CHECK), cause(("gru", B), signature=CHECK)),
    "readers of one spoilt graph": tuple(
        cause("transpose2", "unsqueeze2", op, passes=["p"], signature=(*ELSEWHERE, "", True))
        for op in ("concat", "sum")
    ),
    "a wider trigger": (cause(("pool2d", A)), cause(("pool2d", A, B))),
    "a refuted accident": (cause(("pool2d", A)), with_accident(cause(("pool2d", B, A)), B)),
    "neighbours in one pass": (
        cause(("scale", A), "tanh", passes=["p"]),
        cause(("sum", A), "clip", passes=["p"]),
    ),
    "sibling passes": (
        cause("conv2d", ("clip", "given Min"), passes=["p"]),
        cause("softplus", ("clip", "given Min"), passes=["q"]),
    ),
    "kernels of one file": tuple(
        cause((op, "trait  the padding is uneven"), site=("kernel", "conv.cc"))
        for op in ("conv2d", "conv3d")
    ),
    "data types": (cause(("add", "data-type  int32")), cause(("add", "data-type  float64"))),
    "an operand's role": (
        cause(("matmul", "fed Y"), ("scale", A), passes=["p"]),
        cause("matmul", ("scale", A), passes=["q"]),
    ),
    "one op that sibling passes get wrong": tuple(
        singled_out(cause(op, "swish", passes=[op])) for op in ("conv2d", "fc")
    ),
    "a spreading fault and its reader": (
        cause(("pool2d", "channels-last"), "softmax", spreads=True, **EXECUTOR),
        cause("relu", ("conv2d", "channels-last"), handover=True),
    ),
    "producers": (cause("conv2d", "mul", handover=True), cause("tanh", "mul", handover=True)),
    "the executor": (
        cause("conv2d", needs=["predictors"], **EXECUTOR),
        cause("fc", needs=["predictors"], passes=["p"], **EXECUTOR),
    ),
}
APART = {
    "triggers in one kernel": (cause(("matmul", A)), cause(("matmul", B))),
    "overlapping triggers": (cause(("matmul", A, "empty")), cause(("matmul", A, B))),
    "triggers in one pass": (cause(("sum", A), passes=["p"]), cause(("sum", B), passes=["p"])),
    "a narrower trigger that fails while loading": (
        cause(("sum", A), passes=["p"], signature=["error"]),
        cause(("sum", A, B), passes=["p"], signature=(*ELSEWHERE, "", True)),
    ),
    "ops in one pass": (cause("fc", "gelu", passes=["p"]), cause("fc", "clip", passes=["p"])),
    "a check that only notices": (
        cause(("fc", A), signature=ELSEWHERE),
        cause(("fc", B), signature=ELSEWHERE),
    ),
    "one op or two": (cause("fc", "relu", passes=["p"]), cause("fc", "abs", "relu", passes=["p"])),
    "kernels": (cause(("sum", A)), cause(("concat", A))),
    "unrelated passes": (cause(("sum", A), passes=["p"]), cause(("clip", A), passes=["q"])),
    "passes that only end in the same op": (
        cause("conv2d", "elementwise_add", passes=["p"]),
        cause("reshape2", "elementwise_add", passes=["q"]),
    ),
    "one trait of two ops": (
        cause(("matmul", "trait X is broadcast"), "elementwise_add", passes=["p"]),
        cause("matmul", ("elementwise_add", "trait X is broadcast"), passes=["p"]),
    ),
    "an operand that is merely there": (
        cause(("gru", "given H0"), preconditions=[Condition(0, "weight", "Y")]),
        cause(("gru", "weight Bias"), preconditions=[Condition(0, "given", "Bias")]),
    ),
    "innocence": (cause(("conv2d", A)), cause(("conv2d", A), onednn_innocent=True)),
    "no trigger explains nothing": (cause("pool2d"), cause(("pool2d", A))),
    "nor does a precision": (
        cause("pool2d", needs=["precision  bf16"]),
        cause(("pool2d", A), needs=["precision  bf16"]),
    ),
    "alone and handed over": (cause("matmul"), cause("conv2d", "matmul", handover=True)),
    "checks without a trigger": (cause("fc", signature=CHECK), cause("fc", signature=["crash"])),
}


def grouped(causes):
    return sorted(map(sorted, groups({key: profile(each) for key, each in causes})))


@pytest.mark.parametrize("name", [*TOGETHER, *APART])
def test_two_variants_share_a_cause_if_site_and_cure_agree(name):
    for order in permutations(enumerate((TOGETHER | APART)[name])):
        assert grouped(order) == ([[0, 1]] if name in TOGETHER else [[0], [1]])


def test_a_narrow_trigger_does_not_join_two_wide_ones():
    causes = cause(("pool2d", A)), cause(("pool2d", B)), cause(("pool2d", A, B))
    for order in permutations(enumerate(causes)):
        assert grouped(order) == [[0, 2], [1]]


def test_only_related_variants_are_looked_at():
    causes = cause(("pool2d", A)), cause(("sum", A)), cause(("pool2d", A, B)), cause(("pool2d", B))
    assert neighbourhood([0], dict(enumerate(map(profile, causes)))).keys() == {0, 2, 3}


def test_a_variant_is_new_if_it_adds_a_pipeline_a_symptom_or_an_op():
    known = cause(("relu", A))
    assert same_variant(known, cause(("relu", A)))
    assert not same_variant(known, cause(("relu", A), pipeline="pir"))
    assert not same_variant(known, cause(("relu", A), signature=["crash"]))
    assert not same_variant(known, cause(("relu", A), "tanh"))
