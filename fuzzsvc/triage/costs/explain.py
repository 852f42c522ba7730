"""Finds the conditions that a slowdown or memory growth needs."""

from collections import Counter
from dataclasses import dataclass, field, replace
from itertools import islice
from random import Random

from fuzzsvc.ir.program import ProgramConfig, Settings
from fuzzsvc.oracles.costs import SLOW
from fuzzsvc.runner.workload import is_series
from fuzzsvc.transform import fresh, workloads
from fuzzsvc.triage.costs.fault import CostFault
from fuzzsvc.triage.records.conditions import (
    PROGRAM,
    Condition,
    Kind,
    added_conditions,
    conditions_of,
)
from fuzzsvc.triage.removal import meets, without

UNSEEN_SHAPES = Condition(PROGRAM, "unseen-shapes")
UNTESTED: tuple[Kind, ...] = ("large", "fed", "weight")  # Any realistic work has them.
EDITS, DRAWS = 4, 30  # Looked at, for one that can be made realistic.
FRESH_PROGRAMS, CHALLENGES = 4, 2


@dataclass
class Trigger:
    program: ProgramConfig
    # Each condition, with a program that lacks it and was seen to be free of the fault.
    cures: dict[Condition, ProgramConfig] = field(default_factory=dict)
    implied: list[Condition] = field(default_factory=list)
    accidents: list[Condition] = field(default_factory=list)
    tried: int = 0
    failed: int = 0


def conditions_of_use(fault: CostFault, program: ProgramConfig) -> dict[Condition, ProgramConfig]:
    """Those that it needs, each with a workload that lacks it and is within the bound.

    One that is left unsaid would make a title claim the fault of any use.
    """
    fault, found = replace(fault, gone=SLOW), {}
    if is_series(program):
        found[UNSEEN_SHAPES] = workloads.on_one_shape(program)
    elif Condition(PROGRAM, "new-shape") in conditions_of(program):
        found[Condition(PROGRAM, "new-shape")] = workloads.on_one_shape(program)
    if (capacity := program.settings.cache_capacity) is not None:
        kind: Kind = "cache" if capacity else "zero-cache"
        found[Condition(PROGRAM, kind)] = replace(program, settings=Settings())
    return {key: cure for key, cure in found.items() if fault.is_gone(cure, fault.measure(cure))}


def explain(fault: CostFault, program: ProgramConfig) -> Trigger:
    trigger = Trigger(program, conditions_of_use(fault, program))
    elements = workloads.largest_tensor(program)
    # Work that is redone for each shape is redone whatever the op's attributes. They only decide
    # how much other work there is to hide it.
    if not workloads.has_own_runs(program):
        _take_conditions_away(fault, trigger, elements)
    _try_fresh_programs(fault, trigger, elements)
    return trigger


def _take_conditions_away(fault: CostFault, trigger: Trigger, elements: int) -> None:
    cures: dict[Condition, ProgramConfig] = {}
    for condition in _of_ops(trigger.program):
        program = trigger.program
        if condition not in conditions_of(program):
            continue
        edits = islice(without(workloads.first_run(program), condition), EDITS)
        alike = filter(None, (_like(program, elements, each) for each in edits))
        edited = next((each for each in alike if not meets(each, [condition])), None)
        # Of two that one edit takes away, the earlier is the better description.
        if not edited or not all(meets(each, [condition]) for each in cures.values()):
            trigger.implied.append(condition)
        elif fault.is_kept(edited, outcome := fault.measure(edited)):
            trigger.program = edited
        elif fault.is_gone(edited, outcome):
            cures[condition] = edited
        else:
            trigger.implied.append(condition)
    held = conditions_of(trigger.program)
    trigger.cures |= {condition: cure for condition, cure in cures.items() if condition in held}
    trigger.implied = [each for each in trigger.implied if each in held]


def _try_fresh_programs(fault: CostFault, trigger: Trigger, elements: int) -> None:
    """Some meet the trigger. Others lack one condition, which falls if they have the fault."""
    model, challenges = trigger.program, Counter[Condition]()
    for drawn in islice(fresh.like(workloads.first_run(model), Random(0)), DRAWS):
        needed = [each for each in trigger.cures if each.op != PROGRAM]
        if trigger.tried == FRESH_PROGRAMS and all(challenges[c] == CHALLENGES for c in needed):
            return
        if not (program := _like(model, elements, drawn)) or added_conditions(model, program):
            continue
        lacking = [each for each in needed if not meets(program, [each])]
        if not lacking and trigger.tried < FRESH_PROGRAMS:
            if (outcome := fault.measure(program)).readings:
                trigger.tried += 1
                trigger.failed += fault.is_shown(program, outcome)
        elif any(challenges[each] < CHALLENGES for each in lacking):
            challenges.update(each for each in lacking if challenges[each] < CHALLENGES)
            for condition in lacking if fault.shows_in(program) else ():
                del trigger.cures[condition]
                trigger.accidents.append(condition)


def _of_ops(program: ProgramConfig) -> list[Condition]:
    return [c for c in conditions_of(program) if c.op != PROGRAM and c.kind not in UNTESTED]


def _like(model: ProgramConfig, elements: int, program: ProgramConfig) -> ProgramConfig | None:
    """As a workload of the model's kind."""
    large = workloads.enlarged(program, elements, long=is_series(model))
    if not large or len(large.ops) != len(model.ops):
        return None
    large = replace(large, settings=model.settings)
    return workloads.on_new_shapes(large) if is_series(model) else workloads.repeated(large)
