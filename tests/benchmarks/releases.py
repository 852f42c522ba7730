"""Hold the service to what is known of real Paddle releases.

python -m tests.benchmarks.releases 2.6.2 3.0.0 3.2.2

Each argument goes to `fuzzsvc builds add`, so an interpreter will do in place of its version.
It needs a CPU with AVX-512. Exits with 1 if a finding's matrix is not as expected.
"""

import json
import sys
import tempfile
from contextlib import closing
from pathlib import Path

from tests.fixtures.processes import Deployment, wait_for

CASES = Path(__file__).parents[1] / "cases/faulty"
# By case: last good and first bad, among 2.6.2, 3.0.0, 3.2.2 and 3.3.1.
EXPECTED = {
    "matvec-then-add": (None, "2.6.2"),
    "add-axis-then-leaky-relu": ("2.6.2", "3.0.0"),
    "depthwise-one-group-then-leaky-relu": ("3.2.2", "3.3.1"),
    "matmul-inner-one-trans-y": ("2.6.2", "3.0.0"),
    "nearest-interp-double-size": ("3.2.2", "3.3.1"),
    "fetched-product-then-div": ("3.2.2", "3.3.1"),
    "div-broadcast-numerator": (None, "2.6.2"),
}
HALF_FIX = "div-broadcast-numerator"


def judge(service, case, build=None):
    program = json.loads((CASES / f"{case}.json").read_text())
    job = service.job(service.submit(programs=[program], build=build), seconds=300)
    [finding] = job["report"]["findings"]
    return finding["id"]


def problems_of(case, finding):
    results = {
        row["build"]: {pipeline: cell["result"] for pipeline, cell in row["cells"].items()}
        for row in finding["matrix"]
    }
    print(
        case, finding["state"], *(f"  {build}: {row}" for build, row in results.items()), sep="\n"
    )
    if (found := (finding["last_good"], finding["first_bad"])) != EXPECTED[case]:
        yield f"{case}: last good and first bad are {found}"
    if finding["state"] != "new":
        yield f"{case}: it is {finding['state']}"
    if case == HALF_FIX and [results[b]["pir"] for b in ("3.2.2", "3.3.1")] != ["fails", "passes"]:
        yield f"{case}: its fix on pir does not show"


def main():
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        url = f"sqlite:///{folder}/releases.db"
        with closing(Deployment(url, folder, builds_folder=folder / "builds")) as service:
            for source in sys.argv[1:]:
                adding = service.start("builds", "add", source)
                assert adding.wait() == 0, adding.log.read_text()
            service.serve(workers=1)
            # The half-fix is met on the older build, where it still fails on both pipelines.
            ids = {
                case: judge(service, case, "3.2.2" if case == HALF_FIX else None)
                for case in EXPECTED
            }

            def replayed_everywhere():
                findings = [service.get(f"/findings/{each}") for each in ids.values()]
                is_full = all(row["cells"] for finding in findings for row in finding["matrix"])
                return is_full and findings

            findings = wait_for(replayed_everywhere, seconds=900)
    problems = [
        p for case, each in zip(ids, findings, strict=True) for p in problems_of(case, each)
    ]
    print(f"{len(problems)} problems", *problems, sep="\n")
    return bool(problems)


if __name__ == "__main__":
    sys.exit(main())
