"""Diagnoses real architectures: python -m tests.benchmarks.models FOLDER [MODEL...] [--help]

It first exports those of scripts/export_architectures.py that FOLDER lacks, for which it needs the
packages that the script names. Each MODEL is surveyed too. No cause is known to any check.
"""

import argparse
import subprocess
import sys
import time
from contextlib import suppress
from itertools import zip_longest
from pathlib import Path
from typing import NamedTuple

import psutil

from fuzzsvc.models.reading import read_model
from fuzzsvc.models.report import ModelReport
from fuzzsvc.runner.sandbox import Sandbox
from fuzzsvc.search import events
from fuzzsvc.search.plan import Plan
from fuzzsvc.store.requests import DEFAULT_MODEL_DURATION
from tests.fixtures.engine import Memory

EXPORT = Path(__file__).parents[2] / "scripts" / "export_architectures.py"
FAULTY = "Model|Ops|MB|Symptom|Verdict, s|All, s|Findings|Workaround|ms a run|oneDNN off"
SOUND = "Sound|Ops|MB|Seconds"
# Of the clock. The survey counts CPU seconds, so that it may share the machine.
DURATION = 4 * DEFAULT_MODEL_DURATION


def in_all_processes(measure):
    """This one and the sandbox's, which take turns on one core."""
    total = 0
    for each in (psutil.Process(), *psutil.Process().children(recursive=True)):
        with suppress(psutil.Error):  # It has just ended.
            total += measure(each)
    return total


def cpu_seconds():
    """Without this process's other threads, which only watch."""
    watching = time.process_time() - time.thread_time()
    return in_all_processes(lambda each: sum(each.cpu_times()[:4])) - watching


class Surveyed(NamedTuple):
    report: ModelReport
    titles: dict[int, str]  # By variant.
    to_verdict: float
    seconds: float

    def rows(self):
        """For each pipeline, whether it is sound, and its cells."""
        report = self.report
        size = f"{report.summary.ops:,}", f"{report.summary.weight_bytes / 1e6:.0f}"
        for each in report.pipelines:
            name = report.name + f" on {each.pipeline}" * (len(report.pipelines) > 1)
            if each.result == "sound":
                seconds = f"{self.to_verdict:.1f}"
                yield True, (name + " (in parts)" * bool(each.detail), *size, seconds)
                continue
            titles = (self.titles.get(fault.variant_id, fault.detail) for fault in each.faults)
            cells = name, *size, each.symptom or each.result, f"{self.to_verdict:.1f}"
            cells += f"{self.seconds:.0f}", "; ".join(dict.fromkeys(titles)) or each.detail
            yield False, (*cells, *cure_cells(each.workaround))


def cure_cells(cure):
    if not cure:
        return "", "", ""
    times = cure.seconds_per_run, cure.seconds_per_run_without_onednn
    lines = ", ".join(f"`{line.removeprefix('config.')}`" for line in cure.lines)
    return lines, *(f"{1e3 * each:,.0f}" if each else "" for each in times)


def survey(sandbox, path, verbose):
    began, memory, verdicts = cpu_seconds(), Memory(sandbox), []

    def watch(event):
        if isinstance(event, events.ModelChecked) and any(
            each.symptom for each in event.report.pipelines
        ):
            verdicts.append(cpu_seconds() - began)
        if isinstance(event, events.ModelProgress) and verbose:
            print(f"{cpu_seconds() - began:6.1f} {event.text}", file=sys.stderr, flush=True)

    models = ((path.name.removesuffix(".json"), read_model(path)),)
    result = memory.fuzz(Plan(models=models, duration=DURATION), watch=watch)
    report, seconds = result.of(events.ModelChecked)[-1].report, cpu_seconds() - began
    titles = {key: each.title for key, each in memory.diagnoses.items()}
    to_verdict = verdicts[0] if report.result == "faulty" else seconds
    return Surveyed(report, titles, to_verdict, seconds)


def print_table(headings, rows):
    for row in (headings, ["---"] * len(headings), *rows):
        print(f"| {' | '.join(row)} |")
    print()


def survey_all(paths, verbose):
    """Prints the tables of the docs. Meanwhile each row goes to standard error."""
    rows = {True: [], False: []}
    with Sandbox() as sandbox:
        print(sandbox.environment, file=sys.stderr)
        for path in paths:
            for is_sound, row in survey(sandbox, path, verbose).rows():
                rows[is_sound].append(row)
                print(*row, sep=" | ", file=sys.stderr, flush=True)
    print_table(FAULTY.split("|"), rows[False])
    if sound := rows[True]:
        half = -(-len(sound) // 2)
        pairs = zip_longest(sound[:half], sound[half:], fillvalue=[""] * len(sound[0]))
        print_table(SOUND.split("|") * 2, ((*left, *right) for left, right in pairs))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("models", type=Path, nargs="*")
    parser.add_argument("--only", help="a pattern of names in FOLDER; it exports nothing")
    parser.add_argument("--verbose", action="store_true", help="show each step, with its time")
    options = parser.parse_args()
    if not options.only:
        subprocess.run([sys.executable, EXPORT, options.folder], stdout=sys.stderr, check=True)
    found = options.folder.rglob(f"{options.only or '*'}.json")
    survey_all([*sorted(found, key=lambda each: each.name), *options.models], options.verbose)


if __name__ == "__main__":
    main()
