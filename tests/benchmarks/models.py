"""Diagnoses real architectures: python -m tests.benchmarks.models FOLDER [MODEL...] [--help]

It first exports those of scripts/export_architectures.py that FOLDER lacks, for which it needs the
packages that the script names. Each MODEL is surveyed too. No cause is known to any check.
"""

import argparse
import subprocess
import sys
from pathlib import Path

import psutil

from fuzzsvc.models.reading import read_model
from fuzzsvc.runner.sandbox import Sandbox
from fuzzsvc.search import events
from fuzzsvc.search.plan import Plan
from tests.fixtures.engine import Memory

EXPORT = Path(__file__).parents[2] / "scripts" / "export_architectures.py"
HEADINGS = "Model", "Ops", "MB", "Verdict", "Seconds", "Faults", "Workaround", "ms a run", "Without"


def cpu_seconds():
    """Of this process and the sandbox, which take turns on one core."""
    processes = [psutil.Process(), *psutil.Process().children(recursive=True)]
    return sum(sum(each.cpu_times()[:4]) for each in processes)


def survey(sandbox, path, verbose):
    began, memory, verdicts = cpu_seconds(), Memory(sandbox), []

    def watch(event):
        if isinstance(event, events.ModelChecked) and any(
            each.symptom for each in event.report.pipelines
        ):
            verdicts.append(cpu_seconds() - began)
        if isinstance(event, events.ModelProgress) and verbose:
            print(f"{cpu_seconds() - began:6.1f} {event.text}", file=sys.stderr, flush=True)

    name = path.name.removesuffix(".json")
    model = read_model(path, sorted(path.glob("run*.npz")))
    result = memory.fuzz(Plan(models=((name, model),)), watch=watch)
    report, seconds = result.of(events.ModelChecked)[-1].report, cpu_seconds() - began
    for each in report.pipelines:
        cure = each.workaround
        faults = (
            memory.diagnoses[fault.variant_id].title if fault.variant_id else fault.detail
            for fault in each.faults
        )
        yield (
            name + f" on {each.pipeline}" * (len(report.pipelines) > 1),
            f"{report.summary.ops:,}",
            f"{report.summary.weight_bytes / 1e6:.0f}",
            each.symptom or each.result + f": {each.detail}" * bool(each.detail),
            f"{verdicts[0]:.1f}, {seconds:.0f}" if each.faults else f"{seconds:.1f}",
            "; ".join(dict.fromkeys(faults)),
            f"`{cure.statement}`" if cure else "",
            f"{1e3 * cure.seconds_per_run:.0f}" if cure else "",
            f"{1e3 * cure.seconds_per_run_without_onednn:.0f}" if cure else "",
        )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("models", type=Path, nargs="*")
    parser.add_argument("--only", help="a pattern of names in FOLDER; it exports nothing")
    parser.add_argument("--verbose", action="store_true", help="show each step, with its time")
    options = parser.parse_args()
    if not options.only:
        subprocess.run([sys.executable, EXPORT, options.folder], stdout=sys.stderr, check=True)
    paths = [*sorted(options.folder.rglob(f"{options.only or '*'}.json")), *options.models]
    with Sandbox() as sandbox:
        print(sandbox.environment, file=sys.stderr)
        for row in (HEADINGS, ["---"] * len(HEADINGS)):
            print(f"| {' | '.join(row)} |")
        for path in paths:
            for row in survey(sandbox, path, options.verbose):
                print(f"| {' | '.join(row)} |", flush=True)


if __name__ == "__main__":
    main()
