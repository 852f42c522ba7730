"""The ops and passes that a job names: whether it has reached them and, if not, why."""

from collections import Counter
from collections.abc import Iterator, Sequence

from fuzzsvc.runner.inventory import Inventory
from fuzzsvc.search.coverage import reasons
from fuzzsvc.search.coverage.report import Aim, Tally, kernel_hits
from fuzzsvc.search.plan import Plan

UNREACHED = "unreached"  # In a tally: by name, what kept one search from it.


def is_reached(name: str, pipelines: Sequence[str], tally: Tally) -> bool:
    """An op that only passes write is reached when its kernel runs."""
    return bool(tally.get(("coverage", "ops", name))) or any(
        tally.get(("coverage", "passes", each, name)) or kernel_hits(tally, each)[name]
        for each in pipelines
    )


def obstacles(
    plan: Plan, targets: Sequence[Aim], inventory: Inventory, tally: Tally
) -> Iterator[tuple[str, str, str]]:
    """Keys for the tally. A name gets none if more programs might still have reached it."""
    for name in (*plan.ops, *plan.passes):
        if is_reached(name, plan.pipelines, tally):
            continue
        stated = [
            _pass_obstacle(name, pipeline, inventory)
            if name in plan.passes
            else reasons.UNREACHABLE_KERNELS.get(pipeline, {}).get(name)
            for pipeline in plan.pipelines
        ]
        aimed = {each.name for each in targets if name in (*each.ops, *each.passes)}
        met = _met_by(aimed, tally)
        if reason := met or (all(stated) and "; ".join(dict.fromkeys(map(str, stated)))):
            yield UNREACHED, name, reason


def _pass_obstacle(name: str, pipeline: str, inventory: Inventory) -> str | None:
    if name not in inventory.passes.get(pipeline, ()):
        return reasons.UNLISTED_PASSES.get(pipeline, {}).get(name, f"{pipeline} does not list it")
    if name in reasons.AVX512_PASSES and "AVX512" not in inventory.environment["instruction_set"]:
        return "it needs a CPU with AVX-512"
    return reasons.UNREACHABLE_PASSES.get(pipeline, {}).get(name)


def _met_by(targets: set[str], tally: Tally) -> str | None:
    """What became of the programs of a target that had none of them checked."""
    stopped = {name for name in targets if not tally.get(("targets", name, "checked"))}
    unjudged: Counter[str] = Counter()
    for key, count in tally.items():
        if key[0] == "unjudged" and key[1] in stopped:
            unjudged[key[2]] += int(count)
    if unjudged:
        return unjudged.most_common(1)[0][0]
    steered = any(tally.get(("targets", name, "steered")) for name in stopped)
    return "its programs hold the trigger of a known fault" if steered else None
