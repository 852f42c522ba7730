"""What our targets reach."""

from collections import Counter
from itertools import islice
from random import Random

import numpy as np
import pytest
from hypothesis import Phase, find, settings

from fuzzsvc.ir.case import Case, Pruned
from fuzzsvc.ir.writing import to_json
from fuzzsvc.ops.reference import evaluate
from fuzzsvc.ops.validity import admit, validate
from fuzzsvc.search.targets import load_targets

TARGETS = load_targets().targets
SEARCH = settings(max_examples=3000, database=None, phases=[Phase.generate], deadline=None)


def programs(name, count):
    return [
        case.program for case in islice(TARGETS[name].cases(0), count) if isinstance(case, Case)
    ]


def nodes(program):
    return [each.producer for each in validate(program)[0].values() if each.producer]


def is_last_row(node):
    return node.attrs["padding_idx"] == node["W"].shape[0] - 1


def has_duplicates(node):
    ids = node["Ids"].source.values(node["Ids"].name)
    return len(np.unique(ids)) < ids.size


PATTERNS = {
    ("matmul", "matmul_v2"): [
        lambda node: node.attrs["trans_x"] and node.attrs["trans_y"],
        lambda node: node["X"].rank == 1 and node["Y"].rank > 3,
        lambda node: node["X"].shape[:-2] == (1,) and node["Y"].shape[:-2] == (2,),
        lambda node: node["Y"].rank > 1 and 1 in node["Y"].shape[-2:],
    ],
    ("conv2d_transpose", "conv2d_transpose"): [
        lambda node: node.attrs["groups"] > 1 and max(node.attrs["dilations"]) > 1,
        lambda node: node.attrs["padding_algorithm"] == "SAME",
        lambda node: node.attrs["padding_algorithm"] == "VALID",
        lambda node: len(node.attrs["paddings"]) == 4,
        lambda node: node.attrs["output_size"] and max(node.attrs["strides"]) > 1,
    ],
    ("conv2d_transpose", "depthwise_conv2d_transpose"): [lambda node: True],
    ("embedding", "lookup_table_v2"): [
        lambda node: is_last_row(node) and node["W"].producer,
        lambda node: (node["W"].dtype, node["Ids"].dtype) == ("float64", "int32"),
    ],
    ("embedding_bag", "segment_pool"): [lambda node: True],
    ("embedding_bag", "greater_equal"): [lambda node: node["Y"].shape[0] > 1],
    ("embedding_bag", "reduce_sum"): [lambda node: node["X"].rank == 3],
    ("scatter", "scatter"): [
        lambda node: has_duplicates(node) and node.attrs["overwrite"],
        lambda node: has_duplicates(node) and not node.attrs["overwrite"],
        lambda node: (node["X"].dtype, node["Ids"].dtype) == ("int64", "int32"),
    ],
}


@pytest.mark.parametrize(
    ("name", "op_type", "holds"), [(*key, holds) for key in PATTERNS for holds in PATTERNS[key]]
)
def test_hypothesis_finds_the_pattern(name, op_type, holds):
    def shows(program):
        return any(node.type == op_type and holds(node) for node in nodes(program))

    assert shows(find(TARGETS[name].strategy, shows, settings=SEARCH, random=Random(0)))


@pytest.mark.parametrize("name", TARGETS)
def test_what_a_target_prints_can_be_submitted(name):
    drawn = programs(name, 25)
    assert len(drawn) > 10
    for program in drawn:
        assert to_json(admit(to_json(program)))["outputs"] == list(program.outputs)


def test_matmul_leaves_batch_dimensions_to_the_filter():
    pruned = Counter(
        case for case in islice(TARGETS["matmul"].cases(0), 300) if isinstance(case, Pruned)
    )
    assert list(pruned) == [Pruned("matmul-batch")]
    assert 15 < pruned.total() < 150


def test_edges_are_reached_but_stay_the_exception():
    inputs = [next(iter(validate(each)[0].values())) for each in programs("elementwise", 3000)]
    assert {size for each in inputs for size in each.shape} >= {
        0,
        1,
        7,
        8,
        9,
        15,
        16,
        17,
        63,
        64,
        65,
        128,
    }
    assert {each.rank for each in inputs} >= set(range(7))
    assert {each.dtype for each in inputs} >= {"float32", "float64", "int32", "int64", "int8"}
    assert sum(each.dtype == "float32" and 0 not in each.shape for each in inputs) > 0.85 * len(
        inputs
    )


def test_graphs_branch_hold_patterns_and_stay_within_thirty_ops():
    graphs = programs("graph", 300)
    assert len(graphs) >= 0.99 * 300
    assert 25 <= max(len(graph.ops) for graph in graphs) <= 30
    readers = [Counter(name for op in graph.ops for name in op.reads()) for graph in graphs]
    assert sum(max(counts.values()) > 1 for counts in readers) > 150
    assert TARGETS["conv_activation"] in TARGETS["graph"].patterns


def test_graphs_rarely_give_constant_or_non_finite_outputs():
    results = [runs[0] for graph in programs("graph", 200) if (runs := evaluate(graph))]
    assert len(results) > 150
    assert all(np.isfinite(output).all() for outputs in results for output in outputs)
    weak = [all(len(np.unique(output)) < 2 for output in outputs) for outputs in results]
    assert np.mean(weak) < 0.05
