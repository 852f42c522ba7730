"""Writes up an analysis as a diagnosis: title, evidence, script and nearest passing program."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import islice

from fuzzsvc.ir.program import InstructionSet, ProgramConfig
from fuzzsvc.ir.writing import to_json
from fuzzsvc.ops.catalog import DECLARATIONS
from fuzzsvc.report import wording
from fuzzsvc.report.evidence import gather_evidence
from fuzzsvc.report.reproduction.trial import reproduce
from fuzzsvc.transform import edits
from fuzzsvc.transform.reshaping import valid
from fuzzsvc.triage.analysis import Analysis
from fuzzsvc.triage.records.diagnosis import Blame, Diagnosis, Environment
from fuzzsvc.triage.removal import without

LOWER_CAPS: tuple[InstructionSet, ...] = ("AVX2", "SSE41")
NEIGHBOURS = 6  # Tried for the nearest passing program.


def write_up(analysis: Analysis) -> Diagnosis | None:
    """None if the standalone script does not show the fault."""
    program, cause, first = analysis.program, analysis.cause, analysis.faults[0]
    sandbox = first.experiments.sandbox
    evidence = list(filter(None, (gather_evidence(analysis, each) for each in analysis.faults)))
    if len(evidence) < len(analysis.faults):
        return None
    title = wording.title(cause, evidence[0].symptom)
    if not (reproduction := reproduce(program, analysis.faults, title)):
        return None
    # If every pipeline needs a pass for it, they bring in the faulty kernel, and share the blame.
    needed = all(each.passes for each in cause.culprits.values())
    guilty = (each for each in cause.culprits.values() if needed or each.site.kind == "pass")
    passes = list(dict.fromkeys(name for each in guilty for name in each.passes))
    nearest, change = _nearest_passing(analysis)
    return Diagnosis(
        **dict(reproduction),
        title=title,
        symptoms=list(
            dict.fromkeys((*(each.symptom for each in evidence), *analysis.other_symptoms))
        ),
        pipelines=list(cause.culprits),
        blame=Blame(
            passes=passes,
            ops=[] if passes else [cause.ops[cause.focus].types[0]],
            onednn_innocent=cause.onednn_innocent,
        ),
        program=to_json(program),
        cause=cause,
        trigger=wording.clauses(cause, cause.conditions),
        affected_ops=list(dict.fromkeys(name for op in cause.ops for name in op.types)),
        nearest_passing=to_json(nearest) if nearest else None,
        nearest_passing_change=change,
        evidence=evidence,
        environment=Environment(**sandbox.environment, threads=program.settings.math_threads),
        attempts=analysis.confirmation.attempts,
        reproductions=analysis.confirmation.failures,
        curing_instruction_set=_curing_instruction_set(analysis),
    )


def _nearest_passing(analysis: Analysis) -> tuple[ProgramConfig | None, str | None]:
    for nearest, change in islice(_neighbours(analysis), NEIGHBOURS):
        if analysis.origin.run(nearest).status == "right":
            return nearest, change
    return None, None


def _neighbours(analysis: Analysis) -> Iterator[tuple[ProgramConfig, str]]:
    program, cause = analysis.program, analysis.cause
    for condition, cure in analysis.trigger.cures.items():
        change = wording.change(cause, condition)
        yield from ((each, change) for each in (*islice(without(program, condition), 1), cure))
    own = cause.ops[cause.focus].types
    for sibling in edits.siblings_of(own[0]) if own[0] in DECLARATIONS else ():
        for swapped in valid(program, [edits.with_sibling(program, cause.focus, sibling)]):
            if sibling not in own:
                new, old = (wording.op_name(cause, each) for each in (sibling, own[0]))
                yield (
                    swapped,
                    f"{new} stands in place of {old}."
                    if new != old
                    else f"{sibling} stands in place of {own[0]}.",
                )


def _curing_instruction_set(analysis: Analysis) -> str | None:
    program, fault = analysis.program, analysis.faults[0]
    if (
        analysis.cause.onednn_innocent
        or program.settings.instruction_set
        or program.precision != "fp32"
    ):
        return None
    inventory = fault.experiments.sandbox.inventory
    for cap in LOWER_CAPS:
        capped = replace(program, settings=replace(program.settings, instruction_set=cap))
        lower = cap != inventory.environment["instruction_set"]
        if (
            lower
            and not inventory.obstacle(capped, fault.pipeline)
            and fault.run(capped).status == "right"
        ):
            return cap
    return None
