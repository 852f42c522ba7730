"""Tells in a few runs whether a failure has a known cause.

It asks what grouping would: does it fail at the same site, and does the same change cure it?
"""

from collections import defaultdict
from collections.abc import Collection
from dataclasses import replace
from itertools import islice

from fuzzsvc.ir.program import ProgramConfig
from fuzzsvc.transform import cutting
from fuzzsvc.triage.fault import Fault, signature_of
from fuzzsvc.triage.known.matching import KnownCauses, Match, Pattern
from fuzzsvc.triage.records.conditions import PROGRAM, Condition, conditions_of
from fuzzsvc.triage.removal import fails_without, plainest, without

MAX_SUSPECTS = 6
AMPLE_VARIANTS = 4  # With one pass and the same conditions. Then the ops are not the point.


def recognise(
    fault: Fault, program: ProgramConfig, known: KnownCauses, minimal: bool = False
) -> Match | None:
    """A `minimal` program needs all its ops, though a trigger may name only some."""
    name = fault.pipeline.name
    # A fault that was only met through the translator has more to say in a Paddle 3 model.
    native = fault.run(program).outcome.model_format == "native"
    suspects = [
        match
        for match in known.matches(program)
        if name in known.causes[match.pattern.variant_id].culprits
        and not (native and known.causes[match.pattern.variant_id].needs_legacy_model)
        and not (minimal and match.between)  # It needs them, so it is not this trigger.
        and (not minimal or len(program.ops) - 1 in match.indices or len(match.indices) > 1)
    ]

    def unlikeliness(match: Match) -> tuple[bool, int, int]:
        culprit = known.causes[match.pattern.variant_id].culprits[name]
        unfamiliar = fault.signature not in culprit.signatures
        return unfamiliar, -len(match.pattern.conditions), len(match.between)

    everything = range(len(program.ops))
    parts = {frozenset(everything): program}
    for match in sorted(suspects, key=unlikeliness)[:MAX_SUSPECTS]:
        kept = frozenset(everything if minimal else (*match.indices, *match.between))
        if kept not in parts and (part := part_of(fault, program, kept)):
            parts[kept] = part
        within = match._replace(indices=tuple(sorted(kept).index(n) for n in match.indices))
        if kept in parts and _explains(fault, parts[kept], within, known):
            return match
    return None


def recognise_by_cure(fault: Fault, program: ProgramConfig, known: KnownCauses) -> Pattern | None:
    """For a minimal program of other ops. A pass that spoils any op is not diagnosed for each."""
    native = fault.run(program).outcome.model_format == "native"
    variants = defaultdict(list)
    for variant_id, cause in known.causes.items() if fault.passes else ():
        culprit = cause.culprits.get(fault.pipeline.name)
        alike = culprit and tuple(culprit.passes) == fault.passes and cause.native >= native
        if culprit and alike and cause.conditions and fault.signature in culprit.signatures:
            variants[frozenset(each.at(0) for each in cause.conditions)].append(variant_id)

    def is_cure(condition: Condition) -> bool:
        edited = islice(without(program, condition), 1)
        return any(fault.run(each).status == "right" for each in edited)

    for needs, ids in variants.items():
        if len(ids) >= AMPLE_VARIANTS:
            cures = [
                each for each in conditions_of(program) if each.at(0) in needs and is_cure(each)
            ]
            if {each.at(0) for each in cures} == needs:
                return Pattern.of(ids[0], program, cures)
    return None


def _explains(fault: Fault, part: ProgramConfig, match: Match, known: KnownCauses) -> bool:
    cause = known.causes[match.pattern.variant_id]
    culprit, verdict = cause.culprits[fault.pipeline.name], fault.run(part)
    if not verdict.wrong:
        return False
    signature, specific = (
        signature_of(verdict),
        known.profiles[match.pattern.variant_id].is_specific,
    )
    # A trigger that takes any op says too little to vouch for another error.
    loosely = specific and not all(op.incidental for op in cause.ops)
    # An op may choke on another's wrong result, but nothing else turns one symptom into another.
    if signature.kind not in ("wrong", fault.signature.kind):
        return False
    # What a spoilt result does to its reader depends on the reader.
    passed_on = cause.ops[-1].incidental and cause.focus < len(cause.ops) - 1
    alike = (
        each.kind == signature.kind if loosely else each == signature for each in culprit.signatures
    )
    if not (any(alike) or (passed_on and specific)):
        return False
    suspect = replace(fault, signature=signature, passes=tuple(culprit.passes))
    if not suspect.shows_in(part):
        return False
    conditions = match.placed(match.pattern.conditions)
    if not specific:  # Nothing to take away, so it must fail without anything else that is unusual.
        needs = {each.at(0) for each in (*cause.needs(), *match.pattern.preconditions)}
        plain = plainest(part, [each for each in conditions_of(part) if each.at(0) in needs])
        if not suspect.shows_in(plain, alike=True):
            return False
    if any(fails_without(suspect, part, each) for each in conditions):
        return False
    # A trigger of several ops must not claim the fault that one of them has alone.
    loose = [n for n, op in zip(match.indices, match.pattern.ops, strict=True) if op.incidental]
    alone = {match.indices[-1], *(each.op for each in conditions if each.op != PROGRAM)}
    singles = (part_of(fault, part, {index}) for index in alone if len(part.ops) > 1 and loose)
    return not any(single and fault.run(single).wrong for single in singles)


def part_of(fault: Fault, program: ProgramConfig, kept: Collection[int]) -> ProgramConfig | None:
    values = fault.experiments.reference(program).tensors if kept else []
    return cutting.part(program, kept, values) if kept else None
