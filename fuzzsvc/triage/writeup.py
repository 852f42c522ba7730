"""Writes up a studied fault as a diagnosis: title, evidence, script and nearest passing program."""

import base64
from collections.abc import Iterator
from dataclasses import replace
from itertools import islice

import numpy as np

from fuzzsvc.ir.pipelines import BY_NAME
from fuzzsvc.ir.program import InstructionSet, ProgramConfig
from fuzzsvc.ir.writing import to_json
from fuzzsvc.oracles.values import Values, distance
from fuzzsvc.transform import edits
from fuzzsvc.transform.reshaping import size_of
from fuzzsvc.transform.variations import valid
from fuzzsvc.triage import wording
from fuzzsvc.triage.conditions import CHANNELS_LAST, conditions_of
from fuzzsvc.triage.diagnosis import Blame, Diagnosis, Environment
from fuzzsvc.triage.evidence import gather_evidence
from fuzzsvc.triage.plainer import Plainer
from fuzzsvc.triage.script import TIME_LIMIT, write_script
from fuzzsvc.triage.study import Study

LOWER_CAPS: tuple[InstructionSet, ...] = ("AVX2", "SSE41")
SCRIPT_ATTEMPTS = 30  # For a fault that comes and goes.


def diagnose(study: Study, attempts: int, reproductions: int) -> Diagnosis | None:
    """None if the standalone script does not show the fault."""
    program, first, trigger = study.program, study.faults[0], study.trigger
    guilty_ops = _guilty_ops(study)
    evidence = [gather_evidence(each, program, guilty_ops) for each in study.faults]
    pipelines = [each.pipeline for each in study.faults]
    # A switch that the reducer could not turn off names the mode that the fault lives in.
    switches = [each for each in trigger.implied if each.text.endswith(" is set")]
    essential = [*trigger.cures, *switches, *trigger.remarks]
    clauses = [wording.clause(program, each) for each in essential]
    title = wording.title(program, evidence[0].symptom, first.cure, essential, _side(study))
    if not trigger.cures and evidence[0].symptom == "error":
        title += f": {wording.brief(evidence[0].summary)}"
    truth = first.examiner.truth(program)
    script = write_script(
        program,
        title=title,
        version=study.sandbox.environment["paddle_version"],
        pipelines=pipelines,
        allowed=_simple_bounds(
            study, truth.allowed(BY_NAME[first.pipeline]), truth.right(BY_NAME[first.pipeline])
        ),
        expected=truth.by_numpy if first.pipeline == "reference" else None,
        workarounds=list(dict.fromkeys(filter(None, (each.workaround for each in evidence)))),
        attempts=SCRIPT_ATTEMPTS if first.flaky or evidence[0].symptom == "crash" else 1,
    )
    status, output = study.sandbox.run_script(script, 4 * TIME_LIMIT)
    if status != 1 or "FAULT: " not in output:
        return None
    passes = list(dict.fromkeys(name for each in study.faults for name in each.cure))
    model, parameters = (base64.b64encode(each).decode() for each in study.sandbox.model(program))
    nearest, change = _nearest_passing(study)
    return Diagnosis(
        title=title,
        symptoms=list(dict.fromkeys(each.symptom for each in evidence)),
        pipelines=pipelines,
        blame=Blame(
            passes=passes, ops=[] if passes else guilty_ops, onednn_innocent=study.innocent
        ),
        program=to_json(program),
        script=script,
        saved_model={"model.pdmodel": model, "model.pdiparams": parameters},
        cause=study.cause,
        trigger=clauses,
        affected_ops=list(dict.fromkeys(name for op in study.cause.ops for name in op.types)),
        nearest_passing=to_json(nearest) if nearest else None,
        nearest_passing_change=change,
        evidence=evidence,
        environment=Environment(**study.sandbox.environment, threads=program.settings.math_threads),
        attempts=attempts,
        reproductions=reproductions,
        curing_instruction_set=_curing_instruction_set(study),
    )


def _side(study: Study) -> str:
    if study.fault.pipeline == "reference":
        return " on the plain CPU"
    return " even without oneDNN" if study.innocent else ""


def _guilty_ops(study: Study) -> list[str]:
    """Among ops with a oneDNN kernel, those that the trigger is about."""
    ops = study.program.ops
    kernels = study.sandbox.inventory.kernels
    suspects = [
        index
        for index, op in enumerate(ops)
        if (op.type in kernels or study.innocent) and index not in study.trigger.incidental
    ]
    marked = [index for index in suspects if any(each.op == index for each in study.trigger.cures)]
    marked = [each.op for each in study.trigger.cures if each.text == CHANNELS_LAST] or marked
    return list(dict.fromkeys(ops[index].type for index in marked or suspects or range(len(ops))))


def _simple_bounds(study: Study, allowed: Values, right: Values) -> Values:
    """One number for each output, where the fault is beyond it. That keeps the script short."""
    simple = [[np.asarray(each.max(initial=0)) for each in run] for run in allowed]
    for verdict in (each.verdict for each in study.faults):
        if verdict.symptom == "wrong-value" and verdict.place:
            call, run, output = verdict.place
            error = distance(verdict.outcome.calls[call][output], right[run][output])
            if not error.max() > 1.2 * allowed[run][output].max():
                simple[run][output] = allowed[run][output]
    return simple


def _nearest_passing(study: Study) -> tuple[ProgramConfig | None, str | None]:
    for nearest, change in _neighbours(study):
        if study.fault.trial(nearest).status == "right":
            return nearest, change
    return None, None


def _neighbours(study: Study) -> Iterator[tuple[ProgramConfig, str]]:
    program, plainer = study.program, Plainer(study.program)

    def distance_to(other: ProgramConfig) -> tuple[int, int]:
        return len(conditions_of(other).keys() ^ conditions_of(program).keys()), size_of(other)

    for condition, cure in (study.trigger.cures or study.trigger.remarks).items():
        change = f"It is no longer true that {wording.clause(program, condition)}."
        nearby = sorted(
            (each for each, _ in islice(plainer.without(condition), 6)), key=distance_to
        )
        yield from ((each, change) for each in (*nearby[:3], cure) if each)
    for index, sibling in study.trigger.harmless.items():
        for swapped in valid(program, [edits.with_sibling(program, index, sibling)]):
            yield swapped, f"{sibling} stands in place of {program.ops[index].type}."


def _curing_instruction_set(study: Study) -> str | None:
    program, fault = study.program, study.faults[0]
    if study.innocent or program.settings.instruction_set or program.precision != "fp32":
        return None
    for cap in LOWER_CAPS:
        capped = replace(program, settings=replace(program.settings, instruction_set=cap))
        able = not study.sandbox.inventory.obstacle(capped, BY_NAME[fault.pipeline])
        if able and fault.trial(capped).status == "right":
            return cap
    return None
