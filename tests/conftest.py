import os
from pathlib import Path

import pytest

pytest_plugins = [
    f"tests.fixtures.{path.stem}"
    for path in sorted(Path(__file__).parent.glob("fixtures/[!_]*.py"))
]


@pytest.fixture(autouse=True, scope="session")
def isolated_settings(tmp_path_factory):
    """No test may touch the database, builds or destinations of whoever runs it."""
    folder = tmp_path_factory.mktemp("defaults")
    with pytest.MonkeyPatch.context() as patch:
        for name in [name for name in os.environ if name.startswith("FUZZSVC_")]:
            patch.delenv(name)
        patch.setenv("FUZZSVC_DATABASE_URL", f"sqlite:///{folder}/fuzzsvc.db")
        patch.setenv("FUZZSVC_BUILDS_FOLDER", str(folder / "builds"))
        yield
