"""Install outside the checkout, from a wheel and from a git URL, and use the service each time."""

import contextlib
import os
import re
import socket
import subprocess
import sys
import tempfile
import time
import zipfile
from collections.abc import Callable, Iterator
from pathlib import Path

import httpx

CHECKOUT = Path(__file__).resolve().parents[1]
PATIENCE_SECONDS = 120
# Nothing may lead the installed copy back to the checkout, or to the developer's database.
ENVIRONMENT = {
    name: text for name, text in os.environ.items() if not name.startswith(("FUZZSVC_", "PYTHON"))
}


def run(*command: str | Path, folder: Path) -> str:
    return subprocess.check_output(command, cwd=folder, env=ENVIRONMENT, text=True)


def wait_until(holds: Callable[[], bool], what: str) -> None:
    deadline = time.monotonic() + PATIENCE_SECONDS
    while time.monotonic() < deadline:
        with contextlib.suppress(httpx.TransportError):
            if holds():
                return
        time.sleep(0.2)
    sys.exit(f"gave up waiting for {what}")


@contextlib.contextmanager
def serving(fuzzsvc: Path, folder: Path) -> Iterator[httpx.Client]:
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    command = [fuzzsvc, "serve", "--port", str(port), "--workers", "1"]
    with (
        subprocess.Popen(command, cwd=folder, env=ENVIRONMENT) as server,
        httpx.Client(base_url=f"http://127.0.0.1:{port}", timeout=30, trust_env=False) as client,
    ):
        try:
            wait_until(lambda: server.poll() is not None or bool(client.get("/")), "the server")
            assert server.poll() is None, "the server ended at once"
            yield client
        finally:
            server.terminate()


def check_pages(client: httpx.Client, job_id: int) -> None:
    for path in ("/", "/findings", f"/jobs/{job_id}", "/docs"):
        page = client.get(path).raise_for_status().text
        assets = re.findall(r'(?:src|href)="(/[^"]+\.(?:css|js)\b[^"]*)"', page)
        assert assets, f"{path} links no style sheet or script"
        for asset in assets:
            client.get(asset).raise_for_status()


def check_job(client: httpx.Client) -> int:
    """A finished job has needed the migrations, a shipped target, a worker and the sandbox."""
    request = {"targets": ["embedding"], "max_programs": 10, "duration": 30, "seed": 1}
    job_id = client.post("/api/jobs", json=request).raise_for_status().json()["id"]

    def job() -> dict:
        return client.get(f"/api/jobs/{job_id}").raise_for_status().json()

    wait_until(lambda: job()["state"] not in ("queued", "running"), "the job")
    assert job()["state"] == "done" and job()["report"]["counts"]["checked"] > 0, job()
    return job_id


def check_installed(programs: Path, folder: Path) -> None:
    folder.mkdir()
    listing = "import importlib.metadata as m; print(*{f.parts[0] for f in m.files('fuzzsvc')})"
    names = set(run(programs / "python", "-c", listing, folder=folder).split())
    # ".." leads to the command's script.
    assert {name for name in names if not name.endswith(".dist-info")} == {"fuzzsvc", ".."}, names
    with serving(programs / "fuzzsvc", folder) as client:
        check_pages(client, check_job(client))


def check_wheel_is_complete(wheel: Path) -> None:
    shipped = set(zipfile.ZipFile(wheel).namelist())
    folders = ("fuzzsvc", "programs", "web", "migrations")
    for path in run("git", "ls-files", *folders, folder=CHECKOUT).splitlines():
        assert f"fuzzsvc/{path.removeprefix('fuzzsvc/')}" in shipped, f"the wheel lacks {path}"


def main() -> None:
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        programs = folder / "environment" / "bin"
        run(sys.executable, "-m", "build", "--outdir", folder, CHECKOUT, folder=folder)
        (wheel,) = folder.glob("*.whl")
        check_wheel_is_complete(wheel)
        # One environment serves both sources: Paddle takes a minute to install.
        run(sys.executable, "-m", "venv", programs.parent, folder=folder)
        pins = ("--constraint", CHECKOUT / "constraints.txt")
        for label, source in (("wheel", wheel), ("git-url", f"git+{CHECKOUT.as_uri()}")):
            run(programs / "pip", "install", "--no-compile", *pins, source, folder=folder)
            check_installed(programs, folder / label)
            run(programs / "pip", "uninstall", "--yes", "fuzzsvc", folder=folder)
            print(f"The install from the {label} works.")


if __name__ == "__main__":
    main()
