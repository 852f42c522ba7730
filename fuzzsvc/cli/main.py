"""The `fuzzsvc` command.

Each command imports what it needs when it runs, so that `--help` is quick.
"""

import os
import sys

import typer

from fuzzsvc.cli import builds, campaigns, findings, fuzzing, inventory, models, service, tokens
from fuzzsvc.cli.errors import FindingsExit, explain

app = typer.Typer(
    help="Find the programs that PaddlePaddle's predictor gets wrong when oneDNN is on.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,  # Rich's help takes longer to import than all the rest.
    context_settings={"help_option_names": ["-h", "--help"]},
)
for command in (
    service.serve,
    service.worker,
    fuzzing.run,
    fuzzing.check,
    inventory.sample,
    inventory.targets,
    inventory.coverage,
):
    app.command()(command)
for group in (findings, models, campaigns, builds, tokens):
    app.add_typer(group.app, name=group.__name__.rpartition(".")[2], no_args_is_help=True)


def _show_version(wanted: bool) -> None:
    if wanted:
        from importlib.metadata import version

        print(f"fuzzsvc {version('fuzzsvc')} with Paddle {version('paddlepaddle')}")
        raise typer.Exit


@app.callback()
def options(
    version: bool = typer.Option(
        False, "--version", callback=_show_version, is_eager=True, help="Show the version."
    ),
) -> None:
    pass


def main() -> None:
    """Status 1 means findings, so no failure may end with it, as Python's own would."""
    # NumPy would start a thread per core in every process, and none of ours has use for them.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    sys.stdout.reconfigure(errors="backslashreplace")  # type: ignore[union-attr]
    try:
        app()
    except SystemExit as ending:
        sys.exit(ending.code if ending.code == 0 or isinstance(ending, FindingsExit) else 2)
    except Exception as error:
        try:
            explain(error)
        finally:
            sys.exit(2)
