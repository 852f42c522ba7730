"""/health, on small disks that are really filled."""

from contextlib import ExitStack, closing

import pytest

from tests.fixtures.databases import PostgreSQL
from tests.fixtures.namespaces import Namespace
from tests.fixtures.processes import Deployment


@pytest.mark.parametrize("kind", ["sqlite", "postgresql"])
def test_health_names_the_disk_that_is_full_until_it_has_room(kind, tmp_path):
    with ExitStack() as stack:
        namespace = stack.enter_context(closing(Namespace("mount")))
        temporary, data = tmp_path / "temporary", tmp_path / "data"
        namespace.mount_disk(temporary, 8)
        if kind == "sqlite":
            namespace.mount_disk(data, 8)
            url = f"sqlite:///{data}/fuzzsvc.db"
        else:
            postgresql = stack.enter_context(closing(PostgreSQL(namespace)))
            url, data = postgresql.new_database(), f"{postgresql.folder}/data"
        service = stack.enter_context(closing(Deployment(url, tmp_path)))
        service.prefix = [*namespace.prefix, "env", f"TMPDIR={temporary}"]
        service.serve()

        def health():
            answer = service.api.get(service.api.base_url.join("/health"))
            return answer.status_code, answer.json().get("detail")

        # The first fills the disk as it arrives, and the second when it is copied.
        for mebibytes in (9, 5):
            refusal = service.api.post(
                "/models", files={"model": ("a.zip", bytes(mebibytes << 20))}
            )
            assert (refusal.status_code, "No space left" in refusal.text) == (503, True)

        for name, folder in (("the temporary folder", temporary), ("the database's disk", data)):
            namespace.run("sh", "-c", '! cat /dev/zero > "$0"', f"{folder}/filler")
            assert health() == (503, f"{name} cannot be written: No space left on device")
            namespace.run("rm", f"{folder}/filler")
            assert health() == (200, None)
