"""`findings`."""

import sys
import time
from pathlib import Path
from typing import Annotated, Literal

import typer
from typer import Argument, Option

from fuzzsvc.cli import options

app = typer.Typer(help="Read, export and retest findings.")

Id = Annotated[int, Argument(metavar="ID")]
Variant = Annotated[int | None, Option(metavar="ID", help="Default: the one that it shows.")]
States = Annotated[
    list[str] | None,
    Option("--state", help="Also `open`. May be repeated. Default: no duplicates."),
]


@app.command("list")
def list_findings(
    words: Annotated[list[str] | None, Argument(help="Words that must all occur.")] = None,
    states: States = None,
    reach: Annotated[str | None, Option(help="default, opt-in or legacy-model.")] = None,
    symptom: str | None = None,
    pipeline: str | None = None,
    build: str | None = None,
    pass_name: Annotated[str | None, Option("--pass")] = None,
    op: str | None = None,
    precision: str | None = None,
    job: int | None = None,
    campaign: int | None = None,
    sort: Annotated[
        str, Option(help="rank, newest, oldest, last_seen, occurrences or title.")
    ] = "rank",
    as_json: options.Json = False,
) -> None:
    """List findings, with those that hit most of Paddle 3's users first."""
    given = dict(locals())
    from fuzzsvc.cli import printing, stored
    from fuzzsvc.store.findings import findings
    from fuzzsvc.store.requests import FindingQuery
    from fuzzsvc.store.views import json_text

    filters = {name: given[name] for name in given.keys() & FindingQuery.model_fields.keys()}
    query = FindingQuery.model_validate(
        filters | {"q": " ".join(words or []), "state": states or []}
    )
    with stored.reading() as session:
        listed = list(findings.every(session, query))
    if as_json:
        print(json_text(listed, indent=2))
        return
    rows = [
        (f.id, f.state, f.reach, f.symptoms, f.pipelines, f.occurrences, f.title) for f in listed
    ]
    printing.table(["Id", "State", "Reach", "Symptoms", "Pipelines", "Hits", "Title"], rows)


@app.command()
def show(finding_id: Id, variant: Variant = None, as_json: options.Json = False) -> None:
    """Show what is wrong, when, whose fault it is, since which release, and how to avoid it."""
    from fuzzsvc.cli import finding_text, stored
    from fuzzsvc.store.findings import findings
    from fuzzsvc.store.views import json_text

    with stored.reading() as session:
        finding = findings.detail(session, finding_id, variant)
    if as_json:
        print(json_text(finding, indent=2))
    else:
        finding_text.print_detail(finding)


@app.command()
def export(
    finding_id: Id,
    form: Annotated[
        Literal["script", "program", "test", "passtest", "model", "issue"], Option("--format")
    ] = "script",
    output: Annotated[
        Path | None, Option("--output", "-o", dir_okay=False, help="Default: standard output.")
    ] = None,
    variant: Variant = None,
) -> None:
    """Write a finding's script, program JSON, unittest, PassTest, model (zip) or issue Markdown."""
    from fuzzsvc.cli import stored
    from fuzzsvc.cli.errors import BadInput
    from fuzzsvc.report import exports
    from fuzzsvc.store.findings import findings
    from fuzzsvc.store.views import json_text

    with stored.reading() as session:
        diagnosis = findings.diagnosis(session, finding_id, variant)
    if form == "model":
        if output is None and sys.stdout.isatty():
            raise BadInput("the model is a zip file; give --output")
        content = exports.saved_model(diagnosis)
    else:
        writers = {
            "script": lambda: diagnosis.script,
            "program": lambda: json_text(diagnosis.program, indent=2) + "\n",
            "test": lambda: exports.regression_test(diagnosis),
            "passtest": lambda: exports.pass_test(diagnosis),
            "issue": lambda: exports.issue_markdown(diagnosis),
        }
        try:
            content = writers[form]().encode(errors="backslashreplace")
        except exports.NotOffered as error:
            raise BadInput(str(error)) from None
    if output:
        output.write_bytes(content)
    else:
        sys.stdout.buffer.write(content)


@app.command()
def retest(
    finding_ids: Annotated[
        list[int] | None, Argument(metavar="[ID]...", help="Default: every finding.")
    ] = None,
    builds: Annotated[
        list[str] | None,
        Option("--build", metavar="NAME", help="May be repeated. Default: all on this machine."),
    ] = None,
    as_json: options.Json = False,
) -> None:
    """Replay findings now, without a server. Exits with 1 if one fails on the newest build."""
    from fuzzsvc.cli import finding_text, stored
    from fuzzsvc.cli.errors import BadInput, FindingsExit
    from fuzzsvc.cli.outcome import Command
    from fuzzsvc.jobs import installations
    from fuzzsvc.settings import Settings
    from fuzzsvc.store.builds import age
    from fuzzsvc.store.findings import findings
    from fuzzsvc.store.jobs import retests
    from fuzzsvc.store.requests import FindingQuery, JobTemplate
    from fuzzsvc.store.views import json_text

    folder = Settings().builds_folder
    chosen = [
        installations.find(folder, name) for name in builds or installations.installed(folder)
    ]
    with stored.reading() as session:
        ids = finding_ids or [each.id for each in findings.every(session, FindingQuery())]
        items = [{"variant_id": each} for each in retests.variants_to_replay(session, ids)]
    if not items:
        raise BadInput("there is no finding to retest")
    # Newest first, so that a fault which has come back is never called fixed on the way.
    runs = []
    for installation in sorted(chosen, key=lambda each: age(each.version), reverse=True):
        command = Command(time.monotonic(), installation.name, as_json)
        job = command.new_job()
        job.start(JobTemplate(), "retest", min(options.usable_cores(), len(items)), items=items)
        runs.append(command.follow(job))
        if runs[-1].state != "done":
            raise BadInput(f"{installation.name}: {runs[-1].error or 'interrupted'}")
    with stored.reading() as session:
        details = [findings.detail(session, finding_id) for finding_id in ids]
    if as_json:
        print(json_text(details, indent=2))
    else:
        finding_text.print_matrices(details)
    if runs[0].counts.failed:
        raise FindingsExit


@app.command()
def table(states: States = None) -> None:
    """Print the findings as a Markdown table."""
    from fuzzsvc.cli import finding_text, stored
    from fuzzsvc.store.findings import findings
    from fuzzsvc.store.requests import FindingQuery

    with stored.reading() as session:
        query = FindingQuery.model_validate({"state": states or []})
        listed = list(findings.every(session, query))
    print(finding_text.markdown_table(listed))


@app.command()
def digest(
    limit: Annotated[int, Option(min=1, metavar="N", help="How many to show in full.")] = 20,
) -> None:
    """Print Markdown on the open faults that hit Paddle 3's users, with Layers and workarounds."""
    from fuzzsvc.cli import printing, stored
    from fuzzsvc.report import exports
    from fuzzsvc.store.findings import findings
    from fuzzsvc.store.requests import FindingQuery

    with stored.reading() as session:
        query = FindingQuery.model_validate({"state": ["open"], "reach": "default"})
        listed = list(findings.every(session, query))
        entries = [
            exports.digest_entry(findings.diagnosis(session, each.id), each.workarounds.get("pir"))
            for each in listed[:limit]
        ]
    introduction = (
        f"{len(listed)} open findings show in a model from `paddle.jit.save` with an untouched "
        f"`Config`.\n`fuzzsvc findings digest` wrote this page of the worst {len(entries)}."
    )
    print(printing.harmless("\n\n".join(["# Paddle's faults", introduction, *entries])))
