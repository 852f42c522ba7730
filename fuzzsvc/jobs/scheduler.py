"""The tasks of a server, and of every machine. Each is safe with any number of both."""

import time

from fuzzsvc.jobs import notifications
from fuzzsvc.jobs.periodic import Task
from fuzzsvc.jobs.queue import Queue
from fuzzsvc.jobs.service import Service
from fuzzsvc.store.database import now
from fuzzsvc.store.jobs import campaigns, recovery, retests, shards
from fuzzsvc.store.saved_models import checks, files

# A command cannot be replaced, so it may be silent for longer than a worker.
COMMAND_TIMEOUT_FACTOR = 3
# Longer than this between our own beats means that we, or the database, were away.
MAX_GAP = 5.0
# After an outage everyone looks silent. The living get this long to report back.
GRACE = 5.0


class Contact:
    """Tells whether a process may judge others by their silence."""

    def __init__(self) -> None:
        self.since = self.last = time.monotonic()

    def renew(self) -> bool:
        """Note that the database answers now. True if it has done so for a while."""
        moment = time.monotonic()
        if moment - self.last > MAX_GAP:
            self.since = moment
        self.last = moment
        return moment - self.since > GRACE


def server_tasks(service: Service) -> list[Task]:
    def start_due_runs() -> None:
        with service.database.write() as session:
            campaigns.start_due_runs(session)

    def fill_matrix() -> None:
        with service.database.write() as session:
            retests.fill_matrix(session)

    def check_new_models_and_builds() -> None:
        with service.database.write() as session:
            checks.check_watched(session, retests.BACKGROUND_PRIORITY)

    return [
        (1, start_due_runs),
        (5, fill_matrix),
        (5, check_new_models_and_builds),
        (60, lambda: files.sweep(service.database)),
        (2, lambda: notifications.send_due(service.database, service.settings)),
    ]


def queue_tasks(queue: Queue, timeout: float) -> list[Task]:
    """Every machine does these, so that jobs go on without a server."""
    contact = Contact()

    def recover() -> None:
        while True:
            with queue.database.write() as session:
                now(session)  # The database answers.
                if not contact.renew():
                    return
                if not recovery.remove_silent_worker(session, timeout):
                    return recovery.end_abandoned_commands(
                        session, COMMAND_TIMEOUT_FACTOR * timeout
                    )

    def keep_time() -> None:  # Not for heartbeats to do: they must never wait for a job's row.
        with queue.database.write() as session:
            shards.keep_time(session)

    return [(1, recover), (1, keep_time), (1, queue.feed_all), (5, queue.clean_up)]
