"""Options that several commands share."""

import os
from pathlib import Path
from typing import Annotated, Literal

from typer import Option

Inputs = Annotated[
    list[Path] | None,
    Option("--inputs", metavar="FILE.npz", help="One run of a model: an array for each input."),
]
Shapes = Annotated[
    list[str] | None,
    Option("--shape", metavar="NAME=1x3x64x64", help="Of a model's input. Repeat for more runs."),
]
Json = Annotated[bool, Option("--json", help="Print JSON, and nothing else.")]
Duration = Annotated[
    float | None,
    Option(metavar="SECONDS", help="For search and triage together. Default: 60, or no limit."),
]
MaxPrograms = Annotated[int | None, Option(metavar="N", help="Stop after checking this many.")]
Seed = Annotated[int | None, Option(metavar="N", help="Default: drawn at random.")]
Pipelines = Annotated[
    list[str] | None,
    Option("--pipeline", metavar="NAME", help="legacy, pir or legacy-cpu. May be repeated."),
]
Ops = Annotated[
    list[str] | None, Option("--op", metavar="NAME", help="Fuzz this op. May be repeated.")
]
Passes = Annotated[
    list[str] | None, Option("--pass", metavar="NAME", help="Fuzz this pass. May be repeated.")
]
Build = Annotated[
    str | None, Option(metavar="NAME", help="A Paddle build; see `fuzzsvc builds list`.")
]
Junit = Annotated[
    Path | None, Option(metavar="FILE", dir_okay=False, help="Also write the report as JUnit XML.")
]
FailOn = Annotated[
    Literal["any", "new"], Option(help="Which findings give status 1. `new` includes regressed.")
]


def usable_cores() -> int:
    """The cores that we may run on, within a container's quota."""
    cores = len(os.sched_getaffinity(0))
    try:
        quota, period = map(int, Path("/sys/fs/cgroup/cpu.max").read_text().split())
    except (OSError, ValueError):
        return cores
    return max(1, min(cores, round(quota / period)))
