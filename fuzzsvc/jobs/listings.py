"""A build's own lists of passes and kernels, for when no job has brought them yet."""

from fuzzsvc.jobs.installations import Installation
from fuzzsvc.runner.sandbox import Sandbox
from fuzzsvc.search.events import Started
from fuzzsvc.search.loop import fuzz
from fuzzsvc.search.plan import Plan
from fuzzsvc.store import builds
from fuzzsvc.store.database import Database
from fuzzsvc.store.findings.knowledge import Causes, StoredKnowledge
from fuzzsvc.store.models import Build


def are_known(database: Database, installation: Installation) -> bool:
    with database.read() as session:
        build = session.get(Build, installation.name)
        return bool(build and build.environment)


def learn(database: Database, installation: Installation, sandbox: Sandbox) -> None:
    started = next(fuzz(Plan(), StoredKnowledge(database, Causes()), sandbox, lambda: True))
    assert isinstance(started, Started)
    with database.write() as session:
        builds.register(session, installation.name, installation.version)
        builds.describe(session, installation.name, started)
