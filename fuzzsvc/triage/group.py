"""Which variants share a cause. That depends on their stored evidence alone, not on their order."""

import re
from collections import defaultdict
from collections.abc import Hashable, Iterable, Mapping
from dataclasses import dataclass

from fuzzsvc.ops.catalog import DECLARATIONS
from fuzzsvc.runner import sources
from fuzzsvc.triage.records.cause import Cause, Signature
from fuzzsvc.triage.records.conditions import PROGRAM, Condition

ROLES = ("given", "fed", "weight")
OPERAND_IN_NAME = re.compile("^[xy]_|_[xy]$")  # As Paddle names attributes: trans_x, trans_y.


def general(cause: Cause, condition: Condition) -> Condition:
    """One oversight shows in any op, for X and for Y alike, and for each unusual data type."""
    if condition.kind == "other-channels-last":  # What it leaves behind knows no bounds of models.
        return Condition(0, "channels-last")
    subject = OPERAND_IN_NAME.sub("", condition.subject)
    if condition.kind in ("trait", "unit-trait"):
        # A label means one thing only among the ops that are declared together.
        declaration = DECLARATIONS.get(cause.ops[condition.op].types[0])
        subject = declaration.traits.__module__ if declaration and declaration.traits else ""
    elif condition.kind in (*ROLES, "rank", "data-type"):
        subject = ""
    value = "" if condition.kind == "data-type" else condition.value
    return Condition(min(condition.op, 0), condition.kind, subject, value)


@dataclass(frozen=True)
class Profile:
    """What grouping looks at, worked out once."""

    side: tuple[bool, bool]  # Whether oneDNN is innocent, and whether the plain run is wrong.
    sites: frozenset[str]  # Files, which may hold several kernels or passes.
    site_names: frozenset[str]
    checks: frozenset[str]
    shared_code: frozenset[Hashable]  # What it may have in common with a fault at another site.
    signatures: frozenset[Signature]
    needs: frozenset[Condition]
    cures: frozenset[Condition]  # Taking away any of these cures its program.
    form: Hashable  # What stands in for the conditions of a trigger that has none on its ops.
    handover: bool
    spreads: bool
    cost_sources: frozenset[Hashable]  # Of a slowdown or memory growth. They alone group it.

    @property
    def is_specific(self) -> bool:
        """Whether its trigger singles out some of the programs that reach its site."""
        return any(each.kind != "precision" for each in self.needs)


def profile(cause: Cause) -> Profile:
    culprits, focus = cause.culprits.values(), cause.ops[cause.focus]
    signatures = frozenset(each for culprit in culprits for each in culprit.signatures)
    # A check elsewhere only notices the damage, and notices that of other faults too.
    checks = frozenset(
        each.check
        for culprit in culprits
        for each in culprit.signatures
        if "/onednn/" in each.check or each.check.partition(":")[0] == culprit.site.source
    )
    loading = [each for each in culprits if each.signatures[0].while_loading]
    # No data have been touched while loading, so a crash there is as definite as a failed check.
    checks |= {each.site.function for each in loading if each.site.function}
    in_executor = cause.site.kind == "executor"
    sites = {
        _site_key(each.site.kind, each.site.source or each.site.name, cause) for each in culprits
    }
    repeated = any(cause.ops[each].family == focus.family for each in focus.producers)
    form = focus.family if cause.site.kind == "pass" else None, repeated and not cause.handover
    # Beside another condition, an operand's role only decides which pass meets the fault.
    needs = [each for each in cause.conditions if each.kind not in ("fed", "weight")]
    needs = needs or cause.conditions
    # Siblings are kernels of one family, or passes that fuse the same op for the same reason.
    anchors = {cause.ops[each.op].family for each in needs if each.op != PROGRAM}
    kinds = [*focus.types, *[f"any {focus.family}"] * (len(focus.types) > 1)]
    in_pass = any(each.passes for each in culprits)
    reason = frozenset(anchors) or repeated
    has_reason = reason or focus.singled_out or not in_pass
    shared_code: set[Hashable] = {(in_pass, each, reason) for each in kinds if has_reason}
    shared_code |= checks | {each.site.function for each in culprits if each.site.function}
    shared_code |= {each.signatures[0].check for each in loading} - {""}
    if anchors:  # A fused kernel repeats the code of the one that it extends.
        kernels = (each.kernel.removeprefix("fused_") for each in culprits if each.kernel)
        shared_code |= {(sources.kernel_name(name), frozenset(anchors)) for name in kernels}
    # That some operand happens to be given, or a weight, says nothing of another.
    unstated = (*cause.preconditions, *cause.implied, *cause.accidents)
    cures = (*cause.conditions, *(each for each in unstated if each.kind not in ROLES))
    return Profile(
        side=(cause.onednn_innocent, "reference" in cause.culprits),
        sites=frozenset(sites),
        site_names=frozenset(each.site.name for each in culprits),
        checks=checks,
        shared_code=frozenset(shared_code),
        signatures=signatures,
        needs=frozenset(general(cause, each) for each in needs),
        cures=frozenset(general(cause, each) for each in cures),
        form=None if in_executor else form,
        handover=cause.handover,
        spreads=cause.spreads,
        cost_sources=_cost_sources(cause),
    )


def _cost_sources(cause: Cause) -> frozenset[Hashable]:
    """What is made or kept for each shape is so in every kernel. All else lies in one place."""
    if not cause.cost:
        return frozenset()
    if use := frozenset(each for each in cause.conditions if each.op == PROGRAM):
        return frozenset({(cause.cost, use)})
    # Each kernel asks for its reorders for a reason of its own.
    primitive = "" if cause.primitive.startswith("reorder,") else cause.primitive
    places = filter(None, (cause.site.source or cause.site.name, primitive))
    return frozenset((cause.cost, each) for each in places)


def _site_key(kind: str, place: str, cause: Cause) -> str:
    """The translator has one file, but a function for each kind of op."""
    return f"{kind} {cause.ops[cause.focus].family}" if kind == "translator" else place


def same_cause(first: Profile, second: Profile) -> bool:
    """At one site or in shared code, and what cures either also cures the other."""
    if first.cost_sources or second.cost_sources:
        return not first.cost_sources.isdisjoint(second.cost_sources)
    if first.side != second.side:
        return False
    if same_site := not first.sites.isdisjoint(second.sites):
        if not first.checks.isdisjoint(second.checks):
            return True
    elif first.shared_code.isdisjoint(second.shared_code):
        return False
    if first.handover != second.handover:
        return False
    if not (first.needs <= second.cures and second.needs <= first.cures):
        return False
    if first.is_specific and second.is_specific:
        named_alike = same_site and not first.site_names.isdisjoint(second.site_names)
        return named_alike or _fail_alike(first, second)
    # With nothing on its ops to take away, a trigger has only its form and symptom to show.
    shared = first.signatures & second.signatures
    # A graph that fails one check while loading is spoilt alike, whichever op reads the damage.
    definite = any(each.while_loading and each.check for each in shared)
    return bool(shared) and (first.form == second.form or not same_site or definite)


def widens(wide: Profile, narrow: Profile) -> bool:
    """It fails alike at the same site, without a condition that the other seemed to need."""
    if wide.side != narrow.side or wide.cost_sources or narrow.cost_sources:
        return False
    if narrow.handover and wide.spreads:
        # What spoils any two ops spoils one that reads the other, so no experiment parts them.
        return wide.is_specific and wide.needs == narrow.needs
    if wide.handover != narrow.handover:
        return False
    if wide.sites.isdisjoint(narrow.sites) or not wide.needs <= narrow.cures:
        return False
    return wide.is_specific and _fail_alike(wide, narrow)


def _fail_alike(first: Profile, second: Profile) -> bool:
    ours, theirs = (set(map(_symptom, one.signatures)) for one in (first, second))
    return not ours.isdisjoint(theirs)


def _symptom(signature: Signature) -> tuple[str, bool]:
    """A failed shape check is how the next op reports a wrong shape."""
    passed_on = signature.is_shape_check and not signature.while_loading
    return "wrong" if passed_on else signature.kind, signature.while_loading


def groups(profiles: Mapping[int, Profile]) -> list[set[int]]:
    """The variants of each cause."""
    group_of = {key: {key} for key in profiles}

    def join(first: int, second: int) -> None:
        united = group_of[first] | group_of[second]
        group_of.update(dict.fromkeys(united, united))

    pairs = [(key, other) for key in profiles for other in profiles if key != other]
    for key, other in pairs:
        if other not in group_of[key] and same_cause(profiles[key], profiles[other]):
            join(key, other)
    # A narrow trigger may lie within two wide ones, and must not make one cause of them.
    wider = defaultdict(set)
    for key, other in pairs:
        if other not in group_of[key] and widens(profiles[other], profiles[key]):
            wider[min(group_of[key])].add(other)
    for key, others in wider.items():
        join(key, min(others, key=lambda other: sorted(profiles[other].needs)))
    return list({min(each): each for each in group_of.values()}.values())


def neighbourhood(start: Iterable[int], profiles: Mapping[int, Profile]) -> dict[int, Profile]:
    """The variants whose grouping can depend on these. There are few, however many are stored."""
    found = {key: profiles[key] for key in start}
    pending = list(found.values())
    while pending:
        one = pending.pop()
        for key, other in profiles.items():
            if key not in found and (
                same_cause(one, other) or widens(one, other) or widens(other, one)
            ):
                found[key] = other
                pending.append(other)
    return found


def same_blame(known: Cause, new: Cause) -> bool:
    """On every pipeline where the new one fails, so that the same workarounds cure it.

    One in a Paddle 3 model is never the same as one that took a legacy model.
    """
    return not (new.native and known.needs_legacy_model) and all(
        (old := known.culprits.get(pipeline))
        and (old.site.name, old.passes) == (culprit.site.name, culprit.passes)
        for pipeline, culprit in new.culprits.items()
    )


def same_variant(known: Cause, new: Cause) -> bool:
    """The new one adds nothing, so it is one more occurrence."""
    return (
        known.conditions == new.conditions
        and len(known.ops) == len(new.ops)
        and all(old.accepts(op.types[0]) for old, op in zip(known.ops, new.ops, strict=True))
        and same_blame(known, new)
        and all(
            culprit.signatures[0] in known.culprits[pipeline].signatures
            for pipeline, culprit in new.culprits.items()
        )
        and same_cause(profile(known), profile(new))
    )
