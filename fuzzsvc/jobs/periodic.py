"""Tasks that repeat for as long as a process lives."""

import logging
import threading
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager

from sqlalchemy.exc import DBAPIError

from fuzzsvc.jobs.logs import one_line

Task = tuple[float, Callable[[], object]]  # Seconds between calls, and what to call.

log = logging.getLogger(__name__)


@contextmanager
def repeating(tasks: Iterable[Task]) -> Iterator[None]:
    """Each task has a thread, so that a slow or failing one holds up no other."""
    ended = threading.Event()

    def repeat(seconds: float, task: Callable[[], object]) -> None:
        while not ended.wait(seconds):
            try:
                task()
            except DBAPIError as error:
                log.warning("%s", one_line(error))
            except Exception:
                log.exception("a task failed")

    threads = [threading.Thread(target=repeat, args=task, daemon=True) for task in tasks]
    for thread in threads:
        thread.start()
    try:
        yield
    finally:
        ended.set()
        for thread in threads:
            thread.join(timeout=5)
