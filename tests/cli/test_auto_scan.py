"""Test files through `fuzzsvc run`, from loading to findings."""

import shutil
from pathlib import Path
from xml.etree import ElementTree

import pytest

pytestmark = pytest.mark.usefixtures("sandbox")
SAMPLES = Path(__file__).parents[1] / "autoscan" / "samples"
QUICK = ("--workers", 1, "--seed", 1, "--duration", 120, "--json")

# On legacy, Paddle 3.3.1 divides wrongly when the numerator is broadcast. We declare no lgamma.
DIVISION = """
import hypothesis.strategies as st, numpy as np
from auto_scan_test import IgnoreReasons, PassAutoScanTest
from program_config import OpConfig, ProgramConfig, TensorConfig

class Test(PassAutoScanTest):
    def sample_program_config(self, draw):
        ops = [
            OpConfig("elementwise_div", {"X": ["x"], "Y": ["y"]}, {"Out": ["ratio"]}, axis=-1),
            OpConfig("lgamma", {"X": ["ratio"]}, {"Out": ["out"]}),
        ]
        inputs = {
            name: TensorConfig(data_gen=lambda: np.random.uniform(1, 3, size).astype("float32"))
            for name, size in (("x", 1), ("y", draw(st.integers(8, 12))))
        }
        return ProgramConfig(ops, {}, inputs, ["out"])

    def sample_predictor_configs(self, program_config):
        config = self.create_inference_config(use_onednn=True)
        yield config, ["elementwise_div", "lgamma"], (1e-5, 1e-5)

    def test(self):
        self.run_and_statistics(passes=["onednn_placement_pass"])
"""
IGNORING = """
    def add_ignore_pass_case(self):
        self.add_ignore_check_case(lambda *_: True, IgnoreReasons.PASS_ACCURACY_ERROR, "we know")
"""
# Constant folding on legacy breaks a program whose output is a constant. We declare no eye.
IDENTITY_MATRIX = """
import paddle
from auto_scan_test import BaseNet, OPConvertAutoScanTest

class Net(BaseNet):
    def forward(self):
        return paddle.eye(3)

class Test(OPConvertAutoScanTest):
    def sample_convert_config(self, draw):
        return {"test_data_shapes": [], "test_data_types": []}, Net({})

    def test(self):
        self.run_and_statis()
"""


def test_a_folder_of_sound_files_in_each_dialect_gives_no_finding(command):
    ending = command("run", SAMPLES, "--max-programs", 24, *QUICK)

    report = ending.json
    assert (ending.status, report["findings"], report["notices"]) == (0, [], [])
    assert report["targets"].keys() == {"conv_relu_pass", "linear_net", "softmax_op"}
    assert all(counts["onednn"] for counts in report["targets"].values())
    assert report["skipped"]["conv_relu_pass"].keys() == {"GPU", "TensorRT"}
    assert report["missed_fusions"] == {}
    assert "conv_activation_onednn_fuse_pass" in report["coverage"]["passes"]["legacy"]


def test_a_fault_is_reduced_and_fails_the_gate_only_while_it_is_new(command, tmp_path):
    path, junit = tmp_path / "test_division.py", tmp_path / "junit.xml"
    path.write_text(DIVISION)
    gate = ("run", path, "--max-programs", 1, "--fail-on", "new", "--junit", junit, *QUICK)

    first = command(*gate)
    (finding,) = first.json["findings"]
    assert first.status == 1
    assert [op["type"] for op in finding["program"]["ops"]] == ["elementwise_div"]
    assert finding["title"] in ElementTree.parse(junit).find(".//failure").get("message")

    second = command(*gate)
    assert (second.status, second.json["findings"][0]["id"]) == (0, finding["id"])
    assert ElementTree.parse(junit).find(".//failure") is None


def test_a_finding_in_an_undeclared_op_is_retested_without_its_file(command, tmp_path):
    path = tmp_path / "test_eye.py"
    path.write_text(IDENTITY_MATRIX)
    (finding,) = command("run", path, "--max-programs", 1, *QUICK).json["findings"]
    path.unlink()

    assert finding["blame"]["passes"] == ["constant_folding_pass"]
    assert command("findings", "retest", finding["id"]).status == 1


def test_an_ignored_mismatch_is_counted_and_is_no_finding(command, tmp_path):
    path = tmp_path / "test_division.py"
    path.write_text(DIVISION + IGNORING)

    ending = command("run", path, "--max-programs", 3, *QUICK)

    assert (ending.status, ending.json["ignored"]) == (0, {"test_division": {"we know": 3}})


def test_a_missed_fusion_is_reported_from_an_operators_folder(command, tmp_path, monkeypatch):
    source = (SAMPLES / "conv_relu_pass.py").read_text()
    (tmp_path / "unfused.py").write_text(source.replace('"relu",', '"sin",'))
    monkeypatch.setenv("FUZZSVC_TARGET_FOLDERS", str(tmp_path))

    report = command("run", "unfused", "--max-programs", 2, *QUICK).json

    (missed,) = report["missed_fusions"]["unfused"]
    assert "fused_conv2d" in missed and "conv2d, sin" in missed


def test_expected_ops_are_those_right_after_the_files_pass(command, tmp_path):
    """A later pass of the default list turns this `mul` and its bias into `fc`."""
    path = tmp_path / "test_mul.py"
    path.write_text("""
from auto_scan_test import PassAutoScanTest
from program_config import OpConfig, ProgramConfig, TensorConfig

class Test(PassAutoScanTest):
    def sample_program_config(self, draw):
        ops = [
            OpConfig("matmul_v2", {"X": ["x"], "Y": ["w"]}, {"Out": ["product"]}),
            OpConfig("elementwise_add", {"X": ["product"], "Y": ["b"]}, {"Out": ["y"]}, axis=1),
        ]
        weights = {"w": TensorConfig(shape=[4, 5]), "b": TensorConfig(shape=[5])}
        return ProgramConfig(ops, weights, {"x": TensorConfig(shape=[3, 4])}, ["y"])

    def sample_predictor_configs(self, program_config):
        yield self.create_inference_config(), ["mul", "elementwise_add"], (1e-5, 1e-5)

    def test(self):
        self.run_and_statistics(passes=["gpu_cpu_map_matmul_v2_to_mul_pass"])
""")
    report = command("run", path, "--max-programs", 1, *QUICK).json

    assert "fc_fuse_pass" in report["coverage"]["passes"]["legacy-cpu"]
    assert report["missed_fusions"] == {}


def test_a_crashing_file_is_an_error_and_the_others_still_run(command, tmp_path):
    shutil.copy(SAMPLES / "softmax_op.py", tmp_path)
    (tmp_path / "crash.py").write_text(DIVISION + "import os; os.abort()")

    ending = command("run", tmp_path, "--max-programs", 16, *QUICK)

    assert ending.status == 2
    assert "crash.py: its process ended with SIGABRT" in ending.err
    assert ending.json["targets"]["softmax_op"]["checked"] == 16


def test_a_pass_test_is_held_to_its_op_counts_and_then_gives_near_misses(command, tmp_path):
    """It has one program, and the first of its two counts is right."""
    source = (SAMPLES.with_name("pass_tests") / "norm_pass.py").read_text()
    path = tmp_path / "test_norm.py"
    path.write_text(source.replace('batch_norm_": 0', 'batch_norm_": 1'))

    report = command("run", path, "--max-programs", 2, *QUICK).json

    assert report["targets"]["test_norm"]["checked"] == 2
    assert report["missed_fusions"]["test_norm"] == {
        "TestFolded expected 1 pd_op.batch_norm_, but the passes left 0": 1
    }
