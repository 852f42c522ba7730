"""`tokens`."""

import sys
from typing import Annotated

import typer

from fuzzsvc.cli import options

app = typer.Typer(help="Access tokens. Once one is made, every request to the server needs one.")


@app.command()
def create(
    name: str,
    read_only: Annotated[bool, typer.Option("--read-only", help="It may change nothing.")] = False,
) -> None:
    """Print a new token. Only its hash is stored, so it is shown this once."""
    from fuzzsvc.cli import stored
    from fuzzsvc.store import tokens

    with stored.writing() as session:
        secret = tokens.create(session, name, read_only)
    print(secret)
    print("Keep it now: it cannot be shown again.", file=sys.stderr)


@app.command("list")
def list_tokens(as_json: options.Json = False) -> None:
    """List the tokens by name."""
    from fuzzsvc.cli import printing, stored
    from fuzzsvc.store import tokens
    from fuzzsvc.store.views import json_text

    with stored.reading() as session:
        listed = tokens.listed(session)
    if as_json:
        print(json_text(listed, indent=2))
        return
    rows = [(t.name, "read-only" if t.read_only else "read-write", t.created_at) for t in listed]
    printing.table(["Name", "Access", "Created"], rows)


@app.command()
def revoke(name: str) -> None:
    """Stop a token from working, at once."""
    from fuzzsvc.cli import stored
    from fuzzsvc.store import tokens

    with stored.writing() as session:
        tokens.revoke(session, name)
