"""The entry point of a worker process. Its argument is its supervisor's process id."""

import logging
import os
import signal
import sys


def main() -> None:
    signal.signal(signal.SIGINT, signal.SIG_DFL)  # No traceback while it starts.
    from fuzzsvc.runner.processes import shared_template

    shared_template()  # Paddle's import overlaps ours.
    from sqlalchemy.exc import DBAPIError

    from fuzzsvc.jobs import logs
    from fuzzsvc.jobs.workers.process import WorkerProcess
    from fuzzsvc.settings import Settings
    from fuzzsvc.store.errors import Refusal

    settings = Settings()
    logs.configure(settings.log_level)
    log = logging.getLogger("fuzzsvc.jobs.workers")
    status = 2
    try:
        WorkerProcess(settings, supervisor=int(sys.argv[1])).run()
        status = 0
    except (DBAPIError, Refusal) as error:
        log.error("%s", logs.one_line(error))
    except Exception:
        log.exception("the worker failed")
    os._exit(status)  # A thread of DBOS may be stuck in a shard. The sandbox ends with us.


if __name__ == "__main__":
    main()
