"""What blocks compute, and which are refused."""

import numpy as np
import pytest

from fuzzsvc.ir.errors import InvalidProgram
from fuzzsvc.ir.pipelines import LEGACY, PIR, REFERENCE
from fuzzsvc.ir.writing import to_json
from fuzzsvc.ops.reference import evaluate
from fuzzsvc.ops.validity import admit
from fuzzsvc.search.screen import batch
from tests.fixtures.blocks import EXAMPLES, add, choice, document, double, loop, op


@pytest.mark.parametrize("name", EXAMPLES)
def test_numpy_and_every_pipeline_compute_what_the_blocks_say(sandbox, name):
    content, compute = EXAMPLES[name]
    program = admit(content)
    right = [compute(**feeds, w=program.weights["w"].data) for feeds in program.feeds()]
    outcomes = [sandbox.run(program, pipeline) for pipeline in (REFERENCE, LEGACY, PIR)]
    assert outcomes[-1].model_format == "native"
    for calls in (evaluate(program), *(each.calls for each in outcomes)):
        np.testing.assert_equal(calls, right)
    assert to_json(program)["ops"] == content["ops"]


def test_members_of_a_batch_keep_their_own_blocks(sandbox):
    programs = [admit(content | {"runs": content["runs"][:1]}) for content, _ in EXAMPLES.values()]
    members = [batch.apart(each, position) for position, each in enumerate(programs * 2)]
    outcome = sandbox.run(batch.merge(members), PIR)
    assert outcome.model_format == "native"
    shares = [share.calls for share in batch.split(outcome, members)]
    np.testing.assert_equal(shares, list(map(evaluate, programs * 2)))


def nest(depth, trips=1):
    return loop(trips, {}, nest(depth - 1, trips)) if depth else double("y", "x")


TWICE = double("y", "x")
LARGE = {"inputs": {"x": {"shape": [10**6, 3]}}}
WIDER = {"type": "concat", "inputs": {"X": ["x", "x"]}, "outputs": {"Out": ["y"]}}
PICK = {"type": "gather", "inputs": {"X": ["w"], "Index": ["i"]}, "outputs": {"Out": ["y"]}}
INDEX = {"w": {"shape": [3]}, "i": {"shape": [1], "dtype": "int64", "data": [1]}}


@pytest.mark.parametrize(
    ("content", "rule", "words"),
    [
        (document(loop(0, {}, TWICE)), "size-limit", "1 to 64 trips"),
        (document(loop(10**12, {}, TWICE)), "size-limit", "1 to 64 trips"),
        (document(nest(4)), "size-limit", "nested 3 deep"),
        (document(nest(400)), "size-limit", "nested 3 deep"),
        (document(nest(3, 64)), "size-limit", "it has 262144 ops"),
        (document(*[loop(1, {}, *[TWICE] * 500)] * 500), "size-limit", "at most 500 ops"),
        (document(loop(64, {}, TWICE), runs=[LARGE]), "size-limit", "bytes, over all runs"),
        (document(loop(2, {})), "json-form", "ops.0.ops"),
        (document(loop("many", {}, TWICE)), "json-form", "ops.0.trips"),
        (document(loop(2, {"w": "y"}, TWICE)), "block", "while block at op 0: it carries 'w'"),
        (document(loop(2, {"x": "w"}, TWICE)), "block", "none of its ops writes"),
        (document(loop(2, {"x": "y", "w": "y"}, add("y", "x", "w"))), "block", "two tensors"),
        (document(loop(2, {"x": "y"}, WIDER)), "block", "a dimension of 'y'"),
        (
            document(loop(2, {"x": "y"}, op("cast", "y", "x", in_dtype=5, out_dtype=6))),
            "data-type",
            "'y' is float64",
        ),
        (
            document(loop(3, {"i": "j"}, PICK, double("j", "i")), weights=INDEX),
            "index-range",
            "gather, after another trip",
        ),
        (document(choice({"y": "x"}, [])), "block", "neither branch"),
        (document(choice({"y": "x"}, [TWICE], condition="w")), "block", "one bool"),
        (document(choice({"y": "x"}, [TWICE], condition="y")), "block", "from before it"),
        (document(choice({"y": "w"}, [TWICE])), "block", "'w' must have rank 2"),
        (document(choice({"y": "y"}, [TWICE])), "block", "neither the other branch"),
        (document(choice({"x": "y"}, [TWICE])), "block", "'y' is needed after it"),
        (
            document(choice({"y": "u"}, [TWICE], [double("u", "y")])),
            "block",
            "which the other writes",
        ),
    ],
)
def test_a_refusal_names_the_block_and_the_rule(content, rule, words):
    with pytest.raises(InvalidProgram, match=words) as caught:
        admit(content)
    assert caught.value.rule == rule
