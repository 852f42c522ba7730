"""What a program may take of the machine, and whether it failed for want of that."""

import math
import re
import resource
from contextlib import suppress

import numpy as np

from fuzzsvc.ir.errors import InvalidProgram
from fuzzsvc.ir.life_cycle import is_concurrent, loaded, steps_of
from fuzzsvc.ir.program import ProgramConfig
from fuzzsvc.ir.unrolling import unrolled
from fuzzsvc.ops.validity import validate
from fuzzsvc.runner.errors import Exhausted

MIB = 2**20
THREAD_BYTES = 72 * MIB  # Address space for a stack of 8 MiB and one of glibc's arenas.
PADDING = 16  # oneDNN's blocked layouts make up to 16 channels of one.
# No process can have this much, so Paddle has miscalculated a size: that is its own fault.
IMPOSSIBLE_BYTES = 2**47

# How Paddle, Python, the C and C++ libraries and the two OpenMP runtimes say it.
PADDLE_REQUEST = re.compile(r"Fail to alloc memory of (-?\d+) size")
NO_MEMORY = re.compile(
    r"MemoryError(:|$)|std::bad_alloc|[Cc]annot allocate memory|Memory allocation failed",
    re.MULTILINE,
)
NO_THREADS = re.compile(
    r"OMP: Error #34|Thread creation failed|can't start new thread|Resource temporarily unavailable"
)
NO_DISK = re.compile(r"No space left on device|Disk quota exceeded")


def memory_needed(program: ProgramConfig) -> int:
    """The address space that its threads and tensors may well take, before any work space."""
    runs = [{**program.run_inputs(run), **program.weights} for run in program.runs]
    shapes = [[(each.shape, each.dtype) for each in run.values()] for run in runs]
    with suppress(InvalidProgram):  # Then only its inputs and weights are known.
        runs_inferred = validate(unrolled(program), allow_undeclared=True)
        shapes = [[(each.shape, each.dtype) for each in run.values()] for run in runs_inferred]
    tensors = max(
        sum(math.prod(shape) * np.dtype(dtype).itemsize for shape, dtype in run) for run in shapes
    )
    predictors = len(loaded(steps_of(program)))
    threads = program.settings.math_threads * (predictors if is_concurrent(program) else 1)
    own = threads * THREAD_BYTES + PADDING * tensors * predictors
    own += sum(map(memory_needed, program.others))
    return max([own, *map(memory_needed, program.earlier)])


def exhaustion_in(output: str, signal: str | None, memory: int) -> Exhausted | None:
    """What ran out, by the last words of a child that could take `memory` bytes."""
    if signal == "SIGKILL":  # Paddle never sends it.
        return Exhausted("memory", "the sandbox was killed, as Linux does when memory runs out")
    if request := PADDLE_REQUEST.search(output):
        return out_of_memory(memory) if 0 < int(request[1]) < IMPOSSIBLE_BYTES else None
    if NO_MEMORY.search(output):
        return out_of_memory(memory)
    if NO_THREADS.search(output):
        return out_of_threads()
    if NO_DISK.search(output):
        return Exhausted("disk", "the temporary folder or /dev/shm is full")
    return None


def out_of_memory(memory: int) -> Exhausted:
    return Exhausted("memory", f"the sandbox may take {memory // MIB:,} MiB for it{_ulimit()}")


def out_of_own_memory() -> Exhausted:
    """For a MemoryError in this process."""
    return Exhausted("memory", f"fuzzsvc itself cannot hold its tensors{_ulimit()}")


def out_of_threads() -> Exhausted:
    return Exhausted("threads", "the system starts no more; see `ulimit -u` and `pids.max`")


def _ulimit() -> str:
    limit = resource.getrlimit(resource.RLIMIT_AS)[0]
    return f", under `ulimit -v {limit // 1024}`" if limit >= 0 else ""
