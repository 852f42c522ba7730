"""Runs every script of a report on its own: python -m tests.benchmarks.scripts REPORT [PYTHON]"""

import json
import os
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path


def shows_its_fault(python, finding):
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "reproduce.py").write_text(finding["script"], encoding="utf-8")
        finished = subprocess.run(
            [python, "reproduce.py"], cwd=folder, capture_output=True, text=True, errors="replace"
        )
    shown = finished.returncode == 1 and "\nFAULT: " in finished.stdout
    if not shown:
        print(f"exit {finished.returncode}: #{finding['id']} {finding['title']}", flush=True)
    return shown


def main(report, python=sys.executable):
    findings = json.loads(Path(report).read_text(encoding="utf-8"))["findings"]
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        shown = sum(pool.map(partial(shows_its_fault, python), findings))
    print(f"{shown} of {len(findings)} scripts show their fault")
    return shown < len(findings)


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
