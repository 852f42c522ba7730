"""Slowdowns and memory growth on real Paddle: python -m tests.benchmarks.costs COMMAND

search SECONDS [SEED]   gives them all the time, and lists what is found, when and at what cost
control SECONDS [SEED]  the same with oneDNN off on both sides, where any hit is a false one
verify DATABASE [TIMES] runs the script of each such variant in a SQLite file, outside the sandbox
"""

import json
import re
import sqlite3
import subprocess
import sys
import tempfile
import time
from contextlib import closing
from itertools import cycle, islice
from pathlib import Path
from random import Random

from fuzzsvc.ir.case import Case
from fuzzsvc.ir.pipelines import PIR
from fuzzsvc.oracles.costs import COST_SYMPTOMS, SLOW, Oracle
from fuzzsvc.oracles.values import Verdict
from fuzzsvc.runner.sandbox import Sandbox
from fuzzsvc.search import events
from fuzzsvc.search.costs import CostScreen
from fuzzsvc.search.screen.screening import Member
from fuzzsvc.search.tally import Tally
from fuzzsvc.search.targets import load_targets
from fuzzsvc.triage import group
from fuzzsvc.triage.known.matching import KnownCauses
from fuzzsvc.triage.records.diagnosis import Diagnosis


class Counting(Sandbox):
    measurements = long = 0

    def measure(self, program, pipeline, *how):
        self.measurements += 1
        self.long += how[0] in [Oracle(each, True).measuring(program) for each in COST_SYMPTOMS]
        return super().measure(program, pipeline, *how)


class PlainOnBothSides(Counting):
    def measure(self, program, pipeline, *how):
        return super().measure(program, pipeline.without_onednn(), *how)


def search(seconds, seed="0", kind=Counting):
    known, tally, trials = KnownCauses(), Tally(), 0
    targets = load_targets((), ()).select((), (), ())
    shuffled = Random(seed).sample(targets, len(targets))
    turns = cycle([(each.name, each.cases(int(seed))) for each in shuffled])
    with kind() as sandbox:
        screen = CostScreen(sandbox, lambda: known, tally, int(seed), lambda: False)
        while tally["time", "costs"] < float(seconds):
            for name, cases in islice(turns, 3):
                drawn = (each.program for each in islice(cases, 8) if isinstance(each, Case))
                right = {PIR: Verdict("right")}
                screen.offer([Member(each, name, [PIR], verdicts=right) for each in drawn])
            if not screen.is_due(float("inf"), float("inf")):
                continue
            started, trials = time.monotonic(), trials + 1
            for event in screen.measure_next():
                took = f"{tally['time', 'costs']:5.1f} s, in {time.monotonic() - started:3.1f} s:"
                if isinstance(event, events.Diagnosed):
                    known.learn(len(known.causes) + 1, event.diagnosis.cause)
                    evidence = event.diagnosis.evidence[0]
                    print(took, len(known.causes), event.diagnosis.title, flush=True)
                    for line in (evidence.summary, evidence.workaround, evidence.benchdnn):
                        print("   ", line)
                else:
                    print(took, "again", event.variant_id, *event.occurrence.op_types, flush=True)
    print(f"{trials} trials, {sandbox.measurements} measurements, {sandbox.long} of them long")
    print("variants by cause:", group.groups(known.profiles))


def control(seconds, seed="0"):
    """A long measurement would mean that the screen took noise for a fault."""
    search(seconds, seed, PlainOnBothSides)


def verify(database, times="3"):
    with closing(sqlite3.connect(f"file:{database}?mode=ro", uri=True)) as connection:
        rows = connection.execute("select finding_id, diagnosis from variants").fetchall()
    doubtful = 0
    for finding_id, text in rows:
        if (diagnosis := Diagnosis(**json.loads(text))).cause.cost:
            runs = [run_alone(diagnosis.script) for _ in range(int(times))]
            factors = [
                float(each)
                for _, said in runs
                for each in re.findall(r"(\S+) times", said.replace("(", ""))
            ]
            holds = all(status == 1 for status, _ in runs) and min(factors, default=SLOW) >= SLOW
            doubtful += not holds
            print("holds   " if holds else "DOUBTFUL", f"#{finding_id}", diagnosis.title, *factors)
    return doubtful > 0


def run_alone(script):
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "reproduce.py").write_text(script, encoding="utf-8")
        command = [sys.executable, "reproduce.py"]
        finished = subprocess.run(command, cwd=folder, capture_output=True, text=True)
    return finished.returncode, finished.stdout


if __name__ == "__main__":
    sys.exit({"search": search, "control": control, "verify": verify}[sys.argv[1]](*sys.argv[2:]))
