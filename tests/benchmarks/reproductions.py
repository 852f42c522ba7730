"""What scripts and tests add to a diagnosis: python -m tests.benchmarks.reproductions"""

import time
from statistics import median

from fuzzsvc.report import writeup
from fuzzsvc.runner.sandbox import Sandbox
from tests.fixtures.engine import CASES, Memory, case


def main():
    reproduce, spent, whole = writeup.reproduce, [], []

    def timed(*arguments):
        started = time.monotonic()
        made = reproduce(*arguments)
        spent.append(time.monotonic() - started)
        return made

    writeup.reproduce = timed
    with Sandbox() as sandbox:
        sandbox.inventory  # noqa: B018
        for path in sorted(CASES.glob("layers/*.json")):
            memory, started = Memory(sandbox), time.monotonic()
            memory.check(case(path.stem), pipelines=("pir",))
            whole.append(time.monotonic() - started)
            for each in memory.diagnoses.values():
                print(f"{path.stem}: {each.reach}, {len(each.script.splitlines())} lines")
    print(f"Medians: {median(spent):.2f} s for its code, of {median(whole):.2f} s for a check")


if __name__ == "__main__":
    main()
