"""The database, for commands that need no more than one transaction."""

from collections.abc import Collection
from contextlib import AbstractContextManager, closing
from pathlib import Path

from sqlalchemy.orm import Session

from fuzzsvc.search.targets import Catalog, load_targets
from fuzzsvc.settings import Settings
from fuzzsvc.store.database import Database, open_database
from fuzzsvc.store.saved_models import library


def reading() -> AbstractContextManager[Session]:
    return open_database(Settings().database_url).read()


def catalog(wanted: Collection[str] = ()) -> Catalog:
    """With the watched models among the wanted targets. Asking for them makes no database."""
    settings = Settings()
    with closing(Database(settings.database_url)) as database:
        if database.is_sqlite and not Path(database.url.database or "").exists():
            return load_targets(settings.target_folders)
    with closing(open_database(settings.database_url)) as database, database.read() as session:
        return load_targets(settings.target_folders, library.targets(session, wanted))


def writing() -> AbstractContextManager[Session]:
    return open_database(Settings().database_url).write()
