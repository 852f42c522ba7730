"""The English of a model's report."""

from collections.abc import Sequence

from fuzzsvc.models.diagnosis.runs import failure_line
from fuzzsvc.models.graphs.graph import RANDOM_OPS, Graph
from fuzzsvc.models.report import ModelFault, Place
from fuzzsvc.oracles.values import Values, Verdict, is_weak
from fuzzsvc.runner.outcome import Outcome

NOT_REACHED = "the job ended before it was judged"
NOT_TRIAGED = "the job ended before it was cut down"
NO_PROGRAM = "its ops fail in the model's own file, but not when written as a program"
RIGHT_IN_PARTS = (
    "rounding moves its outputs far, so it was judged in parts, each on the right inputs"
)
UNFINISHED = "not every place where it goes wrong could be followed"
NO_GROWTH = "it fails once the results of its ops are fetched, so their errors are not known"
OPS_SHOWN = 6


def failure(verdict: Verdict) -> str:
    outcome = verdict.outcome
    when = "while loading" if outcome.failed_loading else "while running"
    if not outcome.completed:
        kind = "hangs" if outcome.hung else "crashes" if outcome.signal else "raises an error"
        return f"it {kind} {when}" + (f": {failure_line(outcome)}" * (not outcome.hung))
    what = {"wrong-shape": "a wrong shape", "wrong-dtype": "a wrong data type"}
    where = f" in run {verdict.place.run + 1}" if verdict.place else ""
    return f"it gives {what.get(verdict.symptom or '', 'wrong values')}{where}"


def untranslatable(outcome: Outcome) -> str:
    return f"pir cannot load it even without oneDNN: {failure_line(outcome)}"


def doubtful_reference(fault: ModelFault, disputed: bool) -> str:
    whose = "nothing says which side is wrong" if disputed else "the plain CPU kernel is wrong"
    return f"at {fault.where}, {whose}. A workaround only makes the model agree with plain CPU"


def remarks(graph: Graph, right: Values) -> list[str]:
    found = []
    if all(not each.size or is_weak(each) for call in right for each in call):
        found.append(
            "its outputs are empty, constant or not finite on these inputs, which could hide a"
            " fault: give real ones with --inputs"
        )
    if any(op.type in RANDOM_OPS for op in graph.ops):
        found.append("it draws random numbers, so both sides were fed the same draws")
    return found


def fault(graph: Graph, positions: Sequence[int], verdict: Verdict) -> ModelFault:
    assert verdict.symptom
    held = graph.cut(positions).ops  # Also those from which they cannot be parted.
    computing = [each for each in held if not graph.ops[each].type.startswith("builtin.")]
    places = [_place(graph, each) for each in computing if each not in graph.constants]
    return ModelFault(
        symptom=verdict.symptom, places=places, where=_where(graph, places), detail=NOT_TRIAGED
    )


def _place(graph: Graph, position: int) -> Place:
    op = graph.ops[position]
    weights, holds = list(graph.cut([position]).weights), list(dict.fromkeys(op.holds))
    return Place(position=position + 1, op=op.type, layer=op.layer, weights=weights, holds=holds)


def _where(graph: Graph, places: Sequence[Place]) -> str:
    ops = [each.op for each in places]
    if len(ops) > OPS_SHOWN:
        ops[OPS_SHOWN // 2 : -OPS_SHOWN // 2] = ["..."]
    first, last = places[0].position, places[-1].position
    parts = [f"{' -> '.join(ops)} (op {last:,} of {len(graph.ops):,})"]
    if layers := [each.layer for each in places if each.layer]:
        parts.append(f"in {layers[-1]}")
    if weights := [name for each in places for name in each.weights]:
        parts.append(f"with the weight {weights[0]}")
    elif nearest := _weight_before(graph, first - 1):
        parts.append(f"after the weight {nearest}")
    return " ".join(parts)


def _weight_before(graph: Graph, position: int) -> str | None:
    """The last to be used on the way there."""
    names = set(graph.ops[position].reads)
    for op in reversed(graph.ops[:position]):
        if not names.isdisjoint(op.writes):
            names.update(op.reads)
            if own := next(filter(graph.weights.__contains__, op.reads), None):
                return own
    return None
