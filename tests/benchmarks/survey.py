"""Sum up which test files ran, and why the others did not.

fuzzsvc run FOLDER --duration 300 --json | python -m tests.benchmarks.survey
"""

import json
import re
import sys
from collections import defaultdict


def main():
    report = json.load(sys.stdin)
    reasons = {notice["target"]: notice["text"] for notice in report["notices"]}
    groups = defaultdict(list)
    for name in sorted({*report["targets"], *reasons}):
        counts = report["targets"].get(name, {})
        if counts.get("checked"):
            outcome = "ran" if counts.get("onednn") else "ran, but no oneDNN kernel did"
        else:
            reason = reasons.get(name, "no program was checked within the budget")
            outcome = re.sub(r"^\S+\.py: | at line \d+", "", reason)
        groups[outcome].append(name)
    for outcome, names in sorted(groups.items(), key=lambda group: -len(group[1])):
        print(f"{len(names):4} {outcome}\n     {' '.join(names)}")
    print(f"\n{report['counts']}")
    for name, missed in report["missed_fusions"].items():
        print(f"missed fusions in {name}: {missed}")
    for finding in report["findings"]:
        print(f"finding {finding['id']}: {finding['title']} ({' '.join(finding['targets'])})")


if __name__ == "__main__":
    main()
