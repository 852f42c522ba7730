"""The process that imports Paddle once and forks a child for whoever asks.

Run as a script, with the number of its control socket. It never runs a predictor or touches
oneDNN itself, so every child is as good as a fresh process.
"""

from __future__ import annotations

import contextlib
import ctypes
import fcntl
import gc
import importlib
import importlib.util
import os
import resource
import signal
import socket
import sys
import tempfile
import traceback
from pathlib import Path

MEMORY_BYTES = 2 * 2**30  # Address space that a child may add to what it inherits.
OUTPUT_BYTES = 512 * 2**20  # Bounds a kernel that prints in a loop.
SET_PARENT_DEATH_SIGNAL = 1
LIBC = ctypes.CDLL(None)


def expose_package() -> None:
    """Make `fuzzsvc` importable without the site-packages around it, which may hold a Paddle."""
    sys.path.pop(0)
    spec = importlib.util.spec_from_file_location(
        "fuzzsvc", Path(__file__).parents[2] / "__init__.py"
    )
    assert spec
    sys.modules["fuzzsvc"] = importlib.util.module_from_spec(spec)


def confine(output: int) -> None:
    os.setpgid(0, 0)  # So that whatever it starts can be ended with it.
    LIBC.prctl(SET_PARENT_DEATH_SIGNAL, signal.SIGKILL)
    fcntl.fcntl(output, fcntl.F_SETFL, os.O_APPEND)  # The parent empties it between calls.
    os.dup2(output, 1)
    os.dup2(output, 2)
    inherited = int(Path("/proc/self/statm").read_text().split()[0]) * resource.getpagesize()
    for kind, limit in (
        (resource.RLIMIT_AS, inherited + MEMORY_BYTES),
        (resource.RLIMIT_FSIZE, OUTPUT_BYTES),
        (resource.RLIMIT_CORE, 0),
    ):
        hard = resource.getrlimit(kind)[1]
        resource.setrlimit(kind, (limit if hard < 0 else min(limit, hard), hard))


def serve(handler: str, channel: socket.socket) -> None:
    from fuzzsvc.runner import wire

    module, function = handler.split(":")
    while True:
        try:
            request = wire.receive(channel)
        except EOFError:
            return
        try:
            reply = True, getattr(importlib.import_module(module), function)(request)
        except Exception:
            reply = False, traceback.format_exc()
        sys.stdout.flush()
        LIBC.fflush(None)
        wire.send(channel, reply)


def fork(handler: str, control: socket.socket, channel: int, output: int) -> int:
    if handler.split(":")[0] not in sys.modules:
        with contextlib.suppress(Exception):  # The child meets the error again, and reports it.
            importlib.import_module(handler.split(":")[0])
        gc.freeze()
    pid = os.fork()
    if pid == 0:
        try:
            control.close()
            confine(output)
            serve(handler, socket.socket(fileno=channel))
        finally:
            os._exit(0)
    os.close(channel)
    os.close(output)
    return pid


def end(pid: int) -> int:
    """Kill a child with all that it started, and say how it ended."""
    os.kill(pid, signal.SIGKILL)
    with contextlib.suppress(ProcessLookupError):
        os.killpg(pid, signal.SIGKILL)
    return os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1])


def obey(control: socket.socket) -> None:
    """Serve until the parent closes the socket, as it does however it dies."""
    children = set()
    try:
        while True:
            message, descriptors, _, _ = socket.recv_fds(control, 1024, 2)
            if not message:
                return
            if descriptors:
                answer = fork(message.decode(), control, *descriptors)
                children.add(answer)
            else:
                children.remove(int(message))
                answer = end(int(message))
            control.send(str(answer).encode())
    except ConnectionError:
        return
    finally:
        for pid in children:
            end(pid)


if __name__ == "__main__":
    gc.disable()  # Importing Paddle makes many objects and no garbage.
    expose_package()
    importlib.import_module("fuzzsvc.runner.child.execute").warm_up()
    gc.freeze()  # A collection in a child would copy every page that it inherited.
    gc.enable()
    control = socket.socket(fileno=int(sys.argv[1]))
    control.recv(1, socket.MSG_PEEK)  # Until the first request, it may be killed outright.
    with tempfile.TemporaryDirectory(prefix="fuzzsvc-") as folder:
        os.chdir(folder)
        obey(control)
    os._exit(0)
