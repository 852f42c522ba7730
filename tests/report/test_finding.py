"""A finding says only what is true of all its variants."""

import pytest

from fuzzsvc.report.finding import trigger_clauses
from fuzzsvc.report.wording import title
from tests.fixtures.engine import cause


@pytest.mark.parametrize(
    ("variants", "said"),
    [
        ([("empty", "large"), ("empty",)], ["a tensor is empty"]),
        ([("given Min",), ("given Max",)], ["Max or Min is given"]),
        ([("data-type  int32",), ("data-type  float64",)], ["the data type is float64 or int32"]),
        (
            [("choice trans_x True", "choice trans_y True"), ("choice trans_y True",)],
            ["trans_x or trans_y is set"],
        ),
        ([("empty",), ("rank  0",)], ["a tensor is empty, or the input has rank 0"]),
        (
            [("empty",), ("rank  0",), ("large",)],
            ["a tensor is empty, or as in its other variants"],
        ),
        ([("empty",), ()], []),
    ],
)
def test_conditions_are_those_that_every_variant_has(variants, said):
    causes = [cause(("clip", *conditions)) for conditions in variants]
    assert trigger_clauses(causes[0], causes) == said


def test_a_wider_condition_that_all_have_stands_for_their_narrower_ones():
    causes = [cause(("clip", kind)) for kind in ("in-branch", "carried", "in-block")]
    causes[0].implied = causes[1].implied = causes[2].conditions
    assert trigger_clauses(causes[0], causes) == ["it is in an if or while block"]


def test_an_operand_that_the_trigger_computes_is_named_by_its_op():
    product = cause("matmul_v2", ("elementwise_add", "trait Y is broadcast"), native=True)
    product.ops[1].slots = {0: 1}
    assert trigger_clauses(product, [product]) == ["the result of matmul is broadcast in add"]


def test_a_title_counts_the_conditions_that_it_has_no_room_for():
    narrow = cause(("pool2d", "empty", "in-block"), needs=["new-shape", "predictors"])
    assert title(narrow, "wrong-shape") == (
        "pool2d gives a wrong shape when a tensor is empty and it is in an if or while block"
        " (+2 conditions)"
    )
