"""What is true of all the variants of a finding."""

from collections.abc import Mapping, Sequence

from fuzzsvc.triage.cause import Cause
from fuzzsvc.triage.conditions import Condition
from fuzzsvc.triage.diagnosis import Diagnosis
from fuzzsvc.triage.group import general


def shared_conditions(shown: Cause, causes: Sequence[Cause]) -> list[Condition]:
    """A variant that fails without one refutes it. One that has it of another operand widens it."""
    shared: list[Condition] = []
    for condition in shown.conditions:
        counterparts = [
            [each for each in cause.needs() if general(each) == general(condition)]
            for cause in causes
            if cause.tested
        ]
        # If one variant needs it of both operands and another of one, it is needed once.
        stated = sum(general(each) == general(condition) for each in shared)
        if all(len(own) > stated for own in counterparts):
            subjects = [{each.subject for each in own} for own in counterparts]
            others = {min(own) for own in subjects if condition.subject not in own}
            either = " or ".join(filter(None, sorted({condition.subject, *others})))
            shared.append(condition._replace(subject=either))
    return shared


def with_workarounds(diagnosis: Diagnosis, workarounds: Mapping[str, str | None]) -> Diagnosis:
    """In place of the variant's own, which may not cure the others."""
    if not (diagnosis.cause.tested or diagnosis.layer):
        return diagnosis  # Release 0.1.0 wrote the variant's own into its script.
    evidence = [
        each.model_copy(update={"workaround": workarounds.get(each.pipeline)})
        for each in diagnosis.evidence
    ]
    usable = {"pir": workarounds.get("pir")} if diagnosis.layer else workarounds
    lines = (f"# Workaround on {name}: {line}\n" for name, line in usable.items() if line)
    script = "".join(lines) + diagnosis.script
    return diagnosis.model_copy(update={"evidence": evidence, "script": script})
