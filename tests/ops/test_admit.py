import json
from pathlib import Path
from random import Random

import pytest

from fuzzsvc.ir.errors import InvalidProgram
from fuzzsvc.ir.pipelines import LEGACY, REFERENCE
from fuzzsvc.ir.writing import to_json
from fuzzsvc.ops.builder import Builder
from fuzzsvc.ops.catalog import DECLARATIONS
from fuzzsvc.ops.validity import admit, validate

CASES = Path(__file__).parents[1] / "cases"


def document(op_type="pool2d", **attrs):
    usual = {"ksize": [2, 2], "pooling_type": "max"} if op_type == "pool2d" else {}
    slots = {"inputs": {"X": ["x"]}, "outputs": {"Out": ["y"]}}
    return {
        "ops": [{"type": op_type, **slots, "attrs": usual | attrs}],
        "inputs": {"x": {"shape": [1, 2, 4, 4]}},
        "outputs": ["y"],
    }


def refusal(content):
    with pytest.raises(InvalidProgram) as caught:
        admit(content)
    return caught.value


@pytest.mark.parametrize(
    "path", sorted([*CASES.glob("faulty/*"), *CASES.glob("sound/*")]), ids=lambda path: path.stem
)
def test_legal_cases_are_admitted_and_keep_their_form(path):
    written = to_json(admit(json.loads(path.read_text())))
    assert to_json(admit(written)) == written


@pytest.mark.parametrize(
    ("name", "subject", "rule"),
    [
        ("add-does-not-broadcast", "op 0 (elementwise_add)", "broadcast"),
        ("matmul-batch-dims-clash", "op 0 (matmul_v2)", "matmul-batch"),
        ("op-writes-a-file", "op 1 (save)", "undeclared-op"),
        ("tensor-too-large", "tensor 'x'", "size-limit"),
    ],
)
def test_illegal_cases_name_the_subject_and_the_rule(name, subject, rule):
    error = refusal(json.loads((CASES / "invalid" / f"{name}.json").read_text()))
    assert (error.subject, error.rule) == (subject, rule)


@pytest.mark.parametrize(
    "op_type", ["load", "py_func", "read_file", "print", "feed", "conditional_block"]
)
def test_ops_that_do_more_than_compute_are_refused(op_type):
    assert refusal(document(op_type)).rule == "undeclared-op"
    assert refusal(document() | {"earlier": [document(op_type)]}).rule == "undeclared-op"


def test_a_misspelt_op_gets_a_suggestion():
    assert "did you mean leaky_relu" in str(refusal(document("LeakyRelu")))


def test_attributes_take_their_declared_types():
    given = document(ksize=[2.0, 2], pooling_type="AVG", data_format="nhwc", ceil_mode=1)
    assert json.dumps(admit(given).ops[0].attrs) == json.dumps(
        {"ksize": [2, 2], "pooling_type": "avg", "data_format": "NHWC", "ceil_mode": True}
    )
    assert repr(admit(document("elu", alpha=1)).ops[0].attrs["alpha"]) == "1.0"


def test_attributes_that_change_nothing_are_dropped():
    given = document("relu", use_mkldnn=False, use_cudnn=1, op_role=0, mkldnn_data_type="float32")
    assert admit(given).ops[0].attrs == {}


@pytest.mark.parametrize("switch", ["use_mkldnn", "use_onednn"])
def test_a_switch_on_a_resize_brings_in_the_onednn_kernel(sandbox, switch):
    def primitives(on, pipeline):
        given = document("bilinear_interp_v2", out_h=8, out_w=8, **{switch: on})
        outcome = sandbox.run(admit(to_json(admit(given))), pipeline)
        assert outcome.completed
        return " ".join(outcome.primitives)

    assert "resampling" in primitives(1, LEGACY)
    assert "resampling" not in primitives(0, LEGACY) + primitives(1, REFERENCE)


def test_a_detector_may_find_no_box(sandbox):
    (path,) = CASES.glob("refused/*")
    program = admit(json.loads(path.read_text()))
    assert validate(program)[0]["y"].shape == (0, 3, 2)
    assert sandbox.run(program, REFERENCE).calls[0][0].shape == (0, 3, 2)


@pytest.mark.parametrize(
    ("content", "named"),
    [
        (document(ksize=[2.5, 2]), "ksize"),
        (document(ksize=[2**40, 2]), "ksize"),
        (document(pooling_type="median"), "pooling_type"),
        (document(ceil_mode="no"), "ceil_mode"),
        (document(stride=[2, 2]), "stride"),
        (document(mkldnn_data_type="bfloat16"), "mkldnn_data_type"),
        (document(fuse_activation="relu"), "fuse_activation"),
        (document("dropout", is_test=False), "is_test"),
        (document(use_mkldnn="yes"), "use_mkldnn"),
        (document(x_data_format="NHWC"), "x_data_format"),
        (document("swish", beta=2), "beta"),
        (document("elu", alpha=float("nan")), "alpha"),
    ],
)
def test_a_bad_attribute_is_named(content, named):
    error = refusal(content)
    assert error.rule == "attribute"
    assert named in error.reason


def test_only_test_files_choose_passes_and_output_types():
    assert refusal(document() | {"settings": {"passes": []}}).rule == "settings"
    assert refusal(document() | {"settings": {"extra_passes": ["a"]}}).rule == "settings"
    assert refusal(document() | {"settings": {"pir_passes": []}}).rule == "settings"
    typed = document()
    typed["ops"][0]["output_dtypes"] = {"y": "int32"}
    assert "output_dtypes" in str(refusal(typed))


def test_missing_by_products_get_unused_names():
    content = document("transpose2", axis=[0, 1, 3, 2])
    content["inputs"]["by_product_0"] = {"shape": [1]}
    assert admit(content).ops[0].outputs["XShape"] == ("by_product_1",)


NONSENSE = [0, -1, 3, -7, 2**31 - 1, 1.5, 1e30, "x", None, [], [0], [-1, -1], [1, 2, 3], [[1]], {}]


def test_nonsense_in_any_op_is_admitted_or_refused_but_breaks_nothing():
    random = Random(0)
    verdicts = []
    for op_type in [*DECLARATIONS] * 20:
        builder = Builder(random)
        if not builder.attempt(builder.grow, op_type):
            continue
        content = to_json(builder.finish())
        op = next(op for op in content["ops"] if op["type"] == op_type)
        if DECLARATIONS[op_type].attributes and builder.chance(0.6):
            op["attrs"][builder.pick([*DECLARATIONS[op_type].attributes])] = builder.pick(NONSENSE)
        elif tensors := [*content["inputs"].values(), *content["weights"].values()]:
            builder.pick(tensors)["shape"] = [builder.integer(0, 3) for _ in range(builder.rank())]
        try:
            verdicts.append(bool(admit(content)))
        except InvalidProgram as error:
            assert error.subject
            verdicts.append(False)
    assert 0.1 < sum(verdicts) / len(verdicts) < 0.9


def test_the_example_in_the_manual_is_admitted():
    manual = (CASES.parents[1] / "docs" / "programs.md").read_text()
    program = admit(json.loads(manual.split("```json")[1].split("```")[0]))
    assert [feeds["x"].shape for feeds in program.feeds()] == [(3, 2), (1, 2)]
