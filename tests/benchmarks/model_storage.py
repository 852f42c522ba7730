"""Upload, fetch and delete a large model: python -m tests.benchmarks.model_storage"""

import os
import re
import subprocess
import sys
import tempfile
import threading
import time
from contextlib import ExitStack, closing
from pathlib import Path

import psutil

from tests.fixtures.databases import PostgreSQL
from tests.fixtures.processes import Deployment

# 500 MB of weights.
EXPORT = """
import sys, paddle
net = paddle.nn.Sequential(*(paddle.nn.Linear(2500, 2500) for _ in range(20)))
paddle.jit.save(net, sys.argv[1], [paddle.static.InputSpec([None, 2500], "float32", "x")])
"""
# What a worker does before it checks the model. It prints seconds, and the MB that it has added.
FETCH = """
import sys, time
from fuzzsvc.models.model import Model
from fuzzsvc.store.database import Database
from fuzzsvc.store.saved_models import files
from tests.benchmarks.model_storage import peak

with Database(sys.argv[1]).read() as session:
    before, began = peak("self"), time.monotonic()
    Model(files.read(session, 1))
print(f"{time.monotonic() - began:.1f} s, +{peak('self') - before:.0f} MB")
"""


def peak(pid):
    return (
        int(re.search(r"VmHWM:\s*(\d+)", Path(f"/proc/{pid}/status").read_text())[1]) * 1024 / 1e6
    )


def timed(service, title, call):
    """Another client writes meanwhile, to show how long it is held up."""
    server, waits, ended = psutil.Process(service.server.pid), [], threading.Event()

    def write():
        while not ended.wait(0.1):
            asked = time.monotonic()
            service.api.post("/jobs/1/cancel").raise_for_status()
            waits.append(time.monotonic() - asked)

    (writer := threading.Thread(target=write, daemon=True)).start()
    began, spent = time.monotonic(), sum(server.cpu_times()[:2])
    answer = call()
    seconds, spent = time.monotonic() - began, sum(server.cpu_times()[:2]) - spent
    ended.set()
    writer.join()
    wait = max(waits, default=0)
    print(f"  {title}: {answer}, {seconds:.1f} s, {spent:.1f} CPU s; others wait {wait:.2f} s")


def measure(url, folder, model):
    with closing(Deployment(url, folder)) as service:
        service.serve()
        service.submit()
        address = str(service.api.base_url.join("/api/models"))

        def curl(*options):
            command = ["curl", "--silent", "--output", os.devnull, "--write-out", "%{http_code}"]
            return subprocess.check_output([*command, *options], text=True)

        upload = [address, *(f"-Fmodel=@{file}" for file in model.iterdir())]
        before = peak(service.server.pid)
        timed(service, "upload", lambda: curl(*upload))
        timed(service, "the same with other inputs", lambda: curl(*upload, "-Fshapes=x=2x2500"))
        print(f"  the server's peak: +{peak(service.server.pid) - before:.0f} MB")
        print(
            "  fetch:",
            subprocess.check_output([sys.executable, "-c", FETCH, url], text=True),
            end="",
        )
        timed(service, "over the limit", lambda: curl(address, f"-Fmodel=@{folder}/huge.zip"))
        curl("-XDELETE", f"{address}/2")
        timed(service, "delete", lambda: curl("-XDELETE", f"{address}/1"))


def main():
    with ExitStack() as stack:
        root = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        model = root / "model"
        subprocess.run([sys.executable, "-c", EXPORT, model / "net"], check=True)
        postgresql = stack.enter_context(closing(PostgreSQL()))
        urls = {"SQLite": f"sqlite:///{root}/db", "PostgreSQL": postgresql.new_database()}
        for kind, url in urls.items():
            (folder := root / kind).mkdir()
            with (folder / "huge.zip").open("wb") as huge:
                huge.truncate(2**31)
            print(kind)
            measure(url, folder, model)


if __name__ == "__main__":
    main()
