import os
import signal
import subprocess
import sys
import time
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

from fuzzsvc.ir.names import renamed
from fuzzsvc.ir.pipelines import BY_NAME, LEGACY, PIR, PIR_CPU, REFERENCE
from fuzzsvc.ir.program import Settings
from fuzzsvc.runner.inventory import take_inventory
from fuzzsvc.runner.processes import ChildDied, shared_template
from fuzzsvc.runner.sandbox import Sandbox, SandboxError
from tests.fixtures.engine import case, chain


def test_no_onednn_kernel_runs_in_the_reference_even_if_an_op_asks(sandbox):
    program = case("conv-bias-relu")
    asking = [
        replace(op, attrs={**op.attrs, "use_mkldnn": True, "use_onednn": True})
        for op in program.ops
    ]
    for pipeline in ("reference", "legacy-cpu"):
        outcome = sandbox.run(replace(program, ops=tuple(asking)), BY_NAME[pipeline])
        assert outcome.completed
        assert outcome.primitives == outcome.kernels == []


@pytest.mark.parametrize("pipeline", ["legacy", "pir"])
def test_a_candidate_runs_onednn_and_says_which_passes_fired(sandbox, pipeline):
    program = case("conv-bias-relu")
    outcome = sandbox.run(program, BY_NAME[pipeline])
    assert outcome.kernels == ["fused_conv2d"]
    assert any(line.startswith("convolution") for line in outcome.primitives)
    assert "conv_activation_onednn_fuse_pass" in outcome.passes
    without = sandbox.run(program, BY_NAME[pipeline].without(["conv_activation_onednn_fuse_pass"]))
    assert "conv_activation_onednn_fuse_pass" not in without.passes
    assert "relu" in without.kernels


@pytest.mark.parametrize("pipeline", ["legacy", "pir"])
def test_the_graph_is_shown_before_and_after_a_pass(sandbox, pipeline):
    before, after = (
        sandbox.graph(
            case("conv-bias-relu"), BY_NAME[pipeline], "conv_activation_onednn_fuse_pass", moment
        )
        for moment in (True, False)
    )
    assert "relu" in [op["type"] for op in before["ops"]]
    assert "relu" not in [op["type"] for op in after["ops"]]
    assert after["shapes"]["x"] == [1, 3, 4, 4]


def test_pir_runs_a_programs_own_passes_alone_and_can_delete_them(sandbox):
    own = ("conv2d_bias_fuse_pass", "a_pass_of_another_build")
    program = replace(case("conv-bias-relu"), settings=Settings(pir_passes=own))

    def left(pipeline):
        return {op["type"] for op in sandbox.graph(program, pipeline)["ops"]}

    assert {"onednn_op.fused_conv2d", "relu_"} <= left(PIR)
    assert {"conv2d", "relu_"} <= left(PIR.without(own))
    assert sandbox.run(program, PIR.without_onednn()).primitives == []
    assert sandbox.run(program, LEGACY).kernels == ["fused_conv2d"]


def test_a_lowered_graph_names_its_ops(sandbox):
    types = [op["type"] for op in sandbox.graph(case("conv-bias-relu"), BY_NAME["pir"])["ops"]]
    assert "onednn_op.fused_conv2d" in types
    assert not [name for name in types if "kernel" in name or "feed" in name or "fetch" in name]


def test_pir_loads_the_native_model_if_there_is_one(sandbox):
    program = case("broadcast-matmul")
    formats = [
        (program, LEGACY, "legacy"),
        (program, PIR, "native"),
        (program, PIR_CPU, "native"),
        (program, PIR.through_translator(), "translated"),
        (program, PIR.through_translator().without_onednn(), "translated"),
        (case("translator-drops-reduce-all"), PIR, "translated"),
    ]
    for each, pipeline, expected in formats:
        outcome = sandbox.run(each, pipeline)
        assert outcome.model_format == expected
        assert sandbox.model(each, pipeline)[0].startswith(b"{") == (expected == "native")
        assert ('"pd_op.data"' in outcome.log) == (expected == "native")
        assert outcome.completed


def test_a_crash_costs_one_program(released_sandbox):
    crashed = released_sandbox.run(case("concat-of-empty-tensors"), LEGACY, backtrace=True)
    assert crashed.signal == "SIGSEGV"
    assert "ConcatKernel" in crashed.output
    assert released_sandbox.run(case("concat-of-empty-tensors"), LEGACY).signal == "SIGSEGV"
    assert released_sandbox.run(case("conv-bias-relu"), LEGACY).completed


def test_a_hang_costs_one_program(sandbox):
    program = case("conv-bias-relu")
    assert sandbox.run(program, LEGACY.with_statement("while True: pass"), time_limit=0.3).hung
    assert sandbox.run(program, LEGACY).completed


def test_any_text_can_name_a_tensor(sandbox):
    program = case("conv-bias-relu")
    odd = renamed(
        program, {"x": "feed", "w": "", "b": "a\0b@GRAD\n", "t": "tensor_0", "out": "fetch"}
    )
    expected = sandbox.run(program, REFERENCE).calls
    np.testing.assert_allclose(sandbox.run(odd, PIR).calls, expected, atol=1e-5)


def test_every_predictor_answers_every_run(sandbox):
    runs = [{"inputs": {"t0": {"shape": [size]}}} for size in (2, 3)]
    calls = sandbox.run(chain([-1], "relu", runs=runs, predictors=2), LEGACY).calls
    assert [outputs[0].shape for outputs in calls] == [(2,), (2,), (3,), (3,)]


def test_an_instruction_set_cap_takes_hold_and_does_not_last(sandbox):
    if sandbox.environment["instruction_set"] == "SSE41":
        pytest.skip("needs a CPU with AVX")
    program = chain([64], "relu")
    capped = replace(program, settings=Settings(instruction_set="SSE41"))
    assert "sse41" in sandbox.run(capped, LEGACY).primitives[0]
    assert "sse41" not in sandbox.run(program, LEGACY).primitives[0]


def test_a_build_without_onednn_is_refused():
    with pytest.raises(SandboxError, match="without oneDNN"):
        take_inventory({"has_onednn": False, "version": "3.3.1"}, run=None)


def test_an_interpreter_without_paddle_is_refused(tmp_path):
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", tmp_path], check=True)
    with (
        Sandbox(str(tmp_path / "bin/python")) as empty,
        pytest.raises(SandboxError, match="paddle"),
    ):
        empty.run(chain([1], "relu"), REFERENCE)


def test_a_child_that_is_killed_reports_its_signal(sandbox):
    with shared_template().fork("time:sleep") as child:
        child.call(0, timeout=30)
        os.kill(child.pid, signal.SIGKILL)
        with pytest.raises(ChildDied, match="SIGKILL"):
            child.call(0, timeout=30)


def test_children_do_not_outlive_a_killed_parent(sandbox):
    code = (
        "from fuzzsvc.runner.processes import Template\n"
        "child = Template().fork('time:sleep')\n"
        "print(child.pid, flush=True)\n"
        "child.call(600, 600)"
    )
    with subprocess.Popen([sys.executable, "-c", code], stdout=subprocess.PIPE) as parent:
        status = Path(f"/proc/{int(parent.stdout.readline())}")
        assert status.exists()
        parent.kill()
    deadline = time.monotonic() + 30
    while status.exists() and time.monotonic() < deadline:
        time.sleep(0.05)
    assert not status.exists()
