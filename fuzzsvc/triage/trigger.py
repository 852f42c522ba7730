"""Finds, by experiment, what cannot be changed about a reduced program without curing it."""

from dataclasses import dataclass, field
from itertools import islice

from fuzzsvc.ir.program import ProgramConfig
from fuzzsvc.ops.catalog import DECLARATIONS
from fuzzsvc.oracles.rounding import is_quantiser
from fuzzsvc.transform import edits
from fuzzsvc.transform.variations import valid
from fuzzsvc.triage.blame import Fault
from fuzzsvc.triage.conditions import PROGRAM, Condition, conditions_of, op_conditions
from fuzzsvc.triage.plainer import Plainer

TRIES = 3  # Variations for each condition.
MAX_SIBLINGS = 20


@dataclass
class Trigger:
    # The program with every inessential oddity taken away, so it may be larger than the reduced.
    program: ProgramConfig
    # Each essential condition, with a program that lacks it and is right, if there is one.
    cures: dict[Condition, ProgramConfig | None] = field(default_factory=dict)
    incidental: set[int] = field(default_factory=set)
    implied: list[Condition] = field(default_factory=list)  # See `cause.TriggerOp`.
    siblings: list[list[str]] = field(default_factory=list)  # By op: those that fail in its place.
    harmless: dict[int, str] = field(default_factory=dict)  # By op: a sibling that makes it right.
    # For a fault without any oddity: ordinary things that matter, with the programs that show it.
    remarks: dict[Condition, ProgramConfig] = field(default_factory=dict)


def find_trigger(fault: Fault, program: ProgramConfig) -> Trigger:
    cured: dict[Condition, list[tuple[ProgramConfig, set[Condition]]]] = {}
    unmasked: dict[Condition, set[Condition]] = {}  # Without these it fails in some other way.
    tried: set[Condition] = set()
    to_match: set[Condition] = set()  # Without these the guilty pass just does not fire.
    trigger = Trigger(program)
    plainer = Plainer(program := _with_stand_ins(fault, trigger))
    while untried := [each for each in conditions_of(program) if each not in tried]:
        condition = untried[0]
        tried.add(condition)
        for variation, removed in islice(plainer.without(condition), TRIES):
            added = conditions_of(variation).keys() - conditions_of(program).keys()
            verdict = fault.trial(variation)
            if verdict.status == "right":
                cured.setdefault(condition, []).append((variation, removed))
                idle = set(fault.cure) & set(fault.verdict.outcome.passes) - set(
                    verdict.outcome.passes
                )
                if idle and condition.op != PROGRAM:
                    to_match.add(condition)
            elif not verdict.wrong:
                continue
            elif verdict.signature != fault.verdict.signature or not fault.blame_holds(
                variation, verdict
            ):
                unmasked.setdefault(condition, removed)
            else:
                for each in removed:
                    cured.pop(each, None)
                    unmasked.pop(each, None)
                if not added:
                    program, plainer = variation, Plainer(variation)
                break
    trigger.program = program
    present = conditions_of(program).keys()
    # A cure that also takes away an essential condition proves nothing about this one.
    proofs: list[tuple[set[Condition], Condition, ProgramConfig | None]] = [
        (removed & present, condition, variation)
        for condition, results in cured.items()
        for variation, removed in results
    ]
    # Other shapes often give one fault another symptom. Another attribute seldom does.
    proofs += [
        (removed & present, condition, None)
        for condition, removed in unmasked.items()
        if not cured or _is_attribute(program, condition)
    ]
    for removed, condition, cure in sorted(proofs, key=lambda proof: len(proof[0])):
        if condition in present and removed.isdisjoint(trigger.cures):
            trigger.cures[condition] = cure
    telling = {each for each in trigger.cures if each not in to_match}
    essential = telling if any(each.op != PROGRAM for each in telling) else set(trigger.cures)
    trigger.cures = {each: trigger.cures[each] for each in present if each in essential}
    trigger.implied = [each for each in present if each in cured and each not in trigger.cures]
    if all(each.op == PROGRAM for each in trigger.cures):
        trigger.remarks = _remarks(fault, program)
    return trigger


def _with_stand_ins(fault: Fault, trigger: Trigger) -> ProgramConfig:
    """An op that a harmless one can replace is only a neighbour, whatever is odd about it."""
    program = trigger.program
    if program.precision == "int8":  # These only carry the scales, in one form or another.
        trigger.incidental = {index for index, op in enumerate(program.ops) if is_quantiser(op)}
    for index in reversed(range(len(program.ops))):
        if len(trigger.incidental) >= len(program.ops) - 1:
            break
        if program.ops[index].type == "relu":
            changed: ProgramConfig | None = edits.with_sibling(program, index, "tanh")
        else:
            changed = edits.with_stand_in(program, index, fault.examiner.truth(program).tensors[0])
        for variation in valid(program, [changed] if changed else []):
            verdict = fault.trial(variation)
            alike = verdict.wrong and verdict.signature == fault.verdict.signature
            if alike and fault.blame_holds(variation, verdict):
                program = variation
                trigger.incidental.add(index)
    return program


def _is_attribute(program: ProgramConfig, condition: Condition) -> bool:
    return condition.op != PROGRAM and condition.text in op_conditions(
        program.ops[condition.op], []
    )


def _remarks(fault: Fault, program: ProgramConfig) -> dict[Condition, ProgramConfig]:
    remarks = {}
    for index, op in enumerate(program.ops):
        changes = {
            f"{slot} is {'a weight' if names[0] in program.weights else 'fed'}": edits.with_role(
                program, names[0], names[0] not in program.weights
            )
            for slot, names in list(op.inputs.items())[1:]
            if names[0] in edits.leaves_of(program)
        }
        for name, attribute in (
            DECLARATIONS[op.type].attributes.items() if op.type in DECLARATIONS else ()
        ):
            value = op.attrs.get(name, attribute.default)
            if isinstance(value, bool) and not attribute.fixed:
                text = f"{name} is {'set' if value else 'off'}"
                changes[text] = edits.with_attribute(program, index, name, not value)
        for text, changed in changes.items():
            for variation in valid(program, [changed]):
                verdict = fault.trial(variation)
                if verdict.status == "right" and set(fault.cure) <= set(verdict.outcome.passes):
                    remarks[Condition(index, text)] = variation
    return remarks


def find_siblings(fault: Fault, trigger: Trigger) -> None:
    """A sibling shares the fault if it fails in the op's place, and the same change cures it."""
    program = trigger.program
    kernels = fault.examiner.sandbox.inventory.kernels
    cure = next(filter(None, trigger.cures.values()), None)
    for index, op in enumerate(program.ops):
        swappable = (
            op.type in DECLARATIONS and not is_quantiser(op) and index not in trigger.incidental
        )
        family = DECLARATIONS[op.type].family if swappable else None
        siblings = [
            name for name, each in DECLARATIONS.items() if each.family == family and name != op.type
        ]
        siblings.sort(key=lambda name: (name in kernels) != (op.type in kernels))
        sharing = []
        for sibling in siblings[:MAX_SIBLINGS]:
            for swapped in valid(program, [edits.with_sibling(program, index, sibling)]):
                verdict = fault.trial(swapped)
                if verdict.status == "right":
                    trigger.harmless.setdefault(index, sibling)
                elif verdict.wrong and verdict.signature == fault.verdict.signature:
                    cures = valid(cure, [edits.with_sibling(cure, index, sibling)]) if cure else ()
                    if fault.blame_holds(swapped, verdict) and not any(
                        fault.trial(each).wrong for each in cures
                    ):
                        sharing.append(sibling)
        trigger.siblings.append(sharing)
