import json
import sys
from contextlib import closing
from dataclasses import dataclass

import pytest

from fuzzsvc.cli.main import main
from fuzzsvc.store.database import open_database


@dataclass
class Ending:
    status: int
    out: str
    err: str

    @property
    def json(self):
        return json.loads(self.out)


@pytest.fixture
def command(monkeypatch, capsys, sqlite_url, tmp_path):
    """Runs `fuzzsvc` in this process, on an empty database."""
    monkeypatch.setenv("FUZZSVC_DATABASE_URL", sqlite_url)
    monkeypatch.setenv("FUZZSVC_BUILDS_FOLDER", str(tmp_path / "builds"))

    def run(*arguments):
        monkeypatch.setattr(sys, "argv", ["fuzzsvc", *map(str, arguments)])
        with pytest.raises(SystemExit) as ending:
            main()
        return Ending(ending.value.code, *capsys.readouterr())

    return run


@pytest.fixture
def stored(sqlite_url):
    with closing(open_database(sqlite_url)) as database:
        yield database
