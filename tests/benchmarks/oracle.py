"""Measures the oracle both ways: python -m tests.benchmarks.oracle [PROGRAMS]"""

import sys
from collections import Counter

import numpy as np

from fuzzsvc.ir.case import Case
from fuzzsvc.ir.life_cycle import called_runs
from fuzzsvc.ir.pipelines import BY_NAME
from fuzzsvc.ir.reading import from_json
from fuzzsvc.oracles.reference_run import ReferenceRun
from fuzzsvc.oracles.values import distance, largest
from fuzzsvc.runner.outcome import Outcome
from fuzzsvc.runner.sandbox import Sandbox
from fuzzsvc.search import events
from fuzzsvc.search.plan import Plan
from fuzzsvc.search.screen import batch
from fuzzsvc.search.targets import load_targets
from tests.fixtures.engine import Memory

TARGETS = ("matmul", "conv2d_transpose", "embedding", "embedding_bag", "scatter")
# NumPy settles it: an outcome this close to the float64 values is right, so a finding is false.
CLOSE = {"fp32": 1e-4, "bf16": 3e-2}


def programs_of(name, seed=0):
    cases = load_targets().targets[name].cases(seed)
    programs = (each.program for each in cases if isinstance(each, Case))
    return (each for each in programs if each.precision == "fp32" and batch.can_share(each))


def count_false_findings(sandbox, wanted):
    """Searches the five targets on legacy, then asks NumPy about each diagnosis."""
    result = Memory(sandbox).fuzz(Plan(TARGETS, max_programs=wanted, pipelines=("legacy",)))
    counts = Counter({key[1]: count for key, count in result.tally.items() if key[0] == "counts"})
    for event in result.of(events.Diagnosed):
        diagnosis = event.diagnosis
        program = from_json(diagnosis.program)
        reference = ReferenceRun(program, sandbox)
        outcome = sandbox.run(program, BY_NAME[diagnosis.pipelines[0]], fresh=True, poison=True)
        if diagnosis.symptoms != ["wrong-value"]:
            counts["findings that are not about values"] += 1
        elif reference.by_numpy and not is_close(outcome, reference):
            counts["findings that NumPy confirms"] += 1
        else:
            counts["false"] += 1
            print("false, or beyond NumPy:", diagnosis.title)
    return counts


def is_close(outcome, reference):
    runs = [reference.by_numpy[run] for run in called_runs(reference.program)]
    return outcome.completed and all(
        distance(actual, right).max(initial=0)
        <= CLOSE[reference.program.precision] * largest(right)
        for actuals, rights in zip(outcome.calls, runs, strict=True)
        for actual, right in zip(actuals, rights, strict=True)
    )


def count_planted_errors(sandbox, wanted):
    """Spoils a right output by 0.1%: all of it, and one element picked among those not zero."""
    counts, random = Counter(), np.random.default_rng(0)
    sources = [programs_of(name, seed=1) for name in TARGETS]
    while counts["programs"] < wanted:
        for source in sources:
            reference = ReferenceRun(next(source), sandbox)
            if not reference.plain.completed:
                continue
            first, *others = reference.plain.calls[0]
            if (
                first.dtype != np.float32
                or not largest(first)
                or not is_well_conditioned(reference)
            ):
                continue
            one = first.copy()
            one.flat[random.choice(np.flatnonzero(first))] *= np.float32(1.001)
            counts["programs"] += 1
            for name, spoilt in (("whole output", first * np.float32(1.001)), ("one element", one)):
                counts[f"{name} caught"] += reference.judge(
                    Outcome([[np.asarray(spoilt), *others]])
                ).wrong
    return counts


def is_well_conditioned(reference):
    """By NumPy, not by the oracle: float32 comes within 1e-5 of float64."""
    plain, right = reference.plain.calls[0][0], reference.by_numpy[0][0]
    return plain.shape == right.shape and distance(plain, right).max() <= 1e-5 * largest(right)


if __name__ == "__main__":
    total = int(sys.argv[1]) if len(sys.argv) > 1 else 100_000
    with Sandbox() as running:
        print("planted errors:", dict(count_planted_errors(running, total // 50)), flush=True)
        print("alarms:", dict(count_false_findings(running, total)))
