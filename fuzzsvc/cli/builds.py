"""`builds`."""

from typing import Annotated

import typer

from fuzzsvc.cli import options

app = typer.Typer(help="The Paddle builds that this machine's workers can run.")


@app.command()
def add(
    source: Annotated[
        str, typer.Argument(help="A version or wheel to install, or an interpreter with Paddle.")
    ],
    name: Annotated[str | None, typer.Option(help="Default: its version.")] = None,
) -> None:
    """Register a build. Running workers offer it within ten seconds."""
    from fuzzsvc.cli import stored
    from fuzzsvc.jobs import installations
    from fuzzsvc.settings import Settings
    from fuzzsvc.store import builds
    from fuzzsvc.store.errors import Conflict

    folder = Settings().builds_folder
    added = installations.add(folder, source, name)
    try:
        with stored.writing() as session:
            for each in (installations.default(), added):
                builds.register(session, each.name, each.version)
    except Conflict:
        installations.remove(folder, added.name)
        raise
    print(f"Added the build {added.name}: Paddle {added.version} in {added.python}")


@app.command("list")
def list_builds(as_json: options.Json = False) -> None:
    """List the builds of this machine and of all others, oldest first."""
    import sys

    from fuzzsvc.cli import printing, stored
    from fuzzsvc.jobs import installations
    from fuzzsvc.settings import Settings
    from fuzzsvc.store import builds
    from fuzzsvc.store.views import json_text

    here = installations.installed(Settings().builds_folder)
    with stored.reading() as session:
        rows = {
            each.name: {"name": each.name, "version": each.version, "workers": each.workers}
            for each in builds.listed(session)
        }
    for each in here.values():
        known = rows.setdefault(
            each.name, {"name": each.name, "version": each.version, "workers": 0}
        )
        known["python"] = each.python or sys.executable
    listed = sorted(rows.values(), key=lambda row: builds.age(str(row["version"])))
    if as_json:
        print(json_text([{"python": None} | row for row in listed], indent=2))
        return
    cells = [[row.get(key) for key in ("name", "version", "workers", "python")] for row in listed]
    printing.table(["Name", "Paddle", "Workers", "On this machine"], cells)


@app.command()
def remove(name: str) -> None:
    """Take a build off this machine. What was seen on it stays in the database."""
    from fuzzsvc.jobs import installations
    from fuzzsvc.settings import Settings

    installations.remove(Settings().builds_folder, name)
