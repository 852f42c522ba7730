"""The narrowest lines on `config` that cure a piece, and their union over a model's pieces."""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

from fuzzsvc.ir.pipelines import Pipeline
from fuzzsvc.models.diagnosis.locating import Located
from fuzzsvc.runner import logs
from fuzzsvc.runner.inventory import Inventory
from fuzzsvc.transform.variations import shorter
from fuzzsvc.triage import workaround
from fuzzsvc.triage.fault import SWITCH
from fuzzsvc.triage.records.cause import Cost


class Measure(NamedTuple):
    """One thing that a user gives up."""

    cost: Cost
    calls: tuple[str, ...] = ()
    plain_op: str = ""  # One call must name all such ops, since a second would undo the first.


Remedy = frozenset[Measure]


class Remedies:
    def __init__(self, inventory: Inventory, pipeline: Pipeline) -> None:
        self._pipeline = pipeline
        self._version = inventory.environment["paddle_version"]
        self._passes = [each for each in inventory.passes[pipeline.name] if not SWITCH.search(each)]
        self.onednn_off = Measure(*workaround.onednn_off(self._version))
        self.last_resorts = [
            frozenset([Measure(*each)]) for each in workaround.last_resorts(pipeline, self._version)
        ]

    def lines(self, remedy: Remedy) -> list[str]:
        ops = sorted(each.plain_op for each in remedy if each.plain_op)
        kernels = workaround.plain_kernels(ops, self._version).calls if ops else ()
        # The legacy pipeline gets a new list of passes when oneDNN is switched off.
        return [*(call for each in sorted(remedy, reverse=True) for call in each.calls), *kernels]

    def applied(self, remedy: Remedy) -> Pipeline:
        return self._pipeline.with_statement("; ".join(self.lines(remedy)))

    def cheapest(self, piece: Located, taken: Remedy) -> Remedy | None:
        """What cures these ops, on top of what is taken already."""

        def cures(remedy: Remedy) -> bool:
            verdict = piece.verdict(self.applied(taken | remedy))
            return verdict.judged and not verdict.wrong

        def deletion_cures(passes: Iterable[str]) -> bool:
            return cures(_deleting(passes))

        outcome = piece.verdict(self.applied(taken)).outcome
        # The last pass to rewrite them goes first, which leaves the earlier fusions in place.
        fired = (*logs.unfinished_pass(outcome.log) * outcome.failed_loading, *outcome.passes[::-1])
        singles = (_deleting([each]) for each in fired if each in self._passes)
        if single := next(filter(cures, singles), None):
            return single
        if deletion_cures(passes := tuple(self._passes)):
            while fewer := next(filter(deletion_cures, shorter(passes)), None):
                passes = fewer
            return _deleting(passes)
        others = list(self._beyond_passes(piece))
        # With the fused ops, their kernels may have to go too.
        both = (each | _deleting(filter(self._passes.__contains__, fired)) for each in others)
        ladder = sorted([*others, *both], key=lambda each: max(each).cost)
        return next(filter(cures, ladder), None)

    def _beyond_passes(self, piece: Located) -> Iterator[Remedy]:
        if self._pipeline.onednn and len(piece.trials.runs) > 1:
            yield frozenset([Measure(*workaround.cache_capacity(1, self._version))])
        if self._pipeline.onednn and not self._pipeline.pir:
            types = dict.fromkeys(piece.trials.graph.ops[n].type for n in piece.positions[::-1])
            kernels = [Measure(Cost.SOME_KERNELS, plain_op=each) for each in types]
            yield from (frozenset([each]) for each in kernels)
            yield frozenset(kernels)
        yield from self.last_resorts


def _deleting(passes: Iterable[str]) -> Remedy:
    return frozenset(Measure(*workaround.deletion([each])) for each in passes)
