"""The server's chores. Each is safe with any number of servers."""

from fuzzsvc.jobs import notifications
from fuzzsvc.jobs.heartbeat import BEAT_SECONDS, Contact
from fuzzsvc.jobs.routine import Chore
from fuzzsvc.jobs.service import Service
from fuzzsvc.store.jobs import campaigns, dispatch, retests

# A command cannot be replaced, so it may be silent for longer than a worker.
COMMAND_TIMEOUT_FACTOR = 3


def chores(service: Service) -> list[Chore]:
    contact = Contact()
    timeout = service.settings.worker_timeout

    def tick() -> None:
        with service.database.write() as session:
            if contact.renew():
                dispatch.bury_silent(session, timeout)
                dispatch.end_abandoned_commands(session, COMMAND_TIMEOUT_FACTOR * timeout)
            campaigns.start_due_runs(session)
            service.queue.dispatch(session)

    def fill_matrix() -> None:
        with service.database.write() as session:
            retests.fill_matrix(session)

    return [
        (BEAT_SECONDS, tick),
        (5, fill_matrix),
        (2, lambda: notifications.send_due(service.database, service.settings)),
        (60, service.queue.tidy),
    ]
