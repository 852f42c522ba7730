"""`sample`, `targets` and `coverage`: what the search draws, and what it has reached."""

import json
import sys
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

from fuzzsvc.cli import options

if TYPE_CHECKING:
    from fuzzsvc.search.targets import Catalog


def sample(
    target: Annotated[str, Argument(metavar="TARGET", help="A name, or a test file.")],
    count: Annotated[int, Option(min=0, metavar="N")] = 1,
    seed: Annotated[int, Option(min=0, metavar="N")] = 0,
    signed_data: Annotated[
        bool, Option("--signed-data", help="Give a test file signed data in place of its own.")
    ] = False,
) -> None:
    """Print valid programs, one JSON object a line. The same seed gives the same programs."""
    import signal
    from contextlib import closing
    from itertools import islice

    from fuzzsvc.cli.errors import BadInput
    from fuzzsvc.ir.case import Case
    from fuzzsvc.ir.writing import to_json

    catalog = _catalog()
    if target not in catalog.targets:  # The database is slow to import.
        from fuzzsvc.cli import stored

        catalog = stored.catalog([target])
    chosen = catalog.select([target])
    if len(chosen) != 1:
        raise BadInput(f"{target} holds {len(chosen)} targets; name one")
    printed = 0
    with closing(chosen[0].cases(seed, signed_data)) as draws:
        for case in islice((draw for draw in draws if isinstance(draw, Case)), count):
            try:
                print(json.dumps(to_json(case.program)), flush=True)
            except BrokenPipeError:  # Such as `| head`: end as other commands do.
                signal.signal(signal.SIGPIPE, signal.SIG_DFL)
                signal.raise_signal(signal.SIGPIPE)
            printed += 1
    if printed < count:
        print(f"warning: {target} has only {printed} programs", file=sys.stderr)


def targets(as_json: options.Json = False) -> None:
    """List the targets."""
    from fuzzsvc.cli import stored

    catalog = stored.catalog()
    listed = [
        {
            "name": name,
            "description": target.description,
            "ops": list(target.ops),
            "passes": list(target.passes),
        }
        for name, target in catalog.targets.items()
    ]
    if as_json:
        print(json.dumps(listed, indent=2))
    else:
        from fuzzsvc.cli.printing import table

        table(["Target", "Description"], [(each["name"], each["description"]) for each in listed])
    for file, reason in catalog.errors.items():
        print(f"error: {file}: {reason}", file=sys.stderr)


def coverage(
    build: options.Build = None,
    everything: Annotated[bool, Option("--all", help="Also list what was reached.")] = False,
    as_json: options.Json = False,
) -> None:
    """Show the passes, kernels and ops that jobs have reached so far, and those they have not."""
    from fuzzsvc.cli import printing
    from fuzzsvc.jobs import installations, listings
    from fuzzsvc.jobs.coverage import coverage_of
    from fuzzsvc.runner.sandbox import Sandbox
    from fuzzsvc.settings import Settings
    from fuzzsvc.store.database import open_database
    from fuzzsvc.store.views import json_text

    settings = Settings()
    database = open_database(settings.database_url)
    build = build or installations.default().name
    installation = installations.installed(settings.builds_folder).get(build)
    if installation and not listings.are_known(database, installation):
        with Sandbox(installation.python) as sandbox:
            listings.learn(database, installation, sandbox)
    report = coverage_of(database, _catalog(), build)
    if as_json:
        print(json_text(report, indent=2))
        return
    sections = {
        f"{pipeline} {part}": section
        for pipeline, parts in report.pipelines.items()
        for part, section in parts
        if section.listed
    } | {"ops": report.ops}
    printing.table(
        ["Of", "Name", "Hits", "Status", "Reason"],
        [
            (name, item.name, item.hits, item.status, item.reason)
            for name, section in sections.items()
            for item in section.items
            if everything or not item.hits
        ],
    )
    print()
    printing.table(
        [f"Paddle {build}", "Listed", "Reachable", "Reached", "%"],
        [(name, s.listed, s.reachable, s.reached, s.percent) for name, s in sections.items()],
    )


def _catalog() -> "Catalog":
    from fuzzsvc.search.targets import load_targets
    from fuzzsvc.settings import Settings

    return load_targets(Settings().target_folders)
