"""Makes a fatal signal print the native stack before the process dies of it.

Paddle's handler leaves out every frame without an exported name, which the faulting one often is,
and it allocates, so it waits for ever when the signal comes from inside `malloc`. A handler in
Python would allocate too, and wait for the GIL. So this one is a few x86-64 instructions, which
call only those functions of glibc that need no heap.
"""

from __future__ import annotations

import ctypes
import functools
import mmap
import signal
import struct

from fuzzsvc.runner.backtraces import HEADING

FATAL_SIGNALS = (signal.SIGSEGV, signal.SIGABRT, signal.SIGFPE, signal.SIGILL, signal.SIGBUS)
MAX_FRAMES = 256
PRINTING_SECONDS = 2  # It takes milliseconds, unless it waits for a lock that is never released.
STACK_BYTES = 2**18  # The handler's own stack, for when the thread's has overflowed.
SA_ONSTACK, SA_NODEFER = 0x0800_0000, 0x4000_0000
LIBC = ctypes.CDLL(None)

# The handler keeps the signal that the process is to die of in ebx.
SIGNAL_AS_FIRST_ARGUMENT = bytes.fromhex("89df")  # mov edi, ebx
RESULT_AS_SECOND_ARGUMENT = bytes.fromhex("89c6")  # mov esi, eax
LOAD_ARGUMENT = [bytes.fromhex(code) for code in ("48bf", "48be", "48ba")]  # mov rdi|rsi|rdx, ...

_heading = ctypes.create_string_buffer(f"\n{HEADING}\n".encode())
_addresses = (ctypes.c_void_p * MAX_FRAMES)()
_first_signal = ctypes.c_int(0)


def install() -> None:
    handler, stack = _prepare()
    LIBC.sigaltstack(struct.pack("PiN", _address(stack), 0, STACK_BYTES), None)
    action = struct.pack("P128xiP", _address(handler), SA_ONSTACK | SA_NODEFER, 0)
    for number in (*FATAL_SIGNALS, signal.SIGALRM):
        LIBC.sigaction(number, action, None)


@functools.cache  # Also keeps the memory mapped.
def _prepare() -> tuple[mmap.mmap, mmap.mmap]:
    code = _handler()
    page = mmap.mmap(-1, mmap.PAGESIZE, mmap.MAP_PRIVATE, mmap.PROT_WRITE | mmap.PROT_EXEC)
    start = _address(page)
    page.write(code + _unwind_table(start, len(code)))
    ctypes.CDLL("libgcc_s.so.1").__register_frame(ctypes.c_void_p(start + len(code)))
    LIBC.backtrace(_addresses, MAX_FRAMES)  # Only the first call allocates.
    return page, mmap.mmap(-1, STACK_BYTES, mmap.MAP_PRIVATE)


def _handler() -> bytes:
    """The first signal prints the stack. Any later one only sees to it that the process ends.

    That is another thread's fault, a fault in reading a damaged stack, or the alarm.
    """
    addresses = ctypes.addressof(_addresses)
    die = (
        _call("signal", SIGNAL_AS_FIRST_ARGUMENT, int(signal.SIG_DFL))
        + _call("raise", SIGNAL_AS_FIRST_ARGUMENT)
        + bytes.fromhex("5b c3")  # pop rbx; ret
    )
    later = bytes.fromhex("89c3") + _call("sleep", 1) + die  # mov ebx, eax
    first = (
        _call("alarm", PRINTING_SECONDS)
        + _call("write", 2, ctypes.addressof(_heading), len(_heading.value))
        + _call("backtrace", addresses, MAX_FRAMES)
        + _call("backtrace_symbols_fd", addresses, RESULT_AS_SECOND_ARGUMENT, 2)
        + die
    )
    return (
        bytes.fromhex("53 89fb 31c0")  # push rbx; mov ebx, edi; xor eax, eax
        + struct.pack("<2sQ", bytes.fromhex("48b9"), ctypes.addressof(_first_signal))  # mov rcx
        + bytes.fromhex("f00fb119")  # lock cmpxchg [rcx], ebx
        + struct.pack("Bb", 0x74, len(later))  # jz first
        + later
        + first
    )


def _call(function: str, *arguments: int | bytes) -> bytes:
    """An argument is a number, or the instruction that puts it in place."""
    loads = b"".join(
        argument if isinstance(argument, bytes) else load + struct.pack("<Q", argument)
        for load, argument in zip(LOAD_ARGUMENT, arguments, strict=False)
    )
    address = ctypes.cast(LIBC[function], ctypes.c_void_p).value
    return loads + struct.pack("<2sQ2s", b"\x48\xb8", address, b"\xff\xd0")  # mov rax; call rax


def _unwind_table(start: int, size: int) -> bytes:
    """An `.eh_frame` for the handler. Without one, `backtrace` would stop at it."""
    # A CIE of version 1 that says: the frame is 16 bytes, and ends with the return address.
    common = bytes.fromhex("00000000 01 00 01 78 10  0c0710 9001  000000000000")
    entry = struct.pack("<IQQ", len(common) + 8, start, size)
    return b"".join(struct.pack("<I", len(record)) + record for record in (common, entry, b""))


def _address(memory: mmap.mmap) -> int:
    return ctypes.addressof(ctypes.c_char.from_buffer(memory))
