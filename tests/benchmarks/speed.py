"""Compares `fuzzsvc run` with Paddle's harness: python -m tests.benchmarks.speed [--help]

Both run on one core, by the wall clock. Our time is that of the whole command, from a copy of a
database that a ten-minute run has filled.
"""

import argparse
import os
import statistics
import tempfile
import time
from contextlib import closing, suppress
from itertools import islice
from pathlib import Path

from fuzzsvc.ir.case import Case
from fuzzsvc.runner.encoding import description
from fuzzsvc.runner.processes import ChildDied, SandboxError, Template
from fuzzsvc.search.targets import load_targets
from tests.benchmarks import causes

TARGETS = ("conv_activation", "matmul", "embedding", "scatter", "elementwise", "softmax")
FILES = (
    "test_*_matmulv2_op.py",
    "test_*_conv_gelu_fuse_pass.py",
    "test_onednn_fc_activation_fuse_pass.py",
    "test_onednn_elementwise_add_activation_fuse_pass.py",  # Its tensors take 4 MB.
)
SAMPLE = 600  # Programs that the harness runs for one row.
FILE_SECONDS = 10


class Harness:
    def __init__(self, checkout):
        os.environ["PYTHONPATH"] = str(Path(__file__).parents[2])
        self.checkout, self.template = str(checkout), Template()

    def rate_on(self, checked):
        """On the same mix of targets as a run of ours, without the time for drawing."""
        total = sum(checked.values())
        seconds = sum(
            count * self._seconds_each(name, min(max(SAMPLE * count // total, 5), 150))
            for name, count in checked.items()
        )
        return total / seconds

    def rate_of_file(self, path):
        request = {"checkout": self.checkout, "path": str(path), "seconds": FILE_SECONDS}
        with self.template.fork("tests.benchmarks.harness:run_file") as child:
            return child.call(request, 300)

    def _seconds_each(self, name, count):
        """A program that makes it crash or raise is left out."""
        seconds = []
        with closing(load_targets().targets[name].cases(1)) as cases:
            requests = (self._request(each.program) for each in cases if isinstance(each, Case))
            while len(seconds) < count:
                child = self.template.fork("tests.benchmarks.harness:check")
                with child, suppress(ChildDied, SandboxError):
                    child.call(next(requests), 60)  # The first call of a process is slower.
                    for request in islice(requests, count - len(seconds)):
                        seconds.append(child.call(request, 60))
        return statistics.fmean(seconds)

    def _request(self, program):
        inputs = program.run_inputs(program.runs[0])
        feeds = {name: (each.values(name), each.lod or None) for name, each in inputs.items()}
        return description(program, onednn=True) | {"feeds": feeds, "checkout": self.checkout}


def compare(label, database, seconds, harness_rate, *arguments):
    with tempfile.TemporaryDirectory() as folder:
        causes.copy_database(database, Path(folder, causes.DATABASE))
        started = time.monotonic()
        report = causes.run(folder, "--duration", seconds, "--workers", 1, "--seed", 1, *arguments)
        rate = report["counts"]["checked"] / (time.monotonic() - started)
    checked = {name: each["checked"] for name, each in report["targets"].items() if each["checked"]}
    theirs = harness_rate(checked)
    print(f"{label}: {rate:.0f}/s against {theirs:.0f}/s, {rate / theirs:.1f}x;", end=" ")
    print(causes.shares(report), flush=True)
    return rate / theirs


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("checkout", type=Path, help="of Paddle's repository")
    parser.add_argument("--database", type=Path, help="an SQLite file. Default: make one first")
    parser.add_argument("--seconds", type=float, default=60, help="for each target and file")
    parser.add_argument("--rows", nargs="+", default=["default", "targets", "files"])
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        if not options.database:
            causes.run(folder, "--duration", 600)
        given = options.database or Path(folder, causes.DATABASE), options.seconds
        os.sched_setaffinity(0, {max(os.sched_getaffinity(0))})
        harness = Harness(options.checkout)
        if "default" in options.rows:
            compare("The default job", given[0], 2 * options.seconds, harness.rate_on)
        if "targets" in options.rows:
            ratios = [
                compare(name, *given, harness.rate_on, name, "--pipeline", "pir")
                for name in TARGETS
            ]
            print(f"Targets on pir, geometric mean: {statistics.geometric_mean(ratios):.1f}x")
        if "files" in options.rows:
            ratios = []
            for path in (next(options.checkout.glob(f"test/ir/inference/{n}")) for n in FILES):
                theirs = harness.rate_of_file(path)
                arguments = path, "--pipeline", "legacy"
                ratios.append(compare(path.stem, *given, lambda _, rate=theirs: rate, *arguments))
            print(f"Files on legacy, geometric mean: {statistics.geometric_mean(ratios):.1f}x")
        harness.template.close()


if __name__ == "__main__":
    main()
