"""Writes up a studied fault as a diagnosis: title, evidence, script and nearest passing program."""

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
from fuzzsvc.triage.diagnosis import Blame, Diagnosis, Environment
from fuzzsvc.triage.removal import without
from fuzzsvc.triage.study import Study

LOWER_CAPS: tuple[InstructionSet, ...] = ("AVX2", "SSE41")
NEIGHBOURS = 6  # Tried for the nearest passing program.


def write_up(study: Study) -> Diagnosis | None:
    """None if the standalone script does not show the fault."""
    program, cause, first = study.program, study.cause, study.faults[0]
    sandbox = first.experiments.sandbox
    evidence = list(filter(None, (gather_evidence(study, each) for each in study.faults)))
    if len(evidence) < len(study.faults):
        return None
    title = wording.title(cause, evidence[0].symptom)
    if not (reproduction := reproduce(program, study.faults, title)):
        return None
    # If every pipeline needs a pass for it, they bring in the faulty kernel, and share the blame.
    needed = all(each.passes for each in cause.culprits.values())
    guilty = (each for each in cause.culprits.values() if needed or each.site.kind == "pass")
    passes = list(dict.fromkeys(name for each in guilty for name in each.passes))
    nearest, change = _nearest_passing(study)
    return Diagnosis(
        **dict(reproduction),
        title=title,
        symptoms=list(dict.fromkeys((*(each.symptom for each in evidence), *study.other_symptoms))),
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
        attempts=study.confirmation.attempts,
        reproductions=study.confirmation.failures,
        curing_instruction_set=_curing_instruction_set(study),
    )


def _nearest_passing(study: Study) -> tuple[ProgramConfig | None, str | None]:
    for nearest, change in islice(_neighbours(study), NEIGHBOURS):
        if study.origin.run(nearest).status == "right":
            return nearest, change
    return None, None


def _neighbours(study: Study) -> Iterator[tuple[ProgramConfig, str]]:
    program, cause = study.program, study.cause
    for condition, cure in study.trigger.cures.items():
        change = f"It is no longer true that {wording.clause(cause, condition)}."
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


def _curing_instruction_set(study: Study) -> str | None:
    program, fault = study.program, study.faults[0]
    if (
        study.cause.onednn_innocent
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
