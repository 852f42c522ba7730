"""Shows what batching loses: python -m tests.benchmarks.batching [PROGRAMS]

The same programs are screened alone and in batches. A program that fails both ways goes through
the same triage, so only one that fails alone and not in its batch can lose a cause.
"""

import sys
from collections import Counter
from itertools import cycle, islice

from fuzzsvc.ir.case import Case
from fuzzsvc.ir.pipelines import (
    LEGACY,
    PIR,
)
from fuzzsvc.runner.sandbox import Sandbox
from fuzzsvc.search.coverage.corpus import Corpus
from fuzzsvc.search.screen import batch
from fuzzsvc.search.screen.screening import Member, Screen
from fuzzsvc.search.targets import load_targets
from fuzzsvc.triage.known.matching import KnownCauses
from tests.fixtures.engine import Memory

TURN = 64


def failures(screen, programs):
    members = [Member(program, "", [LEGACY, PIR]) for program in programs]
    found = screen.screen(members)
    screen.discoveries.clear()
    return {
        (each.member.program, each.pipeline)
        for each in found
        if each.program is each.member.program
    }


def main(total):
    sources = [
        (each.program for each in target.cases(0) if isinstance(each, Case))
        for target in load_targets().targets.values()
    ]
    counts, missed, caught = Counter(), [], []
    with Sandbox() as sandbox:
        screen = Screen(sandbox, Corpus(), Counter(), lambda: False)
        screen.corpus.unseen = lambda behaviours: set()  # No member is run alone for its coverage.
        for source in cycle(sources):
            if counts["programs"] >= total:
                break
            programs = list(filter(batch.can_share, islice(source, TURN)))
            alone = set().union(*(failures(screen, [program]) for program in programs))
            together = failures(screen, programs)
            counts.update(programs=len(programs), failures_alone=len(alone))
            missed += alone - together
            caught += alone & together
        print(dict(counts), f"missed in batches: {len(missed)}", flush=True)
        memory = Memory(sandbox)
        for program, pipeline in missed:
            memory.check(program, pipelines=(pipeline,))
        for finding, diagnosis in list(memory.diagnoses.items()):
            known = KnownCauses()
            known.learn(1, finding, diagnosis.cause)
            related = [
                (program, pipeline)
                for program, pipeline in caught
                if pipeline in diagnosis.pipelines and any(known.matches(program))
            ]
            shown = any(
                finding in memory.check(program, pipelines=(pipeline,)).findings
                for program, pipeline in related
            )
            print(
                "shown by another program in a batch:" if shown else "LOST:",
                diagnosis.title,
                flush=True,
            )


if __name__ == "__main__":
    main(int(sys.argv[1]) if len(sys.argv) > 1 else 5_000)
