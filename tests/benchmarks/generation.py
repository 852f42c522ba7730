"""What each target's programs cost to draw, and how many of them plain Paddle accepts.

python -m tests.benchmarks.generation [--count N] [--seed N] [TARGET ...]
"""

import argparse
import time
from itertools import islice

import numpy as np

from fuzzsvc.ir.case import Case
from fuzzsvc.ir.pipelines import REFERENCE
from fuzzsvc.runner.sandbox import Sandbox
from fuzzsvc.search.targets import load_targets


def is_weak(outputs):
    return all(
        len(np.unique(output)) < min(output.size, 2)
        or not output.size
        or np.isfinite(output).mean() < 0.5
        for output in outputs
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("targets", nargs="*")
    parser.add_argument("--count", type=int, default=2000)
    parser.add_argument("--seed", type=int, default=0)
    arguments = parser.parse_args()
    print(f"{'target':32} mean ops  pruned  rejected    weak  draw / reference run")
    with Sandbox() as sandbox:
        sandbox.inventory  # noqa: B018
        for target in load_targets().select(arguments.targets):
            started = time.perf_counter()
            cases = list(islice(target.cases(arguments.seed), arguments.count))
            drawing = time.perf_counter() - started
            programs = [case.program for case in cases if isinstance(case, Case)]
            outcomes = [sandbox.run(program, REFERENCE) for program in programs]
            completed = [outcome for outcome in outcomes if outcome.completed]
            print(
                f"{target.name:32} {np.mean([len(program.ops) for program in programs]):8.1f}"
                f" {1 - len(programs) / len(cases):7.1%}"
                f" {(len(programs) - len(completed)) / len(cases):9.1%}"
                f" {np.mean([is_weak(outcome.calls[0]) for outcome in completed]):7.1%}"
                f" {drawing / sum(outcome.seconds for outcome in outcomes):21.2f}"
            )


if __name__ == "__main__":
    main()
