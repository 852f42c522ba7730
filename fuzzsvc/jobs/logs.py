"""Logs, and errors in one line."""

import logging
import time

from sqlalchemy.exc import DBAPIError

from fuzzsvc.store.errors import Refusal

FORMAT = "%(asctime)s %(levelname)s [%(process)d] %(name)s: %(message)s"


def configure(level: str) -> None:
    logging.Formatter.converter = time.gmtime
    logging.basicConfig(level=logging.WARNING, format=FORMAT, datefmt="%Y-%m-%dT%H:%M:%SZ")
    logging.getLogger("fuzzsvc").setLevel(level)


def one_line(error: BaseException) -> str:
    if isinstance(error, DBAPIError):  # Its own text holds the statement and all its data.
        return f"the database failed: {' '.join(str(error.orig).split())}"
    is_ours = isinstance(error, Refusal) or type(error).__module__.startswith("fuzzsvc.")
    return str(error) if is_ours else f"{type(error).__name__}: {error}"
