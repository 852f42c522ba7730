"""Whether two diagnoses have one cause."""

from itertools import product

from fuzzsvc.triage.cause import Cause, Culprit, TriggerOp
from fuzzsvc.triage.conditions import CHANNELS_LAST, PROCESS_WIDE


def same_variant(first: Cause, second: Cause) -> bool:
    """The second adds nothing to the first, so it is one more occurrence."""
    return (
        same_blame(first, second)
        and second.culprits.keys() <= first.culprits.keys()
        and first.conditions == second.conditions
        and len(first.ops) == len(second.ops)
        and all(
            new.types[0] in old.types and old.conditions == new.conditions
            for old, new in zip(first.ops, second.ops, strict=True)
        )
        and (_has_conditions(first) or _same_signature(first, second))
    )


def same_cause(first: Cause, second: Cause) -> bool:
    """They belong in one finding, as its variants."""
    if not same_blame(first, second):
        return False
    if PROCESS_WIDE.intersection(first.conditions, second.conditions):
        return _nested(set(first.conditions), set(second.conditions))
    if not _nested(set(first.conditions), set(second.conditions)):
        return False
    if any(_same_anchor(*pair, first, second) for pair in product(first.ops, second.ops)):
        return True
    # Nothing about the ops themselves is odd in one of them, so no change to them cures both.
    plain = not all(any(op.conditions for op in each.ops) for each in (first, second))
    shared = set(first.conditions) & set(second.conditions)
    return plain and _same_ops(first, second) and (bool(shared) or _same_signature(first, second))


def same_blame(first: Cause, second: Cause) -> bool:
    if first.onednn_innocent != second.onednn_innocent:
        return False
    if ("reference" in first.culprits) != ("reference" in second.culprits):
        return False
    shared = first.culprits.keys() & second.culprits.keys()
    if not shared:  # One kernel serves both pipelines, but their passes are separate code.
        return not any(each.cure for cause in (first, second) for each in cause.culprits.values())
    return any(_same_culprit(first.culprits[name], second.culprits[name]) for name in shared)


def _same_culprit(first: Culprit, second: Culprit) -> bool:
    if not (first.cure and second.cure):
        return not (first.cure or second.cure)
    return bool(_passes(first.cure) & _passes(second.cure))


def _passes(names: list[str]) -> set[str]:
    return {name.replace("mkldnn", "onednn") for name in names}


def _same_anchor(first: TriggerOp, second: TriggerOp, *causes: Cause) -> bool:
    """Two ops that the same change cures. Their neighbours may differ."""
    ours, theirs = set(first.conditions), set(second.conditions)
    if not (ours and theirs and _nested(ours, theirs)):
        return False
    if not set(first.types).isdisjoint(second.types):
        return True
    # A layout is handed from op to op by the executor, whichever kernel brought it in.
    between_kernels = all(
        len(cause.ops) > 1 and not any(each.cure for each in cause.culprits.values())
        for cause in causes
    )
    return between_kernels and CHANNELS_LAST in ours & theirs


def _same_ops(first: Cause, second: Cause) -> bool:
    fewer, more = sorted((first.ops, second.ops), key=len)
    return all(any(set(op.types) & set(other.types) for other in more) for op in fewer)


def _same_signature(first: Cause, second: Cause) -> bool:
    signatures = [
        {(name, each.signature) for name, each in cause.culprits.items()}
        for cause in (first, second)
    ]
    return not signatures[0].isdisjoint(signatures[1])


def _has_conditions(cause: Cause) -> bool:
    return bool(cause.conditions or any(op.conditions for op in cause.ops))


def _nested(first: set[str], second: set[str]) -> bool:
    return first <= second or second <= first
