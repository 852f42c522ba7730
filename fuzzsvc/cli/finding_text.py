"""Findings as text."""

import re
from collections.abc import Sequence

from fuzzsvc.cli import printing
from fuzzsvc.report import wording
from fuzzsvc.store.views import FindingDetail, FindingSummary
from fuzzsvc.triage.records.cause import Site

# An underscore within a word is plain text in Markdown, and every op and pass name has some.
MARKUP = re.compile(r"[\\`*|<>\[\]&]|\b_|_\b")


def print_detail(finding: FindingDetail) -> None:
    diagnosis = finding.diagnosis
    environment = diagnosis.environment
    facts = [
        ("state", [finding.state, finding.severity, *filter(None, [finding.link])]),
        ("duplicate of", finding.duplicate_of),
        ("reach", f"{diagnosis.reach}. {wording.reach(diagnosis)}"),
        ("breaks", finding.models),
        ("trigger", "; ".join(diagnosis.trigger)),
        ("how often", wording.frequency(diagnosis.cause)),
        ("how ordinary", wording.ordinariness(finding.ordinariness)),
        ("blame", printing.blame(finding)),
        *((f"site on {name}", _site(each.site)) for name, each in diagnosis.cause.culprits.items()),
        ("source", finding.site.url),
        ("releases", releases(finding)),
        *((each.pipeline, f"{each.symptom}: {each.summary}") for each in diagnosis.evidence),
        *((f"avoid on {name}", line or "none known") for name, line in finding.workarounds.items()),
        *(("time it with", each.benchdnn) for each in diagnosis.evidence),
        ("passes if", diagnosis.nearest_passing_change),
        ("right under", diagnosis.curing_instruction_set),
        ("reproduced", f"{diagnosis.reproductions} of {diagnosis.attempts} times"),
        ("seen on", f"{environment.cpu}, oneDNN {environment.onednn_version}"),
        ("occurrences", finding.occurrences),
        *((f"variant {each.id}", each.title) for each in finding.variants if finding.variants[1:]),
        *((each.actor, each.text) for each in finding.history if each.kind == "comment"),
    ]
    print(printing.harmless(f"#{finding.id} {diagnosis.title}"))
    printing.table(["", ""], [fact for fact in facts if fact[1]])
    if diagnosis.layer:
        print(f"\n{diagnosis.layer}", end="")
    print()
    print_matrices([finding])


def _site(site: Site) -> str:
    return ", ".join(
        filter(None, (wording.site_name(site), wording.source_name(site), site.function))
    )


def print_matrices(findings: Sequence[FindingDetail]) -> None:
    rows = [(finding, row) for finding in findings for row in finding.matrix]
    pipelines = sorted({pipeline for _, row in rows for pipeline in row.cells})
    printing.table(
        ["Id", "State", "Build", *pipelines],
        [
            (
                *(finding.id, finding.state, row.build),
                *(row.cells[name].result if name in row.cells else "-" for name in pipelines),
            )
            for finding, row in rows
        ],
    )


def releases(finding: FindingSummary) -> str:
    parts = [
        f"fails on {', '.join(finding.builds)}",
        finding.last_good and f"last good {finding.last_good}",
        finding.fixed_in and f"fixed in {finding.fixed_in}",
    ]
    return "; ".join(filter(None, parts))


def markdown_table(findings: Sequence[FindingSummary]) -> str:
    lines = ["| Id | Fault | Reach | Symptoms | Pipelines | Blame | Releases |", "|---" * 7 + "|"]
    for each in findings:
        cells = (
            each.id,
            each.title,
            each.reach,
            each.symptoms,
            each.pipelines,
            printing.blame(each),
        )
        texts = (" ".join(printing.cell(value).split()) for value in (*cells, releases(each)))
        lines.append("| " + " | ".join(MARKUP.sub(r"\\\g<0>", text) for text in texts) + " |")
    return printing.harmless("\n".join(lines))
