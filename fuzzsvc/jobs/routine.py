"""Chores that repeat for as long as a process lives."""

import logging
import threading
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager

from sqlalchemy.exc import DBAPIError

from fuzzsvc.jobs.logs import one_line

Chore = tuple[float, Callable[[], object]]  # Seconds between calls, and what to call.

log = logging.getLogger(__name__)


@contextmanager
def repeating(chores: Iterable[Chore]) -> Iterator[None]:
    """Each chore has a thread, so that a slow or failing one holds up no other."""
    ended = threading.Event()

    def repeat(seconds: float, chore: Callable[[], object]) -> None:
        while not ended.wait(seconds):
            try:
                chore()
            except DBAPIError as error:
                log.warning("%s", one_line(error))
            except Exception:
                log.exception("a chore failed")

    threads = [threading.Thread(target=repeat, args=chore, daemon=True) for chore in chores]
    for thread in threads:
        thread.start()
    try:
        yield
    finally:
        ended.set()
        for thread in threads:
            thread.join(timeout=5)
