import pytest

from fuzzsvc.triage.conditions import CHANNELS_LAST, FRESH_THREAD, NEW_SHAPE
from fuzzsvc.triage.grouping import same_cause, same_variant
from tests.fixtures.engine import cause

TOGETHER = {
    "siblings": (cause(("div sub", "X is broadcast")), cause(("sub", "X is broadcast"))),
    "symptoms": (cause(("pool", "a")), cause(("pool", "a"), signature="crash")),
    "pipelines": (cause(("pool", "a")), cause(("pool", "a"), pipeline="pir")),
    "neighbours": (cause(("add", "a"), "tanh", cure=["p"]), cause(("add", "a"), "exp", cure=["p"])),
    "releases": (cause(("add", "a"), cure=["a_mkldnn"]), cause(("add", "a"), cure=["a_onednn"])),
    "layout": (cause(("conv", CHANNELS_LAST), "softmax"), cause(("pool", CHANNELS_LAST), "slice")),
    "consumer": (cause("conv", "matmul"), cause("transpose", "matmul")),
    "operands": (cause(("clip", "Min is given")), cause(("clip", "Max is given"))),
    "choices": (cause(("gru", "gate_activation is relu")), cause(("gru", "activation is tanh"))),
    "threads": (cause("conv", conditions=[FRESH_THREAD]), cause("fc", conditions=[FRESH_THREAD])),
}
APART = {
    "triggers in one op": (cause(("matmul", "a")), cause(("matmul", "b"))),
    "overlapping triggers": (cause(("matmul", "a", "b")), cause(("matmul", "a", "c"))),
    "triggers in one pass": (cause(("add", "a"), cure=["p"]), cause(("add", "b"), cure=["p"])),
    "ops in one pass": (cause("conv", "gelu", cure=["p"]), cause("conv", "clip", cure=["p"])),
    "switches": (cause(("pool", "adaptive is set")), cause(("pool", "ceil_mode is set"))),
    "kernels": (cause(("add", "a")), cause(("concat", "a"))),
    "passes": (cause(("add", "a"), cure=["p"]), cause(("add", "a"), cure=["q"])),
    "pass and kernel": (cause(("add", "a"), cure=["p"]), cause(("add", "a"))),
    "innocence": (cause(("conv", "a")), cause(("conv", "a"), onednn_innocent=True)),
    "a history and an attribute": (
        cause(("pool", "a"), conditions=[NEW_SHAPE]),
        cause(("pool", "a", "b")),
    ),
    "alone only with a history": (
        cause(("pool", CHANNELS_LAST), conditions=[NEW_SHAPE]),
        cause(("pool", CHANNELS_LAST), "slice"),
    ),
    "alone and handed over": (cause(("matmul", "a")), cause("conv", "matmul")),
}


@pytest.mark.parametrize("name", [*TOGETHER, *APART])
def test_grouping_is_the_same_in_either_order(name):
    first, second = (TOGETHER | APART)[name]
    assert same_cause(first, second) == same_cause(second, first) == (name in TOGETHER)


def test_a_new_pipeline_or_neighbour_is_a_new_variant():
    assert same_variant(*TOGETHER["siblings"])
    assert not same_variant(*TOGETHER["pipelines"])
    assert not same_variant(*TOGETHER["neighbours"])
