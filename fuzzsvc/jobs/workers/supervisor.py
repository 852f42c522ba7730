"""Keeps a number of worker processes running."""

import logging
import os
import socket
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from sqlalchemy import and_
from sqlalchemy.exc import DBAPIError

from fuzzsvc.jobs.periodic import repeating
from fuzzsvc.jobs.queue import Queue
from fuzzsvc.jobs.scheduler import queue_tasks
from fuzzsvc.settings import Settings
from fuzzsvc.store.database import Database
from fuzzsvc.store.jobs import recovery
from fuzzsvc.store.models import Worker

RESTART_SECONDS = 5  # At least this long between starts, in case every start fails.
STOP_SECONDS = 15

log = logging.getLogger(__name__)


class Slot:
    """One worker, and those that replace it."""

    def __init__(self, database: Database, timeout: float) -> None:
        self.database = database
        self.timeout = timeout
        self._start()

    def check(self) -> None:
        if self.process.poll() is None:
            if not self._is_suspended():
                self.running_at = time.monotonic()
            elif time.monotonic() - self.running_at > self.timeout:
                # On SQLite it may hold the write lock, which nothing else would free.
                log.warning("process %d is suspended; it is replaced", self.process.pid)
                self.process.kill()
        elif time.monotonic() - self.started_at > RESTART_SECONDS:
            log.warning("process %d ended with status %d", self.process.pid, self.process.wait())
            ended = self.process
            self._start()
            with suppress(DBAPIError):  # Its silence will tell, only later.
                self._deregister(ended)

    def _start(self) -> None:
        # -P keeps the working directory out of the import path.
        command = [sys.executable, "-P", "-m", "fuzzsvc.jobs.workers.main", str(os.getpid())]
        self.process = subprocess.Popen(command, stdin=subprocess.DEVNULL)
        self.started_at = self.running_at = time.monotonic()

    def _is_suspended(self) -> bool:
        with suppress(ChildProcessError):
            flags = os.WSTOPPED | os.WNOHANG | os.WNOWAIT
            return os.waitid(os.P_PID, self.process.pid, flags) is not None
        return False

    def _deregister(self, process: "subprocess.Popen[bytes]") -> None:
        ours = and_(Worker.host == socket.gethostname(), Worker.pid == process.pid)
        with self.database.write() as session:
            recovery.remove_worker(session, ours, f"ended with status {process.returncode}")


@contextmanager
def supervising(queue: Queue, settings: Settings, count: int) -> Iterator[None]:
    slots = [Slot(queue.database, settings.worker_timeout) for _ in range(count)]
    tasks = queue_tasks(queue, settings.worker_timeout)
    try:
        with repeating([*tasks, *((0.5, slot.check) for slot in slots)]):
            yield
    finally:
        _stop(slots)


def _stop(slots: list[Slot]) -> None:
    """Each worker hands its shard back before it ends."""
    for slot in slots:
        slot.process.terminate()
    deadline = time.monotonic() + STOP_SECONDS
    for slot in slots:
        with suppress(subprocess.TimeoutExpired):
            slot.process.wait(max(deadline - time.monotonic(), 0))
        slot.process.kill()
        slot.process.wait()
