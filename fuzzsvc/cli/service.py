"""`serve` and `worker`."""

from typing import Annotated

from typer import Option

from fuzzsvc.cli.options import usable_cores


def serve(
    host: Annotated[
        str | None, Option(help="Default: 127.0.0.1. Any other than loopback needs tokens.")
    ] = None,
    port: Annotated[int | None, Option(min=0, max=65535, help="Default: 8000.")] = None,
    workers: Annotated[
        int | None, Option(min=0, max=1024, metavar="N", help="Default: one per core.")
    ] = None,
) -> None:
    """Migrate, then run the API, the dashboard, the scheduler and local workers."""
    import gc
    import signal
    import socket
    import sys
    from contextlib import suppress

    import uvicorn

    from fuzzsvc.cli.errors import BadInput
    from fuzzsvc.jobs import logs, notifications, scheduler
    from fuzzsvc.jobs.periodic import repeating
    from fuzzsvc.jobs.workers.supervisor import supervising
    from fuzzsvc.server.access import check_exposure
    from fuzzsvc.server.app import create_app
    from fuzzsvc.settings import Settings

    settings = Settings()
    settings.host = host or settings.host
    settings.port = settings.port if port is None else port
    logs.configure(settings.log_level)
    notifications.check_destinations(settings)
    app = create_app(settings)
    service = app.state.service
    check_exposure(settings, service.database)
    is_ipv6 = ":" in settings.host
    try:  # Before any worker starts.
        family = socket.AF_INET6 if is_ipv6 else socket.AF_INET
        listener = socket.create_server((settings.host, settings.port), family=family)
    except OSError as error:
        raise BadInput(f"cannot listen on {settings.host}:{settings.port}: {error}") from None
    # Accepted connections inherit this. Without it each answer waits 40 ms for an acknowledgement.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    settings.port = listener.getsockname()[1]
    address = f"[{settings.host}]" if is_ipv6 else settings.host
    print(f"fuzzsvc serves http://{address}:{settings.port}", file=sys.stderr, flush=True)
    config = uvicorn.Config(app, log_config=None, access_log=False, timeout_graceful_shutdown=3)
    count = usable_cores() if workers is None else workers
    # Uvicorn raises the signal that stopped it again, and the workers have yet to be stopped.
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, signal.default_int_handler)
    with (
        suppress(KeyboardInterrupt),
        supervising(service.queue, settings, count),
        repeating(scheduler.server_tasks(service)),
    ):
        gc.freeze()  # Or each full collection walks all modules, and holds up a request.
        uvicorn.Server(config).run([listener])


def worker(
    workers: Annotated[
        int | None, Option(min=1, max=1024, metavar="N", help="Default: one per core.")
    ] = None,
) -> None:
    """Run workers only, on this or another machine. They need nothing but the database."""
    import signal
    from contextlib import suppress

    from fuzzsvc.jobs import logs, queue
    from fuzzsvc.jobs.workers.supervisor import supervising
    from fuzzsvc.settings import Settings
    from fuzzsvc.store.database import open_database

    settings = Settings()
    logs.configure(settings.log_level)
    database = open_database(settings.database_url, connections=2)
    queue.migrate(database)
    count = workers or usable_cores()
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, signal.default_int_handler)
    with suppress(KeyboardInterrupt), supervising(queue.Queue(database), settings, count):
        while True:
            signal.pause()
