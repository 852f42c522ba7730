"""Text for people."""

import re
import sys
from collections.abc import Iterable, Sequence
from datetime import datetime

from fuzzsvc.report.wording import site_name
from fuzzsvc.store.views import FindingSummary, ReportedFinding

CONTROL_CHARACTERS = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]")


def harmless(text: str) -> str:
    """Users' text must not steer the terminal."""
    return CONTROL_CHARACTERS.sub(lambda match: f"\\x{ord(match[0]):02x}", text)


def table(headings: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    from rich.console import Console
    from rich.table import Column, Table
    from rich.text import Text

    columns = [Column(heading, overflow="fold") for heading in headings]
    grid = Table(*columns, box=None, pad_edge=False)
    for row in rows:
        grid.add_row(*(Text(harmless(cell(value))) for value in row))
    # In a pipe, one row is one line.
    console = Console(width=None if sys.stdout.isatty() else 10_000)
    with console.capture() as capture:
        console.print(grid)
    print("\n".join(line.rstrip() for line in capture.get().splitlines()))


def cell(value: object) -> str:
    if isinstance(value, datetime):
        return f"{value:%Y-%m-%d %H:%M %Z}"
    if isinstance(value, list):
        return ", ".join(map(cell, value))
    return "" if value is None else str(value)


def blame(finding: FindingSummary) -> str:
    culprits = ", ".join(finding.blame.passes) or site_name(finding.site)
    return culprits + (" (not oneDNN)" if finding.blame.onednn_innocent else "")


def standing(finding: ReportedFinding) -> str:
    if finding.state == "ignored":
        return "ignored"
    return "new" if finding.new else "regressed" if finding.regressed else "known"


def first_few(names: Sequence[str], most: int = 5) -> str:
    return ", ".join(names[:most]) + (f" and {len(names) - most} more" if names[most:] else "")
