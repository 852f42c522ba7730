"""Child processes with Paddle already imported, which may crash or hang at no cost to us."""

import atexit
import ctypes
import functools
import os
import signal
import socket
import subprocess
import sys
import threading
from pathlib import Path
from typing import Any, Self

from fuzzsvc.runner import wire

OUTPUT_KEPT_BYTES = 4 * 2**20
HEAP_KEPT_BYTES = 64 * 2**20
M_TRIM_THRESHOLD, M_MMAP_THRESHOLD = -1, -3
# The sandbox sees what ran through these two libraries' logs, and uses one core per process.
ENVIRONMENT = {
    "ONEDNN_VERBOSE": "profile_exec",
    "GLOG_minloglevel": "0",
    "GLOG_logtostderr": "1",
    "GLOG_v": "0",
    "GLOG_vmodule": "operator=3",
    "OMP_NUM_THREADS": "1",
    "OPENBLAS_NUM_THREADS": "1",
    "KMP_BLOCKTIME": "0",
    # Else glibc hands large buffers back after every program, and faults them in for the next.
    "MALLOC_MMAP_THRESHOLD_": str(HEAP_KEPT_BYTES // 2),
    "MALLOC_TRIM_THRESHOLD_": str(HEAP_KEPT_BYTES),
    "PYTHONWARNINGS": "ignore",
}


class SandboxError(Exception):
    """The sandbox itself does not work. This says nothing about any program."""


class ChildDied(Exception):
    """A child crashed, or hung and was killed."""

    def __init__(self, ending: str | None, output: str) -> None:
        super().__init__(f"the child process {f'died of {ending}' if ending else 'hung'}")
        self.signal = ending  # A signal's name or an exit status; None for a hang.
        self.output = output


class Template:
    """A process that has imported Paddle. It starts at once; the first fork waits for it."""

    def __init__(self, python: str | None = None) -> None:
        self._python = python or sys.executable
        libc = ctypes.CDLL(None)  # We handle the same buffers as the children.
        libc.mallopt(M_TRIM_THRESHOLD, HEAP_KEPT_BYTES)
        libc.mallopt(M_MMAP_THRESHOLD, HEAP_KEPT_BYTES // 2)
        self._lock = threading.Lock()
        self._asked = False
        self._control, theirs = socket.socketpair(type=socket.SOCK_SEQPACKET)
        self._output = os.memfd_create("template")
        # Our own settings hold database passwords, which no child needs.
        inherited = {key: text for key, text in os.environ.items() if "FUZZSVC_" not in key}
        script = Path(__file__).parent / "child" / "template.py"
        with theirs:
            try:
                self._process = subprocess.Popen(
                    [self._python, script, str(theirs.fileno())],
                    stdin=subprocess.DEVNULL,
                    stdout=self._output,
                    stderr=self._output,
                    pass_fds=[theirs.fileno()],
                    env=inherited | ENVIRONMENT,
                    process_group=0,  # Ctrl-C is ours to handle, and no crash of Paddle's.
                )
            except OSError as error:
                raise SandboxError(f"cannot start {self._python}: {error}") from None

    @property
    def alive(self) -> bool:
        return self._process.poll() is None

    def fork(self, handler: str) -> "Child":
        """Start a child that answers each call with `package.module:function`."""
        ours, theirs = socket.socketpair()
        output = os.memfd_create("child")
        with theirs:
            pid = self.ask(handler, [theirs.fileno(), output])
        return Child(self, pid, ours, output)

    def ask(self, message: str, descriptors: list[int]) -> int:
        with self._lock:
            self._asked = True
            try:
                socket.send_fds(self._control, [message.encode()], descriptors)
                return int(self._control.recv(64))
            except (OSError, ValueError):
                reason = (_drain(self._output).strip().splitlines() or ["it has ended"])[-1]
                raise SandboxError(f"cannot run Paddle in {self._python}: {reason}") from None

    def close(self) -> None:
        if self._control.fileno() >= 0:
            self._control.close()
            if not self._asked:  # It may still be importing, and has nothing to clean up.
                self._process.kill()
            self._process.wait()
            os.close(self._output)


class Child:
    def __init__(self, template: Template, pid: int, channel: socket.socket, output: int) -> None:
        self._template = template
        self._channel = channel
        self._output = output
        self.pid = pid
        self.output = ""  # What it printed during the last call.

    def call(self, request: Any, timeout: float) -> Any:
        self._channel.settimeout(timeout)
        try:
            wire.send(self._channel, request)
            succeeded, reply = wire.receive(self._channel)
        except (EOFError, OSError) as error:
            self.output = _drain(self._output)
            code = self.close()
            ending = signal.Signals(-code).name if code < 0 else f"exit status {code}"
            hung = isinstance(error, TimeoutError)
            raise ChildDied(None if hung else ending, self.output) from None
        self.output = _drain(self._output)
        if not succeeded:
            raise SandboxError(reply)
        return reply

    def close(self) -> int:
        """End it, and return its exit code."""
        if self._channel.fileno() < 0:
            return 0
        self._channel.close()
        os.close(self._output)
        return self._template.ask(str(self.pid), []) if self._template.alive else 0

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


def shared_template() -> Template:
    """This process's template for the default build."""
    if not _default_template().alive:
        _default_template.cache_clear()
    return _default_template()


@functools.cache
def _default_template() -> Template:
    template = Template()
    atexit.register(template.close)
    return template


def _drain(descriptor: int) -> str:
    size = os.fstat(descriptor).st_size
    content = os.pread(descriptor, min(size, OUTPUT_KEPT_BYTES), max(0, size - OUTPUT_KEPT_BYTES))
    os.ftruncate(descriptor, 0)
    return content.decode(errors="replace")
