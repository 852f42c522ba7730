"""Whether blocks split known causes: python -m tests.benchmarks.blocks [WRAPPINGS]

Checks each case that fails as a native model, and then the same ops within drawn blocks. It prints
the findings that only those brought, each of which should be a fault of blocks themselves.
"""

import sys
from collections import Counter
from random import Random

from fuzzsvc.formats.native import has_native_form
from fuzzsvc.ir.reading import decode
from fuzzsvc.ops.validity import admit
from fuzzsvc.runner.sandbox import Sandbox
from fuzzsvc.search.generate.wrapping import wrapped
from tests.fixtures.engine import CASES, Memory


def main(wrappings=3):
    paths = (
        path for each in ("causes", "faulty", "layers") for path in CASES.glob(f"{each}/**/*.json")
    )
    programs = filter(has_native_form, (admit(decode(path.read_bytes())) for path in sorted(paths)))
    random, fates = Random(0), Counter()
    with Sandbox() as sandbox:
        memory = Memory(sandbox)
        failing = [each for each in programs if memory.check(each, pipelines=("pir",)).variants]
        known = set(memory.diagnoses)
        print(f"{len(failing)} programs gave {len(memory.groups())} findings", flush=True)
        for program in filter(None, (wrapped(each, random) for each in failing * wrappings)):
            result = memory.check(program, pipelines=("pir",))
            met = [each for each in memory.groups() if each & result.variants]
            fates[
                "right" if not met else "known" if all(each & known for each in met) else "new"
            ] += 1
    print(f"Within blocks: {dict(fates)}")
    for group in memory.groups():
        for variant in sorted(group - known):
            diagnosis = memory.diagnoses[variant]
            kind = "variant of known" if group & known else "new"
            print(f"{kind} finding {min(group)}, {diagnosis.cause.site.name}: {diagnosis.title}")


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
