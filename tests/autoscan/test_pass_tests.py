"""Files in the style of Paddle's test/ir/pir/fused_pass."""

import textwrap
from itertools import islice
from pathlib import Path

import numpy as np
import pytest

from fuzzsvc.autoscan.files import AutoScanError, AutoScanFile, NothingToRun, is_auto_scan_file
from fuzzsvc.ir.pipelines import PIR, REFERENCE
from fuzzsvc.ir.program import Tolerance
from fuzzsvc.ops.hazards import count_hazards
from fuzzsvc.search.generate.history import is_generable
from fuzzsvc.search.generate.seeds import with_near_misses

SAMPLE = Path(__file__).parent / "pass_tests" / "norm_pass.py"
FOLDING = "conv2d_bn_onednn_fuse_pass"


@pytest.fixture
def variant(tmp_path):
    """The sample with further lines in its class, and then further classes."""

    def variant(members="", classes=""):
        path = tmp_path / "test_variant.py"
        source = SAMPLE.read_text()
        members = textwrap.indent(textwrap.dedent(members), "    ")
        path.write_text(f"{source}\n{members}\n{textwrap.dedent(classes)}")
        return AutoScanFile(path)

    return variant


def checking(*statements):
    lines = "".join(f"    {each}\n" for each in statements)
    return f"def test_folding(self):\n{lines}    self.check_pass_correct()\n"


def near_misses(file, count, default_passes=(FOLDING,), seed=0):
    cases = with_near_misses(file.cases(seed), seed, default_passes)
    return list(islice((each for each in cases if not each.is_seed), count))


def test_a_file_gives_each_program_once_with_its_passes_and_expectations(variant):
    file = variant()
    (case,) = file.cases(0)
    (own,) = case.own_configurations

    assert file.passes == (FOLDING,)
    assert [op.type for op in case.program.ops] == ["conv2d", "batch_norm", "assign"]
    assert list(case.program.inputs) == ["image"]
    assert case.program.tolerance == own.program.tolerance == Tolerance(1e-4, 1e-5)
    assert (own.pipeline, own.program.settings.pir_passes) == ("pir", (FOLDING,))
    assert own.expected_counts == {"onednn_op.fused_conv2d": 1, "pd_op.batch_norm_": 0}
    assert own.judged


def test_the_program_computes_what_the_file_wrote(variant, sandbox):
    net = """
    image_shape = (-1, 3)

    def net(self, image):
        def weight(value):
            filling = paddle.nn.initializer.Constant(value)
            return paddle.static.create_parameter([3], "float32", default_initializer=filling)

        return image * weight(2) - weight(5)
    """
    (case,) = variant(net).cases(0)

    ((result,),) = sandbox.run(case.program, REFERENCE).calls
    assert case.program.inputs["image"].shape == (-1, 3)
    np.testing.assert_allclose(result, case.program.feeds()[0]["image"] * 2 - 5, rtol=1e-6)


def test_the_seed_settles_inputs_and_weights(variant):
    def data(seed):
        (case,) = variant().cases(seed)
        program = case.program
        return [
            each.data.tolist() for each in (*program.inputs.values(), *program.weights.values())
        ]

    first, again, other = data(1), data(1), data(2)
    assert first == again
    assert first[0] != other[0] and first[1:] != other[1:]


def test_an_older_file_lists_its_passes_under_their_older_names(variant):
    older = "self.pass_attr_list, self.pass_list = [], ['conv_activation_mkldnn_fuse_pass']"
    (case,) = variant(checking(older)).cases(0)

    (own,) = case.own_configurations
    assert own.program.settings.pir_passes == ("conv_activation_onednn_fuse_pass",)


@pytest.mark.parametrize(
    ("passes", "reason"),
    [
        ({"unwritten_pass": {}}, "unwritten_pass, a pass that this Paddle lacks"),
        ({FOLDING: {"depth": 2}}, f"{FOLDING} with attributes, which a predictor cannot give it"),
    ],
)
def test_a_program_still_runs_if_its_passes_cannot(variant, passes, reason):
    (case,) = variant(checking(f"self.pass_attr_list = [{passes}]")).cases(0)

    assert (case.own_configurations, case.skipped_configurations) == ((), (reason,))


@pytest.mark.parametrize(
    ("members", "error", "words"),
    [
        (checking("self.places.clear()"), NothingToRun, "no CPUPlace"),
        ("def net(self, x): return paddle.lgamma(x)", NothingToRun, r"pd_op\.lgamma"),
        ("def net(self, x): return 1 / 0", AutoScanError, r"ZeroDivisionError at line \d+"),
        ("def net(self, x): return x + paddle.static.data('y', [1])", AutoScanError, "has no 'y'"),
    ],
)
def test_a_test_that_gives_no_program_says_why_and_costs_no_other(variant, members, error, words):
    with pytest.raises(AutoScanError, match=words) as raised:
        list(variant(members).cases(0))
    assert raised.type is error

    last = "class TestLast(TestFolded):\n" + textwrap.indent(members, "    ")
    cases = list(variant(classes=last).cases(0))
    (told,) = (reason for case in cases for reason in case.skipped_configurations)
    assert told.startswith("TestLast.test_folding: ")
    assert sum(case.is_seed for case in cases) == 1


def test_the_legacy_harness_of_the_same_name_is_not_taken_for_it(tmp_path):
    path = tmp_path / "test_legacy.py"
    path.write_text("from pass_test import PassTest\nclass Test(PassTest): pass_names = []\n")

    assert not is_auto_scan_file(path)


def test_near_misses_are_sound_varied_and_on_both_sides_of_the_pass(variant, sandbox):
    cases = near_misses(variant(), 40)
    programs = [case.program for case in cases]

    assert all(is_generable(each) and not count_hazards(each) for each in programs)
    assert all(each.tolerance == Tolerance() for each in programs)
    assert any((values < 0).any() for values in programs[0].feeds()[0].values())
    assert len({each.inputs["image"].shape for each in programs if "image" in each.inputs}) > 2
    assert not any(case.own_configurations for case in cases)
    assert {FOLDING in sandbox.run(each, PIR).passes for each in programs[:20]} == {True, False}


def test_near_misses_meet_a_pass_that_no_default_list_has(variant):
    (case,) = near_misses(variant(), 1, default_passes=())

    (own,) = case.own_configurations
    assert own.program.settings.pir_passes == (FOLDING, "onednn_placement_pass")
    assert own.program.ops is case.program.ops and own.expected_counts is None


def test_near_misses_of_an_unverified_bf16_test_meet_the_whole_bf16_list(variant):
    file = variant(
        checking(
            "self.pass_attr_list = [{'cpu_bfloat16_placement_pass': {}}]",
            "self.skip_accuracy_verification = True",
        )
    )
    (seed,) = file.cases(0)
    (case,) = near_misses(file, 1)

    assert [(own.judged, own.program.precision) for own in seed.own_configurations] == [
        (False, "bf16")
    ]
    (own,) = case.own_configurations
    assert (own.judged, own.program.precision) == (True, "bf16")
    assert own.program.settings.pir_passes is None


def test_a_program_too_large_to_mutate_is_shrunk_first(variant):
    file = variant("image_shape = (4, 3, 256, 256)")

    assert not is_generable(next(file.cases(0)).program)
    assert len(near_misses(file, 3)) == 3
