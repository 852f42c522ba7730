"""What is true of all the variants of a finding."""

from collections import Counter
from collections.abc import Mapping, Sequence

from fuzzsvc.report import wording
from fuzzsvc.triage.group import general
from fuzzsvc.triage.records.cause import Cause
from fuzzsvc.triage.records.conditions import Condition
from fuzzsvc.triage.records.diagnosis import Diagnosis

MAX_ALTERNATIVES = 2  # More of them say that the true condition is one that triage cannot name.


def shared_conditions(shown: Cause, causes: Sequence[Cause]) -> list[Condition]:
    """A variant that fails without one refutes it. One that has it of another operand widens it."""
    shared, needed = [], Counter[Condition]()
    for condition in shown.conditions:
        key = general(shown, condition)
        counterparts = [
            [each for each in cause.needs() if general(cause, each) == key]
            for cause in causes
            if cause.tested
        ]
        # If one variant needs it of both operands and another of one, it is needed once.
        needed[key] += 1
        if all(len(own) >= needed[key] for own in counterparts):
            subjects = [{each.subject for each in own} for own in counterparts]
            values = [{each.value for each in own} for own in counterparts]
            subject, value = _either(condition.subject, subjects), _either(condition.value, values)
            shared.append(condition._replace(subject=subject, value=value))
    return shared


def _either(shown: str, by_variant: list[set[str]]) -> str:
    others = {min(own) for own in by_variant if shown not in own}
    return " or ".join(filter(None, sorted({shown, *others})))


def trigger_clauses(shown: Cause, causes: Sequence[Cause]) -> list[str]:
    """If its variants have no condition in common, but each has one, it takes one or another."""
    tested = [each for each in (shown, *causes) if each.tested]
    shared = shared_conditions(shown, causes)
    if shared or not all(each.conditions for each in tested):
        return wording.clauses(shown, shared)
    firsts = dict.fromkeys(wording.clauses(each, each.conditions)[0] for each in tested)
    if len(firsts) <= MAX_ALTERNATIVES:
        return [", or ".join(firsts)]
    # Theirs may be narrower names for one that all have, as a loop and a branch are blocks.
    stated = {general(cause, each) for cause in tested for each in cause.conditions}
    wider = [each for each in shown.implied if general(shown, each) in stated]
    if shared := shared_conditions(shown.model_copy(update={"conditions": wider}), causes):
        return wording.clauses(shown, shared[:1])
    # To name none would say that these ops fail as they are.
    return [f"{next(iter(firsts))}, or as in its other variants"]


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
