"""`models`. Workers check them, and get them through the database."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer
from typer import Argument, Option

from fuzzsvc.cli import options

if TYPE_CHECKING:
    from fuzzsvc.store.views import ModelCell

app = typer.Typer(help="The models that the service watches.")


@app.command()
def add(
    model: Annotated[
        Path,
        Argument(
            metavar="MODEL", help="Its folder, its .json or .pdmodel, or a zip of the folder."
        ),
    ],
    name: Annotated[str, Option(help="Also its name as a target.")],
    inputs: options.Inputs = None,
    shapes: options.Shapes = None,
    as_json: options.Json = False,
) -> None:
    """Store a model and watch it: it is checked on every build, and again by each campaign run."""
    from fuzzsvc.jobs import watching
    from fuzzsvc.jobs.service import Service
    from fuzzsvc.settings import Settings
    from fuzzsvc.store.requests import ModelChange
    from fuzzsvc.store.views import json_text

    change = ModelChange(name=name)
    source = watching.Source(model, model.resolve().name, inputs or (), shapes or ())
    added = watching.add(Service(Settings()), source, change.name)
    if as_json:
        print(json_text(added, indent=2))
        return
    state = f"waits: {added.job.waiting}" if added.job.waiting else f"is {added.job.state}"
    print(f"Watching {added.name}. Its check, job {added.job.id}, {state}.")


@app.command("list")
def list_models(as_json: options.Json = False) -> None:
    """List the stored models, with their last check on each build."""
    from fuzzsvc.cli import printing, stored
    from fuzzsvc.store.saved_models import matrix
    from fuzzsvc.store.views import json_text

    with stored.reading() as session:
        listed = matrix.every(session)
    if as_json:
        print(json_text(listed, indent=2))
        return
    printing.table(
        ["Id", "Name", "File", "Ops", "MB", "Checks"],
        [
            (
                *(each.id, each.name or "(not watched)", each.file_name, each.summary.ops),
                *(f"{each.size / 1e6:.1f}", "; ".join(map(_in_words, each.checks))),
            )
            for each in listed
        ],
    )


@app.command()
def remove(model: Annotated[str, Argument(metavar="NAME", help="Its name or id.")]) -> None:
    """Delete a model and its data. Its findings stay."""
    from fuzzsvc.settings import Settings
    from fuzzsvc.store.database import open_database
    from fuzzsvc.store.saved_models import deletion

    deletion.remove(open_database(Settings().database_url), model)


def _in_words(cell: "ModelCell") -> str:
    findings = "".join(f" #{each}" for each in cell.findings)
    return f"{cell.build}: {cell.result or 'not checked yet'}{findings}"
