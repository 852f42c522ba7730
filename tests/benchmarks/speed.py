"""Measures the engine against Paddle's harness: python -m tests.benchmarks.speed [--help]

Times are the CPU seconds of the whole process tree, and figures are ratios from one run.
"""

import argparse
import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections import Counter
from contextlib import closing, suppress
from itertools import islice
from pathlib import Path

from fuzzsvc.ir.case import Case
from fuzzsvc.ir.pipelines import LEGACY
from fuzzsvc.runner.encoding import encode
from fuzzsvc.runner.processes import ChildDied, SandboxError, Template
from fuzzsvc.runner.sandbox import Sandbox
from fuzzsvc.search.coverage.corpus import Corpus
from fuzzsvc.search.plan import Plan
from fuzzsvc.search.screen.screening import Member, Screen
from fuzzsvc.search.targets import load_targets
from fuzzsvc.store.database import open_database
from fuzzsvc.store.findings.knowledge import Causes, StoredKnowledge
from tests.benchmarks import causes
from tests.fixtures.engine import CASES, Memory, chain

TARGETS = ("conv_activation", "matmul", "embedding", "scatter", "elementwise", "softmax")
BASELINE_PROGRAMS = 200


def tree_seconds(pid=None):
    """Of a process, its living descendants, and the dead ones that it has waited for."""
    process = Path(f"/proc/{pid or os.getpid()}")
    ticks = sum(map(int, (process / "stat").read_text().rpartition(")")[2].split()[11:15]))
    children = [
        each for task in process.glob("task/*/children") for each in task.read_text().split()
    ]
    return ticks / os.sysconf("SC_CLK_TCK") + sum(map(tree_seconds, children))


def baseline_rate(template, name, with_generation):
    """Programs per second. One that makes the harness crash or raise is left out, in its favour."""
    (target,) = load_targets().select([name])

    def programs():
        with closing(target.cases(1)) as cases:
            for case in filter(lambda each: isinstance(each, Case), cases):
                # The harness runs a test file's own configuration in place of the default one.
                own = (each for each in case.own_configurations if each.pipeline == "legacy")
                yield next(own, case).program

    with closing(programs()) as drawn:
        next(drawn)
        started = tree_seconds()
        count = sum(1 for _ in islice(drawn, BASELINE_PROGRAMS))
        drawing = (tree_seconds() - started) / count * with_generation
    seconds = []
    with closing(programs()) as drawn:
        requests = (encode(each, "legacy") for each in islice(drawn, BASELINE_PROGRAMS))
        for first in requests:
            with (
                template.fork("tests.benchmarks.baseline:check") as child,
                suppress(ChildDied, SandboxError),
            ):
                child.call(first, 60)  # The first call of a process is slower.
                for request in requests:
                    seconds.append(child.call(request, 60))
    return 1 / (statistics.fmean(seconds) + drawing)


def our_rate(memory, name, pipeline, seconds):
    started = tree_seconds()
    result = memory.fuzz(Plan((name,), duration=seconds, seed=1, pipelines=(pipeline,)))
    spent, tally = tree_seconds() - started, result.tally
    # The figure is for known causes, so the triage of one that is new is no part of it.
    searching = 1 - tally["time", "triage"] / sum(
        tally["time", each] for each in ("search", "known", "triage")
    )
    return tally["counts", "checked"] / (spent * searching), tally


def throughput(memory, names, pipelines, seconds, with_generation=False):
    os.environ["PYTHONPATH"] = str(Path(__file__).parents[2])
    template, ratios = Template(), {pipeline: [] for pipeline in pipelines}
    for name in names:
        baseline = baseline_rate(template, name, with_generation)
        row = f"{Path(name).stem}: baseline {baseline:.0f}/s"
        for pipeline in pipelines:
            rate, tally = our_rate(memory, name, pipeline, seconds)
            ratios[pipeline].append(rate / baseline)
            row += f"; {pipeline} {rate:.0f}/s, {rate / baseline:.1f}x"
            steered = tally["counts", "steered"] / tally["counts", "generated"]
            row += f" (known {tally['time', 'known']:.1f} s, new {tally['time', 'triage']:.1f} s,"
            row += f" {steered:.0%} steered)"
        print(row, flush=True)
    template.close()
    for pipeline, values in ratios.items():
        print(f"geometric mean on {pipeline}: {statistics.geometric_mean(values):.2f}x")


def scaling(sandbox):
    """Our own overhead is this process's time: Paddle's is spent in the children."""

    def overhead(ops, elements):
        program, started = chain([elements], *["tanh"] * ops), time.process_time()
        for _ in range(20):
            Screen(sandbox, Corpus(), Counter(), lambda: False).screen(
                [Member(program, "", [LEGACY])]
            )
        return time.process_time() - started

    print(f"10x the ops: {overhead(300, 8) / overhead(30, 8):.1f}x the overhead")
    print(f"10x the elements: {overhead(3, 1_000_000) / overhead(3, 100_000):.1f}x the overhead")


def commands():
    with tempfile.TemporaryDirectory() as folder:
        environment = os.environ | {"FUZZSVC_DATABASE_URL": f"sqlite:///{folder}/fuzzsvc.db"}
        for words in (["--help"], ["check", CASES / "sound/conv-bias-relu.json"]):
            started = time.monotonic()
            subprocess.run(
                [sys.executable, "-m", "fuzzsvc", *words],
                env=environment,
                capture_output=True,
                check=True,
            )
            print(f"fuzzsvc {words[0]}: {time.monotonic() - started:.2f} s")


def recall(memory, url):
    stored = StoredKnowledge(open_database(url), Causes())
    memory.variants = stored.new_causes()
    assert [each.variant_id for each in memory.variants] == list(range(1, len(memory.variants) + 1))
    memory.diagnoses = dict.fromkeys(each.finding_id for each in memory.variants)
    memory.corpus = {entry.behaviour: entry for entry in stored.new_corpus()}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--targets", nargs="*", default=TARGETS)
    parser.add_argument("--pipelines", nargs="*", default=["legacy", "pir"])
    parser.add_argument("--files", nargs="*", default=[], help="Paddle's own test files")
    parser.add_argument("--database", help="URL, with known causes. Default: make one first")
    parser.add_argument("--seconds", type=float, default=60, help="for each target and pipeline")
    parser.add_argument("--all", action="store_true", help="also the service's rows")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder, Sandbox() as sandbox:
        memory = Memory(sandbox)
        recall(memory, options.database or causes.measure(folder))
        sandbox.inventory  # noqa: B018 - Paddle's import is no part of any rate.
        if options.targets:
            throughput(memory, options.targets, options.pipelines, options.seconds)
        if options.files:
            throughput(memory, options.files, ["legacy"], options.seconds / 4, with_generation=True)
        scaling(sandbox)
    commands()
    for module in ("batching", "service_speed", "scale", "soak") if options.all else ():
        subprocess.run([sys.executable, "-m", f"tests.benchmarks.{module}"], check=True)


if __name__ == "__main__":
    main()
