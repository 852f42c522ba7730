import json
import signal
import subprocess
import sys

import pytest

from fuzzsvc.ir.pipelines import LEGACY, PIR
from fuzzsvc.ops.validity import admit
from fuzzsvc.runner.backtraces import (
    HEADING,
    Frame,
    SourceLine,
    failed_check,
    faulting_function,
    frames,
    readable,
)
from tests.fixtures.engine import CASES, case

PRELUDE = """
import ctypes, os, resource, threading
from fuzzsvc.runner.child import backtraces
resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
libc = ctypes.PyDLL(None)  # Its calls keep the GIL.
backtraces.install()
"""
# With a second thread, glibc holds the heap's lock while it aborts.
DAMAGE_THE_HEAP = """
threading.Thread(target=threading.Event().wait, daemon=True).start()
libc.malloc.restype = ctypes.c_void_p
blocks = [libc.malloc(5000) for _ in range(3)]
libc.free(ctypes.c_void_p(blocks[1]))
ctypes.memset(blocks[1] - 8, 0xFF, 24)
libc.malloc(6000)
"""
FAULT_IN_A_NATIVE_THREAD = """
thread = ctypes.c_ulong()
libc.pthread_create(ctypes.byref(thread), None, libc.dirfd, None)
libc.pthread_join(thread, None)
"""
OVERFLOW_THE_STACK = """
resource.setrlimit(resource.RLIMIT_STACK, (2**20, 2**20))
nested = ()
for _ in range(10**5):
    nested = (nested,)
hash(nested)
"""
FAULT_IN_GENERATED_CODE = """
import mmap
page = mmap.mmap(-1, 4096, mmap.MAP_PRIVATE, mmap.PROT_WRITE | mmap.PROT_EXEC)
page.write(bytes.fromhex("0f0b"))  # ud2
ctypes.CFUNCTYPE(None)(ctypes.addressof(ctypes.c_char.from_buffer(page)))()
"""
BLOCK_STANDARD_ERROR = """
import fcntl
unread, pipe = os.pipe()
os.write(pipe, bytes(fcntl.fcntl(pipe, fcntl.F_GETPIPE_SZ)))
os.dup2(pipe, 2)
libc.abort()
"""


def crash(code):
    command = [sys.executable, "-c", PRELUDE + code]
    ending = subprocess.run(command, capture_output=True, text=True, timeout=60)
    return signal.Signals(-ending.returncode), ending.stderr


def log_of(*lines):
    handler = ["[0x7f01]", "/lib/libc.so.6(+0x3c050)[0x7f02]"]
    return "\n".join(["noise[0x1]", HEADING, *handler, *lines])


@pytest.mark.parametrize("name", ["SIGSEGV", "SIGABRT", "SIGFPE", "SIGILL", "SIGBUS"])
def test_the_process_prints_its_stack_and_dies_of_the_signal(name):
    ending, log = crash(f"libc.kill(os.getpid(), {signal.Signals[name].value})")
    assert ending.name == name
    assert frames(log)[0] == Frame("libc.so.6", "kill")
    assert "__libc_start_main" in readable(log)


def test_a_damaged_heap_does_not_stop_the_handler():
    ending, log = crash(DAMAGE_THE_HEAP)
    assert ending == signal.SIGABRT
    assert any("malloc" in (frame.function or "") for frame in frames(log))


def test_a_thread_that_cannot_get_the_gil_has_its_stack_printed():
    ending, log = crash(FAULT_IN_A_NATIVE_THREAD)
    assert (ending, frames(log)[0]) == (signal.SIGSEGV, Frame("libc.so.6", "dirfd"))


def test_a_stack_overflow_has_its_innermost_frames_printed():
    ending, log = crash(OVERFLOW_THE_STACK)
    assert ending == signal.SIGSEGV
    assert len(frames(log)) > 200


def test_the_process_dies_of_the_signal_even_if_printing_blocks():
    assert crash(BLOCK_STANDARD_ERROR) == (signal.SIGABRT, "")


def test_a_stack_ends_at_generated_code():
    ending, log = crash(FAULT_IN_GENERATED_CODE)
    assert (ending, frames(log)) == (signal.SIGILL, [Frame(None, None)])


def test_the_process_dies_of_the_signal_even_if_unwinding_faults():
    assert crash("ctypes.CFUNCTYPE(None)(8)()")[0] == signal.SIGSEGV


@pytest.mark.parametrize("pipeline", [LEGACY, PIR], ids=lambda pipeline: pipeline.name)
def test_a_crash_in_a_kernel_names_its_function(sandbox, pipeline):
    outcome = sandbox.run(case("concat-of-empty-tensors"), pipeline, backtrace=True)
    assert outcome.signal == "SIGSEGV"
    assert faulting_function(outcome.log) == "phi::funcs::ConcatOneDNNHandler::ConcatOneDNNHandler"
    shown = readable(outcome.log).splitlines()
    assert shown[1] == "#1  phi::ConcatKernel in libphi_core.so"
    assert "libpaddle.so" in shown[-1]


def test_passes_that_crash_for_one_cause_name_one_function(sandbox):
    files = (CASES / "causes/leaky-relu-slope-is-double").glob("*.json")
    programs = [admit(json.loads(file.read_text())) for file in files]
    programs.append(case("depthwise-one-group-then-leaky-relu"))
    logs = [sandbox.run(program, PIR, backtrace=True).log for program in programs]
    assert {faulting_function(log) for log in logs} == {"pir::FloatAttribute::data"}
    assert {frames(log)[1].function.partition("(")[0] for log in logs} == {
        "paddle::onednn::dialect::FusedConv2dOp::Build",
        "paddle::onednn::dialect::FusedMatmulOp::Build",
    }


def test_frames_without_a_name_of_their_own_get_none():
    log = log_of(
        "[0x7f03]",
        "/my (old) envs/libdnnl.so.3(+0x1f)[0x7f04]",
        "/x/libpaddle.so(_ZN3phi4NextEv+0x0)[0x7f05]",
        "/x/libpaddle.so(_ZNSt6vectorIiSaIiEE5clearEv+0x8)[0x7f06]",
        "/x/libpaddle.so(_ZN3phi3RunEi+0x8)[0x7f07]",
        "python(f+0x8)[0x7f08]",
    )
    assert frames(log) == [
        Frame(None, None),
        Frame("libdnnl.so.3", None),
        Frame("libpaddle.so", None),
        Frame("libpaddle.so", "std::vector<int, std::allocator<int> >::clear()"),
        Frame("libpaddle.so", "phi::Run(int)"),
        Frame("python", "f"),
    ]
    assert faulting_function(log) == "phi::Run"
    assert readable(log).splitlines()[:2] == ["#0  generated code", "#1  libdnnl.so.3+0x1f"]


@pytest.mark.parametrize(
    ("symbol", "name"),
    [
        ("_ZN3phi3RunIfEEvv", "phi::Run"),
        ("_ZNK3phi3AddIfEclEv", "phi::Add::operator()"),
        ("_ZNK3phi4DDimixEi", "phi::DDim::operator[]"),
        ("_ZN3philsERSoi", "phi::operator<<"),
        ("_ZNK3pir4TypecvbEv", "pir::Type::operator bool"),
        ("_ZN3phi4NameB5cxx11Ev", "phi::Name"),
        ("_ZN3phi4DataIfEEPKT_v", "phi::Data"),
        ("_ZZN3phi3RunEvENKUliE_clEi", "phi::Run"),
        ("_ZThn8_N3phi6TensorD1Ev", "phi::Tensor::~Tensor"),
    ],
)
def test_a_function_is_named_without_its_types(symbol, name):
    assert faulting_function(log_of(f"libphi.so({symbol}+0x0)[0x7f03]")) == name


def test_a_log_without_a_stack_has_no_frames():
    log = "libphi.so(_ZN3phi3RunEi+0x8)[0x7f03]\n" * 3
    assert (frames(log), faulting_function(log), readable(log)) == ([], None, "")


def test_an_error_names_the_check_that_failed(sandbox):
    error = sandbox.run(case("add-axis-then-leaky-relu"), LEGACY).error
    assert failed_check(error) == SourceLine("paddle/phi/kernels/funcs/common_shape.h", 72)


@pytest.mark.parametrize("root", ["", "../", "/paddle/", "/home/paddle/Paddle/"])
def test_a_failed_check_does_not_depend_on_where_paddle_was_built(root):
    error = f"Bad (at {root}paddle/fluid/pir/a.cc:12)\n (at {root}paddle/phi/b.cc:3)"
    assert failed_check(error) == SourceLine("paddle/fluid/pir/a.cc", 12)


@pytest.mark.parametrize(
    "error",
    ["std::exception", "(at /paddle/build/paddle/fluid/pd_op.cc:9)", "(at paddle/fluid/a.cc)"],
)
def test_an_error_may_name_no_line_of_the_repository(error):
    assert failed_check(error) is None
