"""`fuzzsvc check` for Python."""

import atexit
import os
import tempfile
import threading
import time
from collections.abc import Mapping, Sequence
from functools import cache
from pathlib import Path
from typing import Any, Literal, overload

import numpy as np
from numpy.typing import ArrayLike

from fuzzsvc.cli.outcome import Command
from fuzzsvc.cli.subjects import Subjects, read_subjects
from fuzzsvc.ir.pipelines import PIPELINES, PipelineName
from fuzzsvc.ir.program import ProgramConfig
from fuzzsvc.jobs import installations
from fuzzsvc.models.inputs import spelled
from fuzzsvc.models.reading import read_model
from fuzzsvc.ops.validity import validate
from fuzzsvc.report.judgement import Judgement, judge_program
from fuzzsvc.runner.sandbox import Sandbox
from fuzzsvc.settings import Settings
from fuzzsvc.store.requests import CommandTemplate
from fuzzsvc.store.views import Report

AnyPath = str | os.PathLike[str]
Run = AnyPath | Mapping[str, ArrayLike]


@overload
def check(
    subject: ProgramConfig,
    *,
    pipelines: Sequence[PipelineName] = ...,
    build: str | None = ...,
    triage: Literal[False],
) -> Judgement: ...
@overload
def check(
    subject: ProgramConfig | AnyPath | Any,
    input_spec: Sequence[Any] | None = ...,
    *,
    inputs: Run | Sequence[Run] = ...,
    shapes: Mapping[str, Sequence[int]] | Sequence[str] = ...,
    pipelines: Sequence[PipelineName] = ...,
    duration: float | None = ...,
    build: str | None = ...,
    triage: Literal[True] = ...,
) -> Report: ...
def check(
    subject: ProgramConfig | AnyPath | Any,
    input_spec: Sequence[Any] | None = None,
    *,
    inputs: Run | Sequence[Run] = (),
    shapes: Mapping[str, Sequence[int]] | Sequence[str] = (),
    pipelines: Sequence[PipelineName] = (),
    duration: float | None = None,
    build: str | None = None,
    triage: bool = True,
) -> Report | Judgement:
    """Judge and triage a program, a saved model's path, or a `paddle.nn.Layer`.

    `input_spec` is a Layer's, as for `paddle.jit.save`. Each of `inputs` is one run of a model: an
    `.npz` file, or arrays by name. The job is recorded like a command's. Bad input raises
    ValueError, a job that is stopped KeyboardInterrupt, and all else is in the report's `verdict`.

    Without `triage` it only judges a program, and records nothing.
    """
    began = time.monotonic()
    template = CommandTemplate(duration=duration, pipelines=list(pipelines))
    if not triage:
        if not isinstance(subject, ProgramConfig) or input_spec or inputs or shapes or duration:
            raise ValueError("without triage, check takes a ProgramConfig, pipelines and a build")
        validate(subject)
        sandbox = _sandbox(installations.find(Settings().builds_folder, build).python)
        return judge_program(subject, template.pipelines or list(PIPELINES), sandbox)
    if isinstance(shapes, Mapping):
        shapes = [f"{name}={spelled(shape)}" for name, shape in shapes.items()]
    with tempfile.TemporaryDirectory() as folder:
        runs = [inputs] if isinstance(inputs, str | os.PathLike | Mapping) else inputs
        files = [_as_file(run, Path(folder, f"run{n}.npz")) for n, run in enumerate(runs)]
        if isinstance(subject, ProgramConfig):
            validate(subject)
            subjects = read_subjects([], files, shapes)._replace(programs=[("program", subject)])
        elif isinstance(subject, str | os.PathLike):
            subjects = read_subjects([Path(subject)], files, shapes)
        else:
            _export(subject, input_spec, Path(folder, "model"))
            model = read_model(Path(folder), files, shapes)
            subjects = Subjects(models=[(type(subject).__name__, model)])
    command = Command(began, build, as_json=False, owns_process=False)
    job = command.check(template, subjects, _sandbox(command.installation.python))
    command.database.close()
    if job.state == "cancelled":  # The job took the signal, and the caller must stop too.
        raise KeyboardInterrupt
    return job.report


def _sandbox(python: str | None) -> Sandbox:
    """One thread's calls share it, since starting one costs more than judging a program."""
    return _sandbox_of(python, os.getpid(), threading.get_ident())


@cache
def _sandbox_of(python: str | None, process: int, thread: int) -> Sandbox:
    sandbox = Sandbox(python)
    atexit.register(sandbox.close)
    return sandbox


def _as_file(run: Run, spare: Path) -> Path:
    if not isinstance(run, Mapping):
        return Path(run)
    np.savez(spare, **{name: np.asarray(each) for name, each in run.items()})  # type: ignore[arg-type]
    return spare


def _export(layer: Any, input_spec: Sequence[Any] | None, prefix: Path) -> None:
    """In this process, where the Layer lives. Only the sandbox runs what comes of it."""
    import paddle

    if not isinstance(layer, paddle.nn.Layer):
        raise TypeError(f"{type(layer).__name__} is no ProgramConfig, path or paddle.nn.Layer")
    modes = [(each, each.training) for each in layer.sublayers(include_self=True)]
    try:
        layer.eval()
        paddle.jit.save(layer, str(prefix), input_spec)
    finally:
        for each, training in modes:  # Parents come first, and set their children too.
            each.train() if training else each.eval()
