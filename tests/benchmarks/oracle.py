"""Measures the oracle both ways: python -m tests.benchmarks.oracle [PROGRAMS]"""

import sys
from collections import Counter
from itertools import islice

import numpy as np

from fuzzsvc.ir.case import Case
from fuzzsvc.runner.outcome import Outcome
from fuzzsvc.runner.sandbox import Sandbox
from fuzzsvc.search import batch
from fuzzsvc.search.corpus import Corpus
from fuzzsvc.search.screening import Member, Screen
from fuzzsvc.search.targets import load_targets
from fuzzsvc.triage.examiner import Truth
from fuzzsvc.triage.oracle import distance, largest

TARGETS = ("matmul", "conv2d_transpose", "embedding", "embedding_bag", "scatter")
# NumPy settles it: an outcome this close to the float64 values is right, so a finding is false.
CLOSE = 1e-4


def programs_of(name, seed=0):
    cases = load_targets().targets[name].cases(seed)
    return (
        each.program for each in cases if isinstance(each, Case) and batch.can_share(each.program)
    )


def count_false_findings(sandbox, wanted):
    """Judges legacy against the plain run and that against NumPy, which settles each alarm."""
    counts, sources = Counter(), [programs_of(name) for name in TARGETS]
    screen = Screen(sandbox, Corpus(), Counter(), lambda: False)
    screen.corpus.unseen = lambda behaviours: set()  # Coverage is not the question here.
    while counts["programs"] < wanted:
        for source in sources:
            members = [Member(program, "", ["legacy"]) for program in islice(source, 20)]
            screen.screen(members)
            screen.discoveries.clear()
            for member in (each for each in members if each.verdicts):
                truth = member.truth
                counts["programs"] += 1
                for verdict in (member.verdicts["legacy"], truth.judge(truth.plain, "reference")):
                    counts["inconclusive"] += verdict.status == "inconclusive"
                    if verdict.wrong:
                        counts["false" if is_close(verdict.outcome, truth) else "true"] += 1
    return counts


def is_close(outcome, truth):
    return outcome.completed and all(
        (actual.shape, actual.dtype) == (right.shape, right.dtype)
        and distance(actual, right).max(initial=0) <= CLOSE * largest(right)
        for actual, right in zip(outcome.calls[0], truth.by_numpy[0], strict=True)
    )


def count_planted_errors(sandbox, wanted):
    """Spoils a right output by 0.1%: all of it, and one element picked among those not zero."""
    counts, random = Counter(), np.random.default_rng(0)
    sources = [programs_of(name, seed=1) for name in TARGETS]
    while counts["programs"] < wanted:
        for source in sources:
            truth = Truth(next(source), sandbox)
            if not truth.plain.completed:
                continue
            first, *others = truth.plain.calls[0]
            if first.dtype != np.float32 or not largest(first) or not is_well_conditioned(truth):
                continue
            one = first.copy()
            one.flat[random.choice(np.flatnonzero(first))] *= np.float32(1.001)
            counts["programs"] += 1
            for name, spoilt in (("whole output", first * np.float32(1.001)), ("one element", one)):
                counts[f"{name} caught"] += truth.judge(
                    Outcome([[np.asarray(spoilt), *others]])
                ).wrong
    return counts


def is_well_conditioned(truth):
    """By NumPy, not by the oracle: float32 comes within 1e-5 of float64."""
    plain, right = truth.plain.calls[0][0], truth.by_numpy[0][0]
    return plain.shape == right.shape and distance(plain, right).max() <= 1e-5 * largest(right)


if __name__ == "__main__":
    total = int(sys.argv[1]) if len(sys.argv) > 1 else 100_000
    with Sandbox() as running:
        print("planted errors:", dict(count_planted_errors(running, total // 50)), flush=True)
        print("alarms:", dict(count_false_findings(running, total)))
