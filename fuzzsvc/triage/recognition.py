"""Tells in a few runs, without a reduction, whether a failure has a known cause."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import islice

from fuzzsvc.ir.program import ProgramConfig
from fuzzsvc.transform import edits
from fuzzsvc.transform.variations import valid
from fuzzsvc.triage.blame import Fault
from fuzzsvc.triage.cause import Cause
from fuzzsvc.triage.conditions import PROGRAM, Condition, conditions_of
from fuzzsvc.triage.matching import KnownCauses
from fuzzsvc.triage.plainer import Plainer

MAX_SUSPECTS = 6


@dataclass
class Recognition:
    variant_id: int
    cause: Cause  # The form of its trigger that the program holds,
    indices: tuple[int, ...]  # and where.
    rest: list[ProgramConfig]  # The other ops, which may fail for a second cause.
    hidden: list[ProgramConfig]  # The same ops without the trigger, if they do.


def recognise(fault: Fault, program: ProgramConfig, known: KnownCauses) -> Recognition | None:
    """It holds the trigger, the blame agrees, and taking the trigger away cures it."""
    suspects = [
        (variant_id, indices)
        for variant_id, indices in known.matches(program)
        if fault.pipeline in known.causes[variant_id].culprits
    ]

    def unlikeliness(suspect: tuple[int, tuple[int, ...]]) -> tuple[bool, int]:
        cause = known.causes[suspect[0]]
        differs = cause.culprits[fault.pipeline].signature != fault.verdict.signature
        return differs, -len(essential_conditions(cause, suspect[1]))

    for variant_id, indices in sorted(suspects, key=unlikeliness)[:MAX_SUSPECTS]:
        part = _part(fault, program, set(indices))
        if not part:
            continue
        places = tuple(sorted(indices).index(index) for index in indices)
        cause = known.causes[variant_id]
        leftovers = explains(
            fault, part, cause, essential_conditions(cause, places), part is program
        )
        if leftovers is not None and not _is_one_op_enough(fault, part, cause, places):
            rest = _part(fault, program, set(range(len(program.ops))) - set(indices))
            return Recognition(
                known.stored_id(variant_id), cause, indices, [rest] if rest else [], leftovers
            )
    return None


def essential_conditions(cause: Cause, indices: tuple[int, ...]) -> list[Condition]:
    return [Condition(PROGRAM, text) for text in cause.conditions] + [
        Condition(index, text)
        for index, op in zip(indices, cause.ops, strict=True)
        for text in op.conditions
    ]


def explains(
    fault: Fault, part: ProgramConfig, cause: Cause, conditions: list[Condition], whole: bool
) -> list[ProgramConfig] | None:
    """None unless the cause accounts for the failure; else the programs that still fail."""
    culprit = cause.culprits[fault.pipeline]
    suspect = replace(fault, cure=tuple(culprit.cure), strays={})
    verdict = fault.verdict if whole else suspect.trial(part)
    if not verdict.wrong or not suspect.blame_holds(part, verdict):
        return None
    familiar = verdict.signature == culprit.signature
    for plainer in islice(_neutralised(part, conditions), 2):
        after = suspect.trial(plainer)
        if after.status == "right":
            return []
        if after.wrong:
            return [plainer] if familiar and after.signature != verdict.signature else None
    # No experiment can be made, so the symptom has to speak for it.
    return [] if familiar else None


def _is_one_op_enough(
    fault: Fault, part: ProgramConfig, cause: Cause, places: tuple[int, ...]
) -> bool:
    """A form that takes any op must not claim the fault of one kernel that was never tried."""
    if not all(op.incidental for op in cause.ops):
        return False
    odd = {place for place, op in zip(places, cause.ops, strict=True) if op.conditions}
    alone = _part(fault, part, odd)
    return bool(alone and fault.trial(alone).wrong)


def _neutralised(program: ProgramConfig, conditions: list[Condition]) -> Iterator[ProgramConfig]:
    plainer = Plainer(program)
    for condition in conditions:
        if condition in conditions_of(program):
            yield from (variation for variation, _ in islice(plainer.without(condition), 1))


def _part(fault: Fault, program: ProgramConfig, kept: set[int]) -> ProgramConfig | None:
    if len(kept) == len(program.ops):
        return program
    part = kept and edits.keep_ops(program, kept, fault.examiner.truth(program).tensors)
    return next(valid(program, [part]), None) if part else None
