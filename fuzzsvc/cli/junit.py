"""A report as JUnit XML, for CI: one test case for each target or file."""

import re
from pathlib import Path
from typing import Literal
from xml.etree import ElementTree

from fuzzsvc.store.views import Report, ReportedFinding

FailOn = Literal["any", "new"]
# XML cannot hold these even escaped, and Paddle's errors and users' tensor names may.
_NOT_XML = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\ud800-\udfff\ufffe\uffff]")


def write_junit(report: Report, path: Path, fail_on: FailOn) -> None:
    """With `new`, only a finding that is new or has come back is a failure."""
    names = {*report.targets, *(notice.target for notice in report.notices)}
    names.update(name for finding in report.findings for name in _targets(finding))
    cases = [_test_case(report, name, fail_on) for name in sorted(names)]
    totals = {
        total: str(sum(case.find(tag) is not None for case in cases))
        for total, tag in (("failures", "failure"), ("errors", "error"), ("skipped", "skipped"))
    }
    totals |= {"name": "fuzzsvc", "tests": str(len(cases)), "time": f"{report.seconds:.3f}"}
    suites = ElementTree.Element("testsuites", totals)
    suite = ElementTree.SubElement(suites, "testsuite", totals)
    properties = ElementTree.SubElement(suite, "properties")
    for name, value in (("job", report.job_id), ("seed", report.seed)):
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


def _test_case(report: Report, name: str, fail_on: FailOn) -> ElementTree.Element:
    case = ElementTree.Element("testcase", classname="fuzzsvc", name=name or "job")
    hit = [finding for finding in report.findings if name in _targets(finding)]
    failing = [finding for finding in hit if fail_on == "any" or finding.new or finding.regressed]
    notices = [notice for notice in report.notices if notice.target == name]
    errors = [notice.text for notice in notices if notice.level == "error"]
    counts = report.targets.get(name, {})

    # Many readers of this format keep only one element of each kind.
    if failing:
        message = "; ".join(map(_headline, failing))
        ElementTree.SubElement(case, "failure", message=message).text = "\n\n".join(
            map(_details, failing)
        )
    if errors:
        ElementTree.SubElement(case, "error", message=errors[0]).text = "\n".join(errors)
    if name and not (hit or errors or counts.get("checked")):
        reason = notices[0].text if notices else "no program was checked"
        ElementTree.SubElement(case, "skipped", message=reason)

    tallies = {
        "ignored mismatch": report.ignored,
        "skipped configuration": report.skipped,
        "missed fusion": report.missed_fusions,
    }
    lines = [f"{key}: {count}" for key, count in counts.items()]
    lines += [f"known {_headline(finding)}" for finding in hit if finding not in failing]
    lines += [f"warning: {notice.text}" for notice in notices if notice.level == "warning"]
    for label, tally in tallies.items():
        lines += [f"{label} ({count}x): {text}" for text, count in tally.get(name, {}).items()]
    ElementTree.SubElement(case, "system-out").text = "\n".join(lines)
    return case


def _headline(finding: ReportedFinding) -> str:
    return f"finding {finding.id}: {finding.title}"


def _details(finding: ReportedFinding) -> str:
    age = "new" if finding.new else "regressed" if finding.regressed else "known"
    return "\n".join(
        [
            f"{age} {_headline(finding)}",
            f"symptoms: {', '.join(finding.symptoms)}",
            f"pipelines: {', '.join(finding.pipelines)}",
            f"blame: {', '.join(finding.blame.passes or finding.blame.ops)}",
            f"reproduction: /findings/{finding.id} in the dashboard, or `script` with --json",
        ]
    )
