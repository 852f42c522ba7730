"""Count the PIR pass tests that run, meet their expectations and have near misses. No triage.

python -m tests.benchmarks.pass_tests Paddle/test/ir/pir/fused_pass/onednn
"""

import sys
from collections import Counter
from itertools import islice
from pathlib import Path

from fuzzsvc.autoscan.files import AutoScanError, auto_scan_files
from fuzzsvc.ir.case import Case
from fuzzsvc.ir.pipelines import REFERENCE
from fuzzsvc.runner.sandbox import Sandbox
from fuzzsvc.search.coverage.expectations import Expectations
from fuzzsvc.search.generate.seeds import with_near_misses


def survey(file, sandbox, remarks):
    cases = [each for each in file.cases(0) if isinstance(each, Case)]
    seeds = [case for case in cases if case.is_seed]
    for case in cases:
        Expectations(sandbox, remarks).check_fusions(file.name, case)
        remarks.update(("skipped", file.name, each) for each in case.skipped_configurations)
    return {
        "files that give programs": 1,
        "classes": len({own.expected_by for case in seeds for own in case.own_configurations}),
        "programs": len(seeds),
        "that run": sum(sandbox.run(case.program, REFERENCE).completed for case in seeds),
        "that have near misses": sum(
            len(list(islice(with_near_misses([case], 0, ()), 2))) == 2 for case in seeds
        ),
    }


def main():
    totals, remarks = Counter(), Counter()
    with Sandbox() as sandbox:
        for file in auto_scan_files(Path(sys.argv[1])):
            totals["files"] += 1
            try:
                totals.update(survey(file, sandbox, remarks))
            except AutoScanError as error:
                print(error)
    for remark in remarks:
        print(": ".join(remark))
    print(dict(totals))


if __name__ == "__main__":
    main()
