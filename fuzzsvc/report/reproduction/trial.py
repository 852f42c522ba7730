"""Runs each script and test before it is offered. The script that shows a fault gives its reach."""

import base64
import re
from collections.abc import Sequence

import numpy as np

from fuzzsvc.formats.native import has_native_form
from fuzzsvc.formats.python_source import to_source
from fuzzsvc.ir.blocks import has_blocks
from fuzzsvc.ir.life_cycle import programs_of
from fuzzsvc.ir.pipelines import LEGACY, PIR, Pipeline
from fuzzsvc.ir.program import ProgramConfig
from fuzzsvc.ir.tensor import Array
from fuzzsvc.oracles.values import distance
from fuzzsvc.report.reproduction import tests
from fuzzsvc.report.reproduction.scripts import (
    TIME_LIMIT,
    Claim,
    layer_script,
    legacy_script,
    saved_script,
)
from fuzzsvc.runner.configuration import touches_config
from fuzzsvc.triage.fault import Fault
from fuzzsvc.triage.locate import enabling_passes
from fuzzsvc.triage.reach import native_pipeline
from fuzzsvc.triage.records.diagnosis import Reproduction

ATTEMPTS = 30  # For a fault that comes and goes.
PLACEMENT = "onednn_placement_pass"
KINDS = {"error": "error", "crash": "crash", "hang": "crash"}  # Any other symptom is "wrong".


def reproduce(program: ProgramConfig, faults: Sequence[Fault], title: str) -> Reproduction | None:
    """In the public API if that shows the fault. None if no script does."""
    for fault in faults:
        if public := reproduce_in_public(program, fault, title):
            return public
    claim = _claim(program, faults, title)
    script = legacy_script(program, [each.pipeline for each in faults], claim)
    if not _shows(script, faults):
        return None
    return Reproduction(script=script, saved_model=_saved_model(program, faults[0], LEGACY))


def reproduce_in_public(program: ProgramConfig, fault: Fault, title: str) -> Reproduction | None:
    if not (pipeline := native_pipeline(fault, program)):
        return None
    if not all(map(has_native_form, programs_of(program))):
        return None
    claim = _claim(program, [fault], title)
    script = (saved_script if program.has_verbatim_ops else layer_script)(program, pipeline, claim)
    # It has another reference than triage had, so it must also fail in the same way.
    if not _shows(script, [fault], fault.signature.kind):
        return None
    found = Reproduction(
        reach="opt-in" if touches_config(program, pipeline) else "default",
        script=script,
        saved_model=_saved_model(program, fault, PIR),
    )
    if not program.has_verbatim_ops:
        source = to_source(program)
        found.layer = f"{source.layer}\n\n{source.specs}\n"
        found.pass_test = _pass_test(program, fault, claim)
    return found


def _shows(script: str, faults: Sequence[Fault], kind: str | None = None) -> bool:
    """Both as a script and as a unit test."""
    for source in (script, tests.unit_test(script)):
        status, output = faults[0].experiments.sandbox.run_script(source, 4 * TIME_LIMIT)
        symptom = re.search(r"(?m)^FAULT: (\S+)", output)
        if status != 1 or not symptom or kind not in (None, KINDS.get(symptom[1], "wrong")):
            return False
    return True


def _pass_test(program: ProgramConfig, fault: Fault, claim: Claim) -> str | None:
    """With the passes that prepare its ground, and if need be the one that brings in oneDNN."""
    # Python's `while` and `if` need an export, and a PassTest makes none, nor a predictor.
    if not fault.passes or fault.hangs or has_blocks(program) or program.steps:
        return None
    sandbox = fault.experiments.sandbox
    guilty = {*fault.passes, *enabling_passes(fault, program)}
    passes = [name for name in fault.optional_passes(program) if name in guilty]
    for attempt in (passes, [*passes, PLACEMENT]):
        source = tests.pass_test(program, attempt, claim)
        status, output = sandbox.run_script(tests.runnable(source), TIME_LIMIT)
        if status != 0 and re.findall(r"(?m)^STAGE: (\w+)", output)[-1:] == [fault.signature.kind]:
            return source
    return None


def _saved_model(program: ProgramConfig, fault: Fault, pipeline: Pipeline) -> dict[str, str]:
    names = "model.json" if pipeline.pir else "model.pdmodel", "model.pdiparams"
    files = zip(names, fault.experiments.sandbox.model(program, pipeline), strict=True)
    # Paddle 3 refuses an empty file of weights.
    return {
        name: base64.b64encode(content).decode()
        for name, content in files
        if content or not pipeline.pir
    }


def _claim(program: ProgramConfig, faults: Sequence[Fault], title: str) -> Claim:
    """One bound for each output, where the fault is beyond it. That keeps the script short."""
    first = faults[0]
    reference = first.experiments.reference(program)
    allowed, right = reference.allowed(first.pipeline), reference.right(first.pipeline)
    simple = [[np.asarray(each.max(initial=0)) for each in run] for run in allowed]
    for verdict in (each.run(program) for each in faults):
        if verdict.symptom == "wrong-value" and verdict.place:
            call, run, output = verdict.place
            error = distance(verdict.outcome.calls[call][output], right[run][output])
            if not error.max() > 1.2 * allowed[run][output].max():
                simple[run][output] = allowed[run][output]
    return Claim(
        title=title,
        version=first.experiments.sandbox.environment["paddle_version"],
        allowed=[list(map(_rounded_up, run)) for run in simple],
        expected=None if first.pipeline.optimised else reference.by_numpy,
        attempts=ATTEMPTS if first.flaky or first.signature.kind == "crash" else 1,
    )


def _rounded_up(allowed: Array) -> Array | float:
    """Two digits are enough."""
    rounded: Array = np.vectorize(lambda each: float(f"{each * 1.05:.2g}"), otypes=[float])(allowed)
    return rounded if rounded.ndim else float(rounded)
