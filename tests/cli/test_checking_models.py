"""`fuzzsvc check MODEL`, and `fuzzsvc.check`."""

import subprocess
import sys

import numpy as np
import pytest

import fuzzsvc
from tests.fixtures.engine import case, chain
from tests.fixtures.stored_models import files_of, linear_files, write_files

CURE = 'config.delete_pass("onednn_placement_pass")'
LAYER = """
import fuzzsvc, paddle
net = paddle.nn.Sequential(paddle.nn.Linear(4, 3), paddle.nn.Dropout(), paddle.nn.Tanh())
net[2].eval()
report = fuzzsvc.check(net, [paddle.static.InputSpec([None, 4], name="x")], shapes={"x": (5, 4)})
print(report.verdict.result, report.models[0].runs[0], [each.training for each in net])
"""


def test_a_faulty_model(command, released_sandbox, tmp_path):
    folder = write_files(tmp_path / "my net", files_of(case("flatten-then-prelu")))
    ending = command("check", folder)
    assert ending.status == 1
    for text in (f"{folder}: faulty", "wrong-value at flatten -> prelu", "finding #1", CURE):
        assert text in ending.out
    assert "error op by op" in ending.out
    assert "with oneDNN off" in ending.out
    assert f"workaround on pir: {CURE}" in ending.out


def test_a_sound_model_with_its_inputs(command, sandbox, tmp_path):
    folder = write_files(tmp_path / "net", linear_files())
    np.savez(run := tmp_path / "run.npz", x=np.ones((2, 4)))
    ending = command("check", folder / "net.json", "--inputs", run, "--json")
    assert ending.status == 0
    assert ending.json["models"][0]["runs"] == [{"x": [2, 4]}]
    ending = command("check", folder, "--shape", "y=2x4")
    assert (ending.status, ending.err) == (2, "error: it has no input 'y', only 'x'\n")


def test_python_takes_a_program_or_a_path(command, sandbox, tmp_path):
    folder = write_files(tmp_path / "net", linear_files())
    assert fuzzsvc.check(chain([2, 3], "relu")).verdict.result == "passed"
    report = fuzzsvc.check(str(folder), inputs=[{"x": np.eye(2, 4)}] * 3)
    assert (report.verdict.result, len(report.models[0].runs)) == ("passed", 3)
    with pytest.raises(ValueError, match="has the shape"):
        fuzzsvc.check(folder, shapes={"x": (3, 3)})


def test_python_takes_a_layer_and_leaves_it_as_it_was(command, sandbox):
    done = subprocess.run([sys.executable, "-c", LAYER], capture_output=True, text=True)
    assert done.stdout == "passed {'x': [5, 4]} [True, True, False]\n", done.stderr
