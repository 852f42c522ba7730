"""Takes one condition away from a program.

No edit is labelled. What it removes is read from its result, so a few edits serve any declared op.
"""

from collections.abc import Collection, Iterator
from itertools import chain, islice
from random import Random
from typing import get_args

from fuzzsvc.ir.program import ProgramConfig
from fuzzsvc.transform import control_flow, fresh, variations
from fuzzsvc.transform.reshaping import Programs, valid
from fuzzsvc.triage.fault import Fault
from fuzzsvc.triage.records import conditions as kinds
from fuzzsvc.triage.records.conditions import (
    ORDINARY,
    PROGRAM,
    Condition,
    added_conditions,
    conditions_of,
)

RESIZINGS = 12
MAX_EDITS = 100  # Ample for a reduced program, and a bound on the time for any other.


def without(program: ProgramConfig, condition: Condition) -> Programs:
    """Edits that lack the condition and add no unusual one. Those that change least come first."""
    held = conditions_of(program).keys()
    others = []
    for variation in edits_without(program, condition):
        lost, added = held - conditions_of(variation).keys(), added_conditions(program, variation)
        if len(lost) == 1 and not added:
            yield variation
        else:
            others.append((len(added), len(lost), variation))
    others.sort(key=lambda each: each[:2])
    yield from (variation for additions, _, variation in others if not additions)
    for additions, _, variation in others[:1]:
        if additions:  # Say, an output of size 1 once the padding is gone. Other sizes avoid that.
            for resized in islice(fresh.resizings(variation, Random(0)), RESIZINGS):
                if not meets(resized, [condition]) and not added_conditions(program, resized):
                    yield resized


def edits_without(program: ProgramConfig, condition: Condition) -> Programs:
    """Whatever else they change."""
    variations = valid(program, islice(_edits(program, condition), MAX_EDITS))
    return (each for each in variations if not meets(each, [condition]))


def plainest(program: ProgramConfig, kept: Collection[Condition]) -> ProgramConfig:
    """With no unusual condition but these, as far as edits can take the others away."""
    for condition in conditions_of(program):
        unwanted = condition.kind not in ORDINARY and condition not in kept
        if unwanted and condition in conditions_of(program):
            edited = (each for each in islice(without(program, condition), 3) if meets(each, kept))
            program = next(edited, program)
    return program


def fails_without(fault: Fault, program: ProgramConfig, condition: Condition) -> bool:
    return any(fault.shows_in(each, alike=True) for each in islice(without(program, condition), 1))


def meets(program: ProgramConfig, conditions: Collection[Condition]) -> bool:
    return all(each in conditions_of(program) for each in conditions)


def _edits(program: ProgramConfig, condition: Condition) -> Iterator[ProgramConfig]:
    if condition.kind == "weightless":
        return iter([variations.with_weight(program)])
    if condition.op == PROGRAM:
        return variations.simpler_histories(program)
    if condition.kind in get_args(kinds.WiringKind):
        return chain(variations.simpler_results(program), variations.unshared(program))
    if condition.kind in get_args(kinds.BlockKind):
        return control_flow.rearrangements(program)
    if condition.kind in ("fed", "weight"):
        return variations.other_roles(program, condition.op)
    if condition.kind == "data-type":
        return variations.usual_types(program)
    own = chain(
        variations.simpler_op(program, condition.op),
        variations.other_choices(program, condition.op),
    )
    if condition.kind in get_args(kinds.ShapeKind):
        return chain(variations.ordinary_shapes(program), variations.smaller_shapes(program), own)
    return own
