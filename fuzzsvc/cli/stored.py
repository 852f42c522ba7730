"""The database, for commands that need no more than one transaction."""

from contextlib import AbstractContextManager

from sqlalchemy.orm import Session

from fuzzsvc.settings import Settings
from fuzzsvc.store.database import open_database


def reading() -> AbstractContextManager[Session]:
    return open_database(Settings().database_url).read()


def writing() -> AbstractContextManager[Session]:
    return open_database(Settings().database_url).write()
