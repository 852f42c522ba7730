"""Checks programs of known causes in shuffled orders: python -m tests.benchmarks.grouping [--help]

Each folder within FOLDER holds programs of one cause.
"""

import argparse
import json
from collections import defaultdict
from pathlib import Path
from random import Random

from fuzzsvc.ir.pipelines import DEFAULT_PIPELINES
from fuzzsvc.ops.validity import admit
from fuzzsvc.runner.sandbox import Sandbox
from tests.fixtures.engine import CASES, Memory


def check_all(sandbox, folder, seed):
    """What an empty database then knows, and the variants that each cause's programs hit."""
    paths = sorted(folder.glob("*/*.json"))
    Random(seed).shuffle(paths)
    memory, variants = Memory(sandbox), defaultdict(set)
    for path in paths:
        result = memory.check(admit(json.loads(path.read_text())), pipelines=DEFAULT_PIPELINES)
        variants[path.parent.name] |= result.variants
    return memory, variants


def score(memory, variants):
    """The number of findings, the causes with none or several, and the causes that share one."""
    groups = memory.groups()
    split = [name for name, own in variants.items() if sum(bool(own & g) for g in groups) != 1]
    hit = ([name for name, own in variants.items() if own & group] for group in groups)
    return len(groups), split, [names for names in hit if len(names) > 1]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", nargs="?", type=Path, default=CASES / "causes")
    parser.add_argument("--orders", type=int, default=5)
    options = parser.parse_args()
    with Sandbox() as sandbox:
        for seed in range(1, options.orders + 1):
            memory, variants = check_all(sandbox, options.folder, seed)
            findings, split, joined = score(memory, variants)
            print(f"order {seed}: {findings} findings for {len(variants)} causes;", end=" ")
            print(f"missed or split: {split}; joined: {joined}", flush=True)


if __name__ == "__main__":
    main()
