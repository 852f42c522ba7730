import pytest

from fuzzsvc.autoscan.files import NothingToRun
from fuzzsvc.ir.case import Case, Pruned
from fuzzsvc.ir.program import Settings, Tolerance

pytestmark = pytest.mark.usefixtures("sandbox")  # Default pass lists need a build with oneDNN.


def test_given_tests_take_turns_and_their_filter_prunes(samples, draw):
    draws = draw(samples / "softmax_op.py", 20)
    cases = [each for each in draws if isinstance(each, Case)]

    assert Pruned("is_program_valid") in draws
    assert {case.own_configurations[0].pipeline for case in cases[:5]} == {"legacy", "pir"}
    for case in cases:
        (op,) = case.program.ops
        assert type(op.attrs["axis"]) is int
        assert op.attrs["axis"] < len(case.program.inputs["x"].shape)
        assert case.program.tolerance == Tolerance(absolute=1e-5, relative=1e-4)


def test_a_pass_test_keeps_its_cpu_configuration_and_names_the_others(samples, cases):
    (case,) = cases(samples / "conv_relu_pass.py", 1)
    (own,) = case.own_configurations

    assert [op.type for op in case.program.ops] == ["conv2d", "relu"]
    assert (own.pipeline, own.expected_ops) == ("legacy", ("fused_conv2d",))
    assert own.expected_after == "conv_activation_onednn_fuse_pass"
    assert own.program is case.program
    assert case.program.tolerance == Tolerance(1e-5, 1e-5)
    assert case.skipped_configurations == ("GPU", "TensorRT")


def test_what_a_file_does_to_a_configuration_is_kept(write, cases):
    path = write("""
        class Test(Relu):
            test = Relu.go
            def sample_predictor_configs(self, program_config):
                make = self.create_inference_config
                listed = make(use_mkldnn=True, passes=["mkldnn_placement_pass"])
                longer, shorter, tuned = make(), make(), make(use_onednn=True)
                tuned.pass_builder().append_pass("is_test_pass")
                longer.pass_builder().append_pass("int8_scale_calculation_onednn_pass")
                shorter.delete_pass("fc_fuse_pass")
                tuned.enable_mkldnn_bfloat16()
                tuned.set_mkldnn_cache_capacity(3)
                lacking = make(use_onednn=True, passes=["no_such_pass"])
                for config in (listed, longer, shorter, lacking):
                    yield config, ["relu"], (1e-5, 1e-3)
                yield tuned, ["relu"], (1e-2, 1e-5)
    """)
    (case,) = cases(path, 1)
    listed, longer, shorter, tuned = (own.program for own in case.own_configurations)

    pipelines = [own.pipeline for own in case.own_configurations]
    assert pipelines == ["legacy", "legacy-cpu", "legacy-cpu", "legacy"]
    assert listed.settings == Settings(passes=("onednn_placement_pass",))
    assert longer.settings == Settings()
    assert "conv_bn_fuse_pass" in shorter.settings.passes
    assert "fc_fuse_pass" not in shorter.settings.passes
    assert tuned.precision == "bf16"
    assert tuned.settings == Settings(cache_capacity=3, extra_passes=("is_test_pass",))
    assert (listed.tolerance, tuned.tolerance) == (Tolerance(1e-5, 1e-3), Tolerance(1e-2, 1e-5))
    assert (case.program.precision, case.program.settings) == ("fp32", Settings())
    assert case.skipped_configurations == (
        "int8_scale_calculation_onednn_pass, a pass that Paddle drops with oneDNN off",
        "no_such_pass, a pass that this Paddle lacks",
    )


def test_an_ignored_case_is_still_given_but_expects_no_fusion(write, cases):
    path = write("""
        class Test(Relu):
            test = Relu.go
            def add_ignore_pass_case(self):
                def is_tall(program, config):
                    return config.onednn_enabled() and program.inputs["x"].shape[0] > 5
                self.add_ignore_check_case(is_tall, IgnoreReasons.PASS_ACCURACY_ERROR, "too   tall")
    """)
    seen = {
        (case.program.inputs["x"].shape[0] > 5, case.ignore_reason, own.expected_ops)
        for case in cases(path, 16)
        for own in case.own_configurations
    }
    assert seen == {(True, "too tall", None), (False, None, ("relu",))}


def test_sequence_offsets_and_output_types_are_kept(write, cases):
    path = write("""
        class Test(Relu):
            test = Relu.go
            def sample_program_config(self, draw):
                x = TensorConfig(shape=[5, 2], lod=[np.array([0, 2, 5])])
                op = OpConfig("cast", {"X": ["x"]}, {"Out": ["y"]}, outputs_dtype={"y": np.int32})
                return ProgramConfig([op], {}, {"x": x}, ["y"])
    """)
    (case,) = cases(path, 1)
    assert case.program.inputs["x"].lod == ((0, 2, 5),)
    assert case.program.ops[0].output_dtypes == {"y": "int32"}


ONLY_GPU = """
class TestGpu(Relu):
    test = Relu.go
    def sample_predictor_configs(self, program_config):
        yield self.create_inference_config(use_gpu=True), ["relu"], (1e-5, 1e-5)
"""
ONLY_TENSORRT = "class TestTrt(TrtLayerAutoScanTest):\n    def test(self): self.run_test()"


@pytest.mark.parametrize(
    ("source", "reason"),
    [
        (ONLY_GPU, "need GPU"),
        (ONLY_TENSORRT, "needs TensorRT"),
        ("from paddle.base import core\ncore.get_xpu_device_version(0)", "XPU build"),
        ("@unittest.skip('not today')\nclass Test(Relu):\n    test = Relu.go", "not today"),
        ("class Test(Relu):\n    def test(self): pass", "hands no program"),
    ],
    ids=["gpu", "tensorrt", "xpu", "skipped", "empty"],
)
def test_a_file_with_nothing_for_the_cpu_says_why(write, draw, source, reason):
    with pytest.raises(NothingToRun, match=reason):
        draw(write(source), 1)


def test_a_dropped_test_is_named_once_while_the_others_go_on(write, cases):
    path = write(ONLY_GPU + "class TestCpu(Relu):\n    test = Relu.go")
    skipped = [text for case in cases(path, 60) for text in case.skipped_configurations]
    assert skipped == ["TestGpu.test: its configurations need GPU"]
