from contextlib import ExitStack

import pytest
from fastapi.testclient import TestClient

from fuzzsvc.server.app import create_app
from fuzzsvc.settings import Settings


@pytest.fixture
def connect(sqlite_url):
    """Makes a client, on this machine, of an application with the given settings."""
    with ExitStack() as stack:

        def connect(**settings):
            app = create_app(Settings(**{"database_url": sqlite_url} | settings))
            client = TestClient(
                app, "http://localhost:8000", client=("127.0.0.1", 50000), follow_redirects=False
            )
            client.database = app.state.service.database
            return stack.enter_context(client)

        yield connect


@pytest.fixture
def client(connect):
    return connect()
