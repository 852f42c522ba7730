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
import json
import os
import resource
import shutil
import signal
import socket
import sys
import tempfile
import traceback
from pathlib import Path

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


def confine(output: int, folder: str, address_space: int) -> None:
    os.setpgid(0, 0)  # So that whatever it starts can be ended with it.
    LIBC.prctl(SET_PARENT_DEATH_SIGNAL, signal.SIGKILL)
    fcntl.fcntl(output, fcntl.F_SETFL, os.O_APPEND)  # The parent empties it between calls.
    os.dup2(output, 1)
    os.dup2(output, 2)
    with contextlib.suppress(OSError):  # When memory runs out, Linux is to kill a child first.
        Path("/proc/self/oom_score_adj").write_text("1000")
    os.chdir(folder)
    os.environ["TMPDIR"] = tempfile.tempdir = folder  # What a killed child leaves goes with it.
    for kind, limit in (
        (resource.RLIMIT_AS, address_space),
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


def fork(
    control: socket.socket, channel: int, output: int, handler: str, folder: str, memory: int
) -> dict[str, int | None]:
    if handler.split(":")[0] not in sys.modules:
        with contextlib.suppress(Exception):  # The child meets the error again, and reports it.
            importlib.import_module(handler.split(":")[0])
        gc.freeze()
    inherited = int(Path("/proc/self/statm").read_text().split()[0]) * resource.getpagesize()
    if (allowed := resource.getrlimit(resource.RLIMIT_AS)[0]) >= 0:
        memory = min(memory, allowed - inherited)
    try:
        pid = os.fork()
        if pid == 0:
            try:
                control.close()
                confine(output, folder, inherited + memory)
                serve(handler, socket.socket(fileno=channel))
            except MemoryError:
                os.write(2, b"MemoryError\n")
            finally:
                os._exit(0)
    except OSError as error:
        return {"errno": error.errno}
    finally:
        os.close(channel)
        os.close(output)
    return {"pid": pid, "memory": memory}


def end(pid: int) -> int:
    """Kill a child with all that it started, and say how it ended."""
    os.kill(pid, signal.SIGKILL)
    with contextlib.suppress(ProcessLookupError):
        os.killpg(pid, signal.SIGKILL)
    return os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1])


def obey(control: socket.socket) -> None:
    """Serve until the parent closes the socket, as it does however it dies."""
    children, folder = set(), None
    try:
        while True:
            message, descriptors, _, _ = socket.recv_fds(control, 8192, 2)
            if not message:
                return
            request = json.loads(message)
            if descriptors:
                folder = request["folder"]
                answer = fork(control, descriptors[0], descriptors[1], **request)
                children.add(answer.get("pid"))
            else:
                children.remove(request["end"])
                answer = {"code": end(request["end"])}
            control.send(json.dumps(answer).encode())
    except ConnectionError:
        return
    finally:
        for pid in filter(None, children):
            end(pid)
        if folder:
            shutil.rmtree(folder, ignore_errors=True)


if __name__ == "__main__":
    gc.disable()  # Importing Paddle makes many objects and no garbage.
    expose_package()
    importlib.import_module("fuzzsvc.runner.child.execute").warm_up()
    gc.freeze()  # A collection in a child would copy every page that it inherited.
    gc.enable()
    os.chdir("/")  # The folder that it was started in may go.
    obey(socket.socket(fileno=int(sys.argv[1])))
    os._exit(0)
