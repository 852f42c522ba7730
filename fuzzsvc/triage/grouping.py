"""Whether two diagnoses have one cause. docs/triage.md gives the reasons for each rule."""

import re
from itertools import product

from fuzzsvc.triage.cause import Cause, Culprit, TriggerOp
from fuzzsvc.triage.conditions import (
    CHANNELS_LAST,
    EMPTY,
    NEEDED_ELSEWHERE,
    PROCESS_WIDE,
    SHARED_OPERAND,
)

# What differs between two readings of one oversight: the operand, or the choice and its holder.
PARTICULARS = re.compile(r"^[A-Z]\w*(?= is (given|absent|a vector|broadcast))|^\w+_(?=\w+ is $)")
CHOICE = re.compile(r"(?<= is )(?!set$|off$|given$|absent$|broadcast$|negative$|empty$)[a-zA-Z_]+$")
SOURCE_LINE = re.compile(r"error: ([\w.]+:\d+|raised by)")


def same_variant(first: Cause, second: Cause) -> bool:
    """The second adds nothing to the first, so it is one more occurrence."""
    return (
        same_blame(first, second)
        and second.culprits.keys() <= first.culprits.keys()
        and first.conditions == second.conditions
        and len(first.ops) == len(second.ops)
        and all(
            old.accepts(new.types[0]) and old.conditions == new.conditions
            for old, new in zip(first.ops, second.ops, strict=True)
        )
        and bool(first.conditions or _oddities(first) or _signatures(first) & _signatures(second))
    )


def same_cause(first: Cause, second: Cause) -> bool:
    """They belong in one finding, as its variants."""
    ours, theirs = set(first.conditions), set(second.conditions)
    if _same_trap(first, second):
        return True
    if not same_blame(first, second):
        return False
    if PROCESS_WIDE & ours & theirs:
        return True
    if _same_error(first, second):
        return True
    if not (ours <= theirs or theirs <= ours):
        return False
    if _subsumes(first, second) or _subsumes(second, first) or _mirrored(first, second):
        return True
    anchored = any(_same_anchor(*pair) for pair in product(first.ops, second.ops))
    if _blames_pass(first):
        return anchored or _same_slip(first, second)
    smaller, larger = sorted((first, second), key=lambda cause: len(cause.ops))
    if len(smaller.ops) > 1:
        return anchored or _same_handover(first, second)
    # A kernel that is wrong alone explains a larger program only if that has all it takes.
    if len(larger.ops) > 1:
        return anchored and _needs(smaller) <= _needs(larger)
    # If each needs something that the other does without, they are two faults of one kernel.
    return anchored and any(
        _needs(one) <= _needs(other).union(other.ops[0].implied)
        for one, other in ((first, second), (second, first))
    )


def same_blame(first: Cause, second: Cause) -> bool:
    if first.onednn_innocent != second.onednn_innocent:
        return False
    if ("reference" in first.culprits) != ("reference" in second.culprits):
        return False
    shared = first.culprits.keys() & second.culprits.keys()
    if not shared:  # One kernel serves both pipelines, but their passes are separate code.
        return not (_blames_pass(first) or _blames_pass(second))
    return any(_same_culprit(first.culprits[name], second.culprits[name]) for name in shared)


def _same_culprit(first: Culprit, second: Culprit) -> bool:
    """Where it takes several passes to cure a fault, the later ones only fail in their turn."""
    ours, theirs = ("".join(each.cure[:1]).replace("mkldnn", "onednn") for each in (first, second))
    return ours == theirs


def _same_trap(first: Cause, second: Cause) -> bool:
    """Several passes fall, while they work, into one piece of code that they share."""
    traps = [
        {
            (name, each.signature)
            for name, each in cause.culprits.items()
            if each.while_loading and each.cure
        }
        for cause in (first, second)
    ]
    if first.onednn_innocent != second.onednn_innocent or traps[0].isdisjoint(traps[1]):
        return False
    if _oddities(first) or _oddities(second):
        return _oddities(first) == _oddities(second)
    last = first.ops[-1], second.ops[-1]
    return _same_kind(*last) and len(last[0].types) == len(last[1].types) == 1


def _same_anchor(first: TriggerOp, second: TriggerOp) -> bool:
    """One op, which the same change cures. Its neighbours may differ."""
    return bool(first.conditions and second.conditions) and _alike(first, second)


def _alike(first: TriggerOp, second: TriggerOp) -> bool:
    ours, theirs = set(first.conditions), set(second.conditions)
    contained = ours <= theirs.union(second.implied) or theirs <= ours.union(first.implied)
    return contained and _same_kind(first, second)


def _same_kind(first: TriggerOp, second: TriggerOp) -> bool:
    return not (first.incidental or second.incidental or set(first.types).isdisjoint(second.types))


def _mirrored(first: Cause, second: Cause) -> bool:
    """The same ops fail alike, for the other operand or for another of an attribute's choices."""

    def outline(op: TriggerOp) -> set[str]:
        return {PARTICULARS.sub("", CHOICE.sub("", text)) for text in op.conditions}

    pairs = list(zip(first.ops, second.ops, strict=False))
    return (
        len(first.ops) == len(second.ops)
        and bool(_oddities(first))
        and _symptom_kinds(first) == _symptom_kinds(second)
        and all(outline(ours) == outline(theirs) for ours, theirs in pairs)
        and all(_same_kind(ours, theirs) for ours, theirs in pairs if ours.conditions)
    )


def _symptom_kinds(cause: Cause) -> set[str]:
    return {text.partition(":")[0] for _, text in _signatures(cause)}


def _same_slip(first: Cause, second: Cause) -> bool:
    """One pass overlooks one thing, at different places in its pattern or for different ops."""
    if {NEEDED_ELSEWHERE, SHARED_OPERAND} & _oddities(first) & _oddities(second):
        return True  # Who else uses a tensor is no matter of what the ops compute.
    if _oddities(first) or _oddities(second):
        return _oddities(first) == _oddities(second)
    return _same_kind(first.ops[-1], second.ops[-1]) and _fail_alike(first, second)


def _same_handover(first: Cause, second: Cause) -> bool:
    """Each kernel is right alone, so the fault lies in how a tensor gets from one to the next."""
    layouts = [CHANNELS_LAST in _oddities(each) for each in (first, second)]
    if any(layouts):  # The executor keeps the layout, whichever kernel brought it in.
        return all(layouts)
    if all(any(EMPTY in op.conditions for op in each.ops[:-1]) for each in (first, second)):
        return True  # An empty result has no memory for the next kernel to describe.
    if (
        first.conditions
        and first.conditions == second.conditions
        and _alike(first.ops[0], second.ops[0])
    ):
        return _symptom_kinds(first) == _symptom_kinds(second)
    if first.onednn_innocent:  # Plain kernels hand over plain tensors, so the giver is at fault.
        return _alike(first.ops[0], second.ops[0])
    last = first.ops[-1], second.ops[-1]
    alike = first.conditions == second.conditions and _fail_alike(first, second)
    return alike and all(op.producers for op in last) and _alike(*last)


def _same_error(first: Cause, second: Cause) -> bool:
    """One check fails for both, and a pass, a kernel or the trigger links them too."""
    shared = {text for _, text in _signatures(first) & _signatures(second) if "error" in text}
    conditions = [_needs(first), _needs(second)]
    same_trigger = bool(conditions[0]) and conditions[0] == conditions[1]
    if any(map(SOURCE_LINE.match, shared)):
        single = len(first.ops) == len(second.ops) == 1
        return (
            same_trigger
            or _blames_pass(first)
            or (single and _same_kind(first.ops[0], second.ops[0]))
        )
    # oneDNN's own errors name no line, so everything else has to agree.
    return (
        same_trigger
        and bool(_oddities(first) and shared)
        and _signatures(first) == _signatures(second)
    )


def _subsumes(plain: Cause, other: Cause) -> bool:
    """Nothing is odd about the first one's ops, and the other holds them and fails alike."""
    if _oddities(plain) or not set(plain.conditions) <= set(other.conditions):
        return False
    core = [op for op in plain.ops if not op.incidental]
    if not all(any(_same_kind(op, each) for each in other.ops) for op in core):
        return False
    shared = _signatures(plain) & _signatures(other)
    # Wrong values all look alike, so they say nothing against a condition that only one needs.
    equally_plain = plain.conditions == other.conditions and not _oddities(other)
    if equally_plain:
        return bool(plain.conditions) or _fail_alike(plain, other)
    same_pattern = _blames_pass(plain) and len(plain.ops) == len(other.ops)
    return any(text != "wrong" or same_pattern for _, text in shared)


def _oddities(cause: Cause) -> set[str]:
    return {text for op in cause.ops for text in op.conditions}


def _needs(cause: Cause) -> set[str]:
    return _oddities(cause).union(cause.conditions)


def _signatures(cause: Cause) -> set[tuple[str, str]]:
    return {(pipeline, culprit.signature) for pipeline, culprit in cause.culprits.items()}


def _fail_alike(first: Cause, second: Cause) -> bool:
    ours, theirs = ({text for _, text in _signatures(each)} for each in (first, second))
    return not ours.isdisjoint(theirs)


def _blames_pass(cause: Cause) -> bool:
    return any(culprit.cure for culprit in cause.culprits.values())
