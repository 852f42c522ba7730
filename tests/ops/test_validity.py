from dataclasses import replace

import pytest

from fuzzsvc.ir import limits
from fuzzsvc.ir.errors import InvalidProgram
from fuzzsvc.ir.program import OpConfig, RunConfig
from fuzzsvc.ir.reading import from_json
from fuzzsvc.ir.tensor import TensorConfig
from fuzzsvc.ops.validity import validate


def op(op_type, attrs=None, output="Out", result="out", **inputs):
    slots = {slot: names.split() for slot, names in inputs.items()}
    return {"type": op_type, "inputs": slots, "outputs": {output: [result]}, "attrs": attrs or {}}


def program(*ops, outputs=("out",), runs=(), weights=None, **inputs):
    tensors = {name: {"shape": x} if isinstance(x, list) else x for name, x in inputs.items()}
    return from_json(
        {"ops": ops, "inputs": tensors, "weights": weights or {}, "outputs": outputs, "runs": runs}
    )


def refusal(config, **options):
    with pytest.raises(InvalidProgram) as caught:
        validate(config, **options)
    return caught.value


def indices(*values):
    return {"shape": [len(values)], "dtype": "int64", "data": values}


ADD = op("elementwise_add", X="x", Y="y")
RELU = op("relu", X="x")
MATMUL = op("matmul_v2", X="x", Y="y")
GATHER = op("gather", X="x", Index="i")


def conv(**attrs):
    return op("conv2d", attrs, "Output", Input="x", Filter="w")


@pytest.mark.parametrize(
    ("config", "rule", "clash"),
    [
        (program(ADD, x=[2, 3], y=[4]), "broadcast", (3, 4)),
        (program(ADD | {"attrs": {"axis": 0}}, x=[2, 3], y=[3]), "broadcast", (2, 3)),
        (program(ADD | {"attrs": {"axis": 2}}, x=[2, 3], y=[3]), "broadcast-axis", None),
        (program(ADD, x=[2], y={"shape": [2], "dtype": "float64"}), "data-type", None),
        (program(MATMUL, x=[2, 3], y=[4, 5]), "matmul-inner", (3, 4)),
        (program(MATMUL, x=[2, 1, 3], y=[5, 3, 1]), "matmul-batch", (2, 5)),
        (program(conv(), x=[1, 3, 4, 4], w=[2, 2, 1, 1]), "conv-channels", (3, 2)),
        (program(conv(groups=2), x=[1, 4, 4, 4], w=[3, 2, 1, 1]), "conv-groups", None),
        (program(conv(), x=[1, 1, 2, 2], w=[1, 1, 3, 3]), "window", None),
        (program(conv(strides=[0, 1]), x=[1, 1, 2, 2], w=[1, 1, 1, 1]), "attribute", None),
        (program(conv(), x=[1, 2, 2], w=[1, 1, 1]), "rank", None),
        (program(op("softmax", {"axis": 2}, X="x"), x=[2, 2]), "axis", None),
        (program(op("reshape2", {"shape": [5]}, X="x"), x=[2, 2]), "reshape", (4, 5)),
        (program(op("relu", X="nowhere"), x=[2]), "unknown-tensor", None),
        (program(op("relu", Input="x"), x=[2]), "slots", None),
        (program(op("relu", X="x x"), x=[2]), "slots", None),
        (program(op("split", {"num": 2}, X="x"), x=[2]), "slots", None),
        (program(op("relu", X="x", result="x"), outputs=["x"], x=[2]), "duplicate-tensor", None),
        (program(op("clip", {"min": 0.0}, X="x"), x=[2]), "attribute", None),
        (program(op("gaussian_random", {"shape": [2]})), "random", None),
        (program(GATHER, x=[3], i=indices(0, 3)), "index-range", None),
        (program(GATHER, x=[3], i=indices(-4)), "index-range", None),
        (
            program(GATHER, x=[3], i={"shape": [1], "dtype": "int32", "range": [0, 3]}),
            "index-range",
            None,
        ),
        (program(MATMUL, x=[50_000, 1], y=[1, 50_000]), "size-limit", None),
    ],
)
def test_a_broken_op_is_named_with_its_rule(config, rule, clash):
    error = refusal(config)
    assert (error.rule, error.clash, error.op_index) == (rule, clash, 0)
    assert config.ops[0].type in str(error)


@pytest.mark.parametrize(
    ("config", "rule"),
    [
        (program(RELU, x=[-1, 2]), "dynamic-shape"),
        (program(RELU, weights={"x": {"shape": [-1]}}), "dynamic-shape"),
        (program(RELU, x=[2], weights={"x": {"shape": [2]}}), "duplicate-tensor"),
        (program(RELU, x=[-1, 2], runs=[{"inputs": {"x": {"shape": [1, 3]}}}]), "run-input"),
        (program(RELU, x=[-1], runs=[{"inputs": {"x": {"shape": [1, 1]}}}]), "run-input"),
        (program(RELU, x=[2], runs=[{"inputs": {"x": {"dtype": "int32"}}}]), "run-input"),
        (program(RELU, x={"shape": [4, 2], "lod": [[0, 3]]}), "lod"),
        (program(RELU, x={"shape": [4, 2], "lod": [[0, 5, 4]]}), "lod"),
        (program(RELU, x=[0, 2**30]), "size-limit"),
    ],
)
def test_a_broken_tensor_is_named_with_its_rule(config, rule):
    error = refusal(config)
    assert (error.rule, error.subject) == (rule, "tensor 'x'")


def test_each_run_has_its_own_shapes():
    runs = [{"inputs": {"x": {"shape": [rows, 3]}}} for rows in (2, 0)]
    signatures = validate(program(MATMUL, x=[-1, 3], y=[3, 5], runs=runs))
    assert [run["out"].shape for run in signatures] == [(2, 5), (0, 5)]


def test_the_size_limit_adds_up_runs_and_predictors():
    config = program(RELU, x=[limits.MAX_TENSOR_BYTES // 4])
    validate(replace(config, predictors=2))
    assert refusal(replace(config, predictors=2, runs=(RunConfig(),) * 2)).rule == "size-limit"


def test_a_by_product_cannot_be_fetched():
    reshape = op("reshape2", {"shape": [4]}, X="x")
    reshape["outputs"]["XShape"] = ["before"]
    assert refusal(program(reshape, outputs=["before"], x=[2, 2])).rule == "by-product"


def test_an_earlier_program_is_checked_too():
    config = replace(program(RELU, x=[2]), earlier=(program(ADD, x=[2], y=[3]),))
    assert refusal(config).subject == "earlier program 0, op 0 (elementwise_add)"


def test_computed_indices_are_followed_through_ops():
    doubled = op("scale", {"scale": 2.0}, X="j", result="i")
    assert validate(program(doubled, GATHER, x=[5], j=indices(0, 2)))[0]["out"].shape == (2,)
    assert refusal(program(doubled, GATHER, x=[4], j=indices(0, 2))).rule == "index-range"


def test_positions_are_in_range_whatever_the_data():
    ops = op("tanh", X="y", result="t"), op("arg_max", {"axis": 1}, X="t", result="i"), GATHER
    validate(program(*ops, x=[4], y=[2, 4]))
    assert refusal(program(*ops, x=[3], y=[2, 4])).rule == "index-range"


def test_indices_that_rounding_could_change_are_refused():
    cast = op("cast", {"in_dtype": 5, "out_dtype": 3}, X="t", result="i")
    error = refusal(program(op("exp", X="y", result="t"), cast, GATHER, x=[9], y=[2]))
    assert "cannot be known" in str(error)


def test_a_shape_may_come_from_another_tensor():
    ops = op("shape", Input="y", result="s"), op("reshape2", X="x", Shape="s")
    assert validate(program(*ops, x=[6], y=[3, 2]))[0]["out"].shape == (3, 2)


def test_undeclared_ops_pass_only_when_allowed_and_hide_what_depends_on_them():
    config = program(
        op("relu", {"novelty": 1}, X="x", result="a"),
        op("unheard_of", X="a", result="b"),
        op("relu", X="b"),
        x=[2],
    )
    assert refusal(config).rule == "attribute"
    assert set(validate(config, allow_undeclared=True)[0]) == {"x", "a"}


def test_a_long_chain_of_index_ops_is_refused_without_recursion():
    chain = [OpConfig("assign", {"X": (f"i{n}",)}, {"Out": (f"i{n + 1}",)}) for n in range(499)]
    gather = OpConfig("gather", {"X": ("x",), "Index": ("i499",)}, {"Out": ("out",)})
    inputs = {"x": TensorConfig((3,)), "i0": TensorConfig((1,), "int64", range=(0, 2))}
    config = replace(program(RELU, x=[3]), ops=(*chain, gather), inputs=inputs)
    assert refusal(config).rule == "index-range"
