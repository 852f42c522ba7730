"""`run` and `check`."""

import time
from contextlib import nullcontext
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from fuzzsvc.cli import options


def run(
    targets: Annotated[
        list[str] | None,
        Argument(
            metavar="[TARGET or FILE.py]...", help="Also folders of test files. Default: all."
        ),
    ] = None,
    ops: options.Ops = None,
    passes: options.Passes = None,
    duration: options.Duration = None,
    max_programs: options.MaxPrograms = None,
    seed: options.Seed = None,
    pipelines: options.Pipelines = None,
    workers: Annotated[
        int | None, Option(min=1, max=1024, metavar="N", help="Default: one per core.")
    ] = None,
    build: options.Build = None,
    signed_data: Annotated[
        bool, Option("--signed-data", help="Give test files signed data in place of their own.")
    ] = False,
    as_json: options.Json = False,
    junit: options.Junit = None,
    fail_on: options.FailOn = "any",
) -> None:
    """Fuzz now, without a server. Exits with 0 if it passes, 1 for findings, 2 for no verdict."""
    began = time.monotonic()
    from fuzzsvc.runner.sandbox import Sandbox

    workers = min(workers or options.usable_cores(), max_programs or 1024)
    # Paddle's import overlaps ours. Several workers are forked after ours, and start their own.
    sandbox = Sandbox() if workers == 1 and build is None else None
    from fuzzsvc.cli import stored
    from fuzzsvc.cli.outcome import Command
    from fuzzsvc.store.requests import CommandTemplate

    template = CommandTemplate.model_validate(
        {
            "targets": targets or [],
            "ops": ops or [],
            "passes": passes or [],
            "duration": duration,
            "max_programs": max_programs,
            "seed": seed,
            "pipelines": pipelines or [],
            "signed_data": signed_data,
            "fail_on": fail_on,
        }
    )
    command = Command(began, build, as_json, junit)
    stored.catalog(template.targets).select(template.targets, template.ops, template.passes)
    job = command.new_job()
    job.start(template, workers=workers)
    with sandbox or nullcontext():
        command.conclude(command.follow(job, sandbox))


def check(
    files: Annotated[
        list[Path],
        Argument(
            metavar="MODEL or FILE...",
            help="A saved model's folder, .json, .pdmodel or zip. Or programs: JSON, JSON Lines,"
            " folders of them, or -.",
        ),
    ],
    inputs: options.Inputs = None,
    shapes: options.Shapes = None,
    duration: Annotated[
        float | None,
        Option(metavar="SECONDS", help="The most that it may take. Default: 300, or 900 a model."),
    ] = None,
    pipelines: options.Pipelines = None,
    build: options.Build = None,
    as_json: options.Json = False,
    junit: options.Junit = None,
    fail_on: options.FailOn = "any",
) -> None:
    """Judge a saved model or programs, and triage what fails. Exits as `run` does."""
    began = time.monotonic()
    from fuzzsvc.runner.sandbox import Sandbox

    sandbox = Sandbox() if build is None else None  # Paddle's import overlaps ours.
    from fuzzsvc.cli.subjects import read_subjects

    subjects = read_subjects(files, inputs or (), shapes or ())
    from fuzzsvc.cli.outcome import Command
    from fuzzsvc.store.requests import CommandTemplate

    template = CommandTemplate.model_validate(
        {"duration": duration, "pipelines": pipelines or [], "fail_on": fail_on}
    )
    command = Command(began, build, as_json, junit)
    with sandbox or nullcontext():
        command.conclude(command.check(template, subjects, sandbox))
