"""Child processes with Paddle already imported, which may crash or hang at no cost to us."""

import atexit
import ctypes
import errno
import functools
import json
import os
import select
import signal
import socket
import subprocess
import sys
import threading
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any, Self

from fuzzsvc.runner import wire
from fuzzsvc.runner.errors import Exhausted, OutOfTime, SandboxError
from fuzzsvc.runner.exhaustion import out_of_threads
from fuzzsvc.runner.scratch import ScratchFolder

USUAL_MEMORY = 2 * 2**30  # Address space that a child may add to what it inherits.
ANSWER_SECONDS = 80.0  # For a template, whose first answer waits for Paddle's import.
CLOSING_SECONDS = 5.0
POLL_SECONDS = 0.1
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
        self.has_answered = False
        self._folder: ScratchFolder | None = None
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

    def fork(self, handler: str, memory: int = USUAL_MEMORY) -> "Child":
        """Start a child that answers each call with `package.module:function`."""
        if self._control.fileno() < 0:
            raise SandboxError(f"cannot run Paddle in {self._python}: it has ended")
        with self._lock:
            while not (self._folder and self._folder.intact):
                if self._folder:
                    self._folder.remove()
                self._folder = ScratchFolder()
            folder = self._folder
        ours, theirs = socket.socketpair()
        output = os.memfd_create("child")
        request = {"handler": handler, "folder": str(folder.path), "memory": memory}
        try:
            with theirs:
                answer = self.ask(request, [theirs.fileno(), output])
            if answer.get("errno") == errno.ENOMEM:
                raise Exhausted("memory", "the system starts no more processes")
            if "errno" in answer:
                raise out_of_threads()
        except BaseException:
            ours.close()
            os.close(output)
            raise
        return Child(self, answer["pid"], answer["memory"], folder, ours, output)

    def ask(self, request: dict[str, Any], descriptors: list[int]) -> dict[str, int]:
        with self._lock:
            try:
                socket.send_fds(self._control, [json.dumps(request).encode()], descriptors)
                _wait_for(self._control, ANSWER_SECONDS, self._resume)
                answer: dict[str, int] = json.loads(self._control.recv(1024))
            except BaseException as error:
                self._process.kill()  # A late answer would be taken for that to the next request.
                self._process.wait()
                if not isinstance(error, OSError | ValueError):
                    raise
                silence = "it does not answer" if isinstance(error, TimeoutError) else ""
                reason = silence or (self._last_words() or ["it has ended"])[-1]
                raise SandboxError(f"cannot run Paddle in {self._python}: {reason}") from None
            self.has_answered = True
            return answer

    def close(self) -> None:
        """Its children die with it."""
        if self._control.fileno() >= 0:
            self._control.close()
            if self.has_answered:  # It then ends whatever its children have started, too.
                self._resume()
                with suppress(subprocess.TimeoutExpired):
                    self._process.wait(CLOSING_SECONDS)
            self._process.kill()
            self._process.wait()
            os.close(self._output)
            if self._folder:
                self._folder.remove()

    def _resume(self) -> None:
        """Somebody may have suspended it. Otherwise this does nothing."""
        self._process.send_signal(signal.SIGCONT)

    def _last_words(self) -> list[str]:
        closed = self._control.fileno() < 0
        return [] if closed else _drain(self._output).strip().splitlines()


class Child:
    def __init__(
        self,
        template: Template,
        pid: int,
        memory: int,
        folder: ScratchFolder,
        channel: socket.socket,
        output: int,
    ) -> None:
        self._template = template
        self._channel = channel
        self._output = output
        self.pid = pid
        self.memory = memory  # What it may add: as asked, or as `ulimit -v` allows.
        self.folder = folder
        self.output = ""  # What it printed during the last call.

    @property
    def usable(self) -> bool:
        return self._template.alive and self.folder.intact

    def call(self, request: Any, timeout: float, stop: Callable[[], bool] = lambda: False) -> Any:
        def check_stop() -> None:
            if stop():
                raise OutOfTime

        self._channel.settimeout(timeout)
        try:
            wire.send(self._channel, request)
            _wait_for(self._channel, timeout, check_stop)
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
        try:
            return self._template.ask({"end": self.pid}, [])["code"]
        except SandboxError:  # It has died with its template.
            return -signal.SIGKILL

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


def shared_template() -> Template:
    """This process's template for the default build."""
    if not _default_template().alive:
        _default_template().close()
        _default_template.cache_clear()
    return _default_template()


@functools.cache
def _default_template() -> Template:
    template = Template()
    atexit.register(template.close)
    return template


def _wait_for(channel: socket.socket, timeout: float, meanwhile: Callable[[], None]) -> None:
    """Time during which we are suspended ourselves does not count."""
    poller = select.poll()
    poller.register(channel, select.POLLIN)
    while not poller.poll(1000 * min(POLL_SECONDS, timeout)):
        timeout -= POLL_SECONDS
        if timeout <= 0:
            raise TimeoutError
        meanwhile()


def _drain(descriptor: int) -> str:
    size = os.fstat(descriptor).st_size
    content = os.pread(descriptor, min(size, OUTPUT_KEPT_BYTES), max(0, size - OUTPUT_KEPT_BYTES))
    os.ftruncate(descriptor, 0)
    return content.decode(errors="replace")
