"""Our limits are not Paddle's faults, and the sandbox gets over what is done to it."""

import os
import shutil
import signal
import subprocess
import sys
import tempfile
from dataclasses import replace

import pytest

from fuzzsvc.ir.pipelines import LEGACY, PIR, REFERENCE
from fuzzsvc.oracles.reference_run import ReferenceRun
from fuzzsvc.runner import scratch
from fuzzsvc.runner.errors import Exhausted, OutOfTime
from fuzzsvc.runner.exhaustion import exhaustion_in
from fuzzsvc.runner.sandbox import Sandbox
from fuzzsvc.runner.scratch import ScratchFolder
from tests.fixtures.engine import case, chain

RELU = chain([2], "relu")


@pytest.fixture(scope="module")
def own_sandbox(sandbox):
    with Sandbox(sys.executable) as running:
        yield running


@pytest.mark.parametrize(
    ("statement", "resource"),
    [
        ("bytearray(8 * 2**30)", "memory"),
        ("import os; os.kill(os.getpid(), 9)", "memory"),
        (
            "import threading as t; t.stack_size(2**33); t.Thread().start()",
            "threads",
        ),
        ("import os; os.write(os.open('/dev/full', os.O_WRONLY), b'x')", "disk"),
    ],
)
def test_what_runs_out_is_neither_right_nor_wrong(sandbox, statement, resource):
    outcome = sandbox.run(RELU, LEGACY.with_statement(statement))
    assert outcome.exhausted.resource == resource
    assert ReferenceRun(RELU, sandbox).judge(outcome).status == "exhausted"


def test_a_plain_run_that_takes_too_long_has_not_rejected_its_program(sandbox):
    plain = sandbox.run(case("large-image-sixteen-threads"), REFERENCE, time_limit=0.001)
    verdict = ReferenceRun(RELU, sandbox, plain).judge(plain)
    assert (verdict.status, verdict.outcome.exhausted.resource) == ("exhausted", "time")


def test_a_size_that_no_machine_has_is_paddles_fault():
    error = "MemoryError: (ResourceExhausted) Fail to alloc memory of {} size, error code is 12."
    assert exhaustion_in(error.format(2**33), None, 2**31).resource == "memory"
    assert exhaustion_in(error.format(2**64 - 8), None, 2**31) is None


@pytest.mark.parametrize("name", ["large-image-sixteen-threads", "large-image-wide-kernel"])
def test_a_large_program_gets_the_memory_that_it_needs(sandbox, name):
    program = case(name)
    assert ReferenceRun(program, sandbox).judge(sandbox.run(program, PIR)).status == "right"


def test_a_call_does_not_outlast_its_job(sandbox):
    with sandbox.until(lambda: True), pytest.raises(OutOfTime):
        sandbox.run(RELU, LEGACY.with_statement("while True: pass"), time_limit=600)
    assert sandbox.run(RELU, LEGACY).completed


def test_a_request_that_an_exception_holds_in_a_cycle_can_be_collected():
    code = (
        "import gc, numpy; from fuzzsvc.runner.wire import pack\n"
        "cycle = [pack(numpy.zeros(9))]; cycle.append(cycle); del cycle; gc.collect()"
    )
    ending = subprocess.run([sys.executable, "-c", code], capture_output=True)
    assert (ending.returncode, ending.stderr) == (0, b"")


def test_a_full_folder_is_named(sandbox, monkeypatch):
    monkeypatch.setattr(scratch, "LEAST_FREE_BYTES", 2**80)
    assert sandbox.run(RELU, LEGACY).completed
    for needs_files in (lambda: sandbox.graph(RELU, LEGACY), lambda: sandbox.run_script("", 30)):
        with pytest.raises(Exhausted, match=r"the temporary folder .* is full"):
            needs_files()


def test_a_deleted_folder_is_replaced(own_sandbox):
    assert own_sandbox.graph(RELU, LEGACY)
    shutil.rmtree(own_sandbox._template._folder.path)
    assert own_sandbox.graph(RELU, LEGACY)
    assert own_sandbox.run_script("open('file', 'w')", 30)[0] == 0


def test_a_suspended_template_is_resumed(own_sandbox):
    own_sandbox.run(RELU, LEGACY)
    own_sandbox._template._process.send_signal(signal.SIGSTOP)
    assert own_sandbox.run(RELU, LEGACY, fresh=True).completed


def test_a_template_killed_during_a_call_is_no_crash_and_leaves_no_folder(own_sandbox):
    own_sandbox.run(RELU, LEGACY)
    pid, folder = own_sandbox._template._process.pid, own_sandbox._template._folder.path
    killer = f"import os, time\nif os.getppid() == {pid}: os.kill({pid}, 9); time.sleep(600)"
    assert own_sandbox.run(RELU, replace(LEGACY, statement=killer)).completed
    assert not folder.exists()


def test_the_folder_of_a_dead_owner_is_cleared_up_and_no_other(tmp_path, monkeypatch):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    (tmp_path / "fuzzsvc-notes").mkdir()
    dead, living = ScratchFolder(), ScratchFolder()
    os.close(dead._lock)
    newest = ScratchFolder()
    assert set(tmp_path.iterdir()) == {living.path, newest.path, tmp_path / "fuzzsvc-notes"}
    living.remove()
    newest.remove()
