"""The share of a search's time that goes to default settings and native models on `pir`.

python -m tests.benchmarks.time_by_reach PROGRAMS [SEED]

It starts with no known cause, and triages every failure. Time in the reference and in drawing
belongs to neither side.
"""

import sys
import time
from collections import Counter
from unittest.mock import patch

from fuzzsvc.runner.sandbox import Sandbox
from fuzzsvc.search.plan import Plan
from fuzzsvc.search.screen.reach import is_default
from fuzzsvc.search.screen.screening import Screen
from fuzzsvc.triage.investigation import Investigator
from tests.fixtures.engine import Memory


def main(programs, seed=0):
    seconds, run, investigate = Counter(), Screen._run, Investigator.investigate

    def timed_run(screen, program, pipeline, members):
        started = time.monotonic()
        result = run(screen, program, pipeline, members)
        seconds["screening", is_default(program, pipeline)] += time.monotonic() - started
        return result

    def timed_triage(investigator, program, pipeline, *more):
        for conclusion in investigate(investigator, program, pipeline, *more):
            seconds["triage", is_default(program, pipeline)] += conclusion.seconds
            yield conclusion

    with (
        Sandbox() as sandbox,
        patch.object(Screen, "_run", timed_run),
        patch.object(Investigator, "investigate", timed_triage),
    ):
        memory = Memory(sandbox)
        result = memory.fuzz(Plan(max_programs=programs, seed=seed))
    for steps in (["screening"], ["triage"], ["screening", "triage"]):
        default, other = (sum(seconds[step, side] for step in steps) for side in (True, False))
        share = default / max(default + other, 1e-9)
        print(f"{' and '.join(steps)}: {share:.0%} of {default + other:.0f} s is default")
    print({key[1]: count for key, count in result.tally.items() if key[0] == "counts"})
    for diagnosis in memory.diagnoses.values():
        print(*diagnosis.pipelines, diagnosis.title)


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
