"""Scores search and triage on fifty planted faults: python -m tests.benchmarks.planted [--help]

They start from nothing, on the default targets and the stand-in for the sandbox.
"""

import argparse
import time

from fuzzsvc.search import events
from fuzzsvc.search.plan import Plan
from tests.fixtures.engine import Memory
from tests.standin.faults import FAULTS
from tests.standin.sandbox import StandIn
from tests.standin.scoring import findings_of, flaws


def describe(finding):
    lines = [f"{finding.fault.name}: states {sorted(finding.stated)}"]
    for variant in finding.variants:
        cause = variant.cause
        ops = " > ".join(op.types[0] + "?" * op.incidental for op in cause.ops)
        conditions = [" ".join(map(str, filter(str, each))) for each in cause.conditions]
        lines.append(
            f"    {ops}; {variant.symptoms[0]} in {cause.site.kind} {cause.site.name}"
            f" on {', '.join(variant.pipelines)}; {conditions}; {cause.failed}/{cause.tried} fail"
        )
    return "\n".join(lines)


def report(memory):
    faults, findings = memory.sandbox.faults, findings_of(memory)
    wrong = flaws(findings, faults)
    for finding in sorted((f for f in findings if f.fault), key=lambda each: each.fault.name):
        if finding.others or any(finding.fault.name in names for names in wrong.values()):
            print(describe(finding))
    for name in wrong["missed"]:
        print(f"{name}: missed, and fired in {memory.sandbox.fired[name]} runs")
    for flaw, names in wrong.items():
        print(f"{flaw}: {', '.join(names) or 'none'}")
    found = len(faults) - len(wrong["missed"])
    print(
        f"{found} of {len(faults)} faults found, as {len(findings) / max(found, 1):.2f} findings"
        f" each ({len(findings)}); {len(wrong['joined'])} joined; {len(wrong['false'])} false;"
        f" {found - len(wrong['wrong site'])} with the right site;"
        f" {found - len(wrong['wrong trigger'])} with the planted trigger"
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--programs", type=int, default=20_000)
    options = parser.parse_args()
    memory = Memory(StandIn(FAULTS.values(), options.seed))
    result = memory.fuzz(Plan(max_programs=options.programs, seed=options.seed))
    for event in result.of(events.Unconfirmed):
        if "Traceback" in event.output:
            print(event.output)
    report(memory)
    print(
        f"{result.tally['counts', 'checked']} programs, {memory.sandbox.runs} runs,"
        f" {len(memory.diagnoses)} variants, {time.process_time():.0f} CPU seconds"
    )


if __name__ == "__main__":
    main()
