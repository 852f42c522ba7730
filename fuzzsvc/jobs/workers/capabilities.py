"""Keeps the database told of the builds and targets that a worker has."""

import logging

from fuzzsvc.jobs import installations
from fuzzsvc.jobs.queue import Queue
from fuzzsvc.search.targets import load_targets
from fuzzsvc.settings import Settings
from fuzzsvc.store import builds
from fuzzsvc.store.errors import Conflict
from fuzzsvc.store.models import Worker

log = logging.getLogger(__name__)


class Capabilities:
    def __init__(self, settings: Settings, queue: Queue, worker_id: str) -> None:
        self.settings = settings
        self.queue = queue
        self.worker_id = worker_id
        self.builds: list[str] = []
        self.published: object = None

    def publish(self) -> None:
        """Only if something changed, since listing the operator's targets runs their files."""
        folders = self.settings.target_folders
        installed = installations.installed(self.settings.builds_folder)
        files = (file for folder in folders for file in folder.rglob("*.py") if file.is_file())
        state = installed, {file: file.stat().st_mtime_ns for file in files}
        if state == self.published:
            return
        targets = list(load_targets(folders).targets)
        for name in installed:
            self.queue.open(name)
        with self.queue.database.write() as session:
            offered = []
            for each in installed.values():
                try:
                    offered.append(builds.register(session, each.name, each.version).name)
                except Conflict as error:
                    log.error("%s", error)
            if worker := session.get(Worker, self.worker_id):
                worker.builds, worker.targets = offered, targets
        self.builds, self.published = offered, state
