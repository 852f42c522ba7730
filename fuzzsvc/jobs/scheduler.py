"""The chores of a server, and of every machine. Each is safe with any number of both."""

from fuzzsvc.jobs import notifications
from fuzzsvc.jobs.heartbeat import BEAT_SECONDS, Contact
from fuzzsvc.jobs.queue import Queue
from fuzzsvc.jobs.routine import Chore
from fuzzsvc.jobs.service import Service
from fuzzsvc.store.database import now
from fuzzsvc.store.jobs import campaigns, recovery, retests
from fuzzsvc.store.saved_models import checks, files

# A command cannot be replaced, so it may be silent for longer than a worker.
COMMAND_TIMEOUT_FACTOR = 3


def server_chores(service: Service) -> list[Chore]:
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


def queue_chores(queue: Queue, timeout: float) -> list[Chore]:
    """Every machine does these, so that jobs go on without a server."""
    contact = Contact()

    def bury_the_dead() -> None:
        while True:
            with queue.database.write() as session:
                now(session)  # The database answers.
                if not contact.renew():
                    return
                if not recovery.bury_silent(session, timeout):
                    return recovery.end_abandoned_commands(
                        session, COMMAND_TIMEOUT_FACTOR * timeout
                    )

    return [(BEAT_SECONDS, bury_the_dead), (BEAT_SECONDS, queue.feed_all), (5, queue.tidy)]
