"""A report as JUnit XML, for CI: one test case for each target or file."""

import re
from pathlib import Path
from xml.etree import ElementTree

from fuzzsvc.cli.printing import standing
from fuzzsvc.store.views import JobVerdict, Report, ReportedFinding

# XML cannot hold these even escaped, and Paddle's errors and users' tensor names may.
_NOT_XML = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\ud800-\udfff\ufffe\uffff]")


def write_junit(report: Report, path: Path) -> None:
    """It holds a failure if the verdict is `failed`, and an error if the verdict has doubts."""
    verdict = report.verdict
    assert verdict
    names = {*report.targets, *(notice.target for notice in report.notices)}
    names.update(name for finding in report.findings for name in _targets(finding))
    names.update([""] if verdict.doubts else [])
    cases = [_test_case(report, verdict, name) for name in sorted(names)]
    totals = {
        total: str(sum(case.find(tag) is not None for case in cases))
        for total, tag in (("failures", "failure"), ("errors", "error"), ("skipped", "skipped"))
    }
    totals |= {"name": "fuzzsvc", "tests": str(len(cases)), "time": f"{report.seconds:.3f}"}
    suites = ElementTree.Element("testsuites", totals)
    suite = ElementTree.SubElement(suites, "testsuite", totals)
    properties = ElementTree.SubElement(suite, "properties")
    facts = {"job": report.job_id, "seed": report.seed, "verdict": verdict.result}
    for name, value in facts.items():
        ElementTree.SubElement(properties, "property", name=name, value=str(value))
    suite.extend(cases)
    ElementTree.indent(suites)
    text = ElementTree.tostring(suites, encoding="unicode")
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(
        '<?xml version="1.0" encoding="UTF-8"?>\n' + _NOT_XML.sub("\ufffd", text) + "\n", "utf-8"
    )


def _targets(finding: ReportedFinding) -> list[str]:
    return list(finding.targets) or [""]  # The nameless case is the job as a whole.


def _test_case(report: Report, verdict: JobVerdict, name: str) -> ElementTree.Element:
    case = ElementTree.Element("testcase", classname="fuzzsvc", name=name or "job")
    hit = [finding for finding in report.findings if name in _targets(finding)]
    failing = [finding for finding in hit if finding.id in verdict.findings]
    notices = [notice for notice in report.notices if notice.target == name]
    errors = [notice.text for notice in notices if notice.level == "error"]
    errors += [f"{how}, not yet reduced" for how in report.untriaged.get(name, ())]
    counts, unjudged = report.targets.get(name, {}), list(report.unjudged.get(name, ()))
    if not name:
        errors += [doubt.text for doubt in verdict.doubts if doubt.text not in errors]
    elif any(doubt.kind == "unjudged" for doubt in verdict.doubts):
        errors += unjudged

    # Many readers of this format keep only one element of each kind.
    if failing:
        message = "; ".join(map(_headline, failing))
        ElementTree.SubElement(case, "failure", message=message).text = "\n\n".join(
            map(_details, failing)
        )
    if errors:
        ElementTree.SubElement(case, "error", message=errors[0]).text = "\n".join(errors)
    if name and not (hit or errors or counts.get("checked")):
        reason = [*(each.text for each in notices), *unjudged, "no program was checked"][0]
        ElementTree.SubElement(case, "skipped", message=reason)

    tallies = {
        "no verdict": report.unjudged,
        "ignored mismatch": report.ignored,
        "skipped configuration": report.skipped,
        "missed fusion": report.missed_fusions,
    }
    lines = [f"{key}: {count}" for key, count in counts.items()]
    lines += [
        f"{standing(finding)} {_headline(finding)}" for finding in hit if finding not in failing
    ]
    lines += [f"warning: {notice.text}" for notice in notices if notice.level == "warning"]
    for label, tally in tallies.items():
        lines += [f"{label} ({count}x): {text}" for text, count in tally.get(name, {}).items()]
    ElementTree.SubElement(case, "system-out").text = "\n".join(lines)
    return case


def _headline(finding: ReportedFinding) -> str:
    return f"finding {finding.id}: {finding.title}"


def _details(finding: ReportedFinding) -> str:
    return "\n".join(
        [
            f"{standing(finding)} {_headline(finding)}",
            f"reach: {finding.reach}",
            f"symptoms: {', '.join(finding.symptoms)}",
            f"pipelines: {', '.join(finding.pipelines)}",
            f"blame: {', '.join(finding.blame.passes or finding.blame.ops)}",
            f"reproduction: /findings/{finding.id} in the dashboard, or `script` with --json",
        ]
    )
