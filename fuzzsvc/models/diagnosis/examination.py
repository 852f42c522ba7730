"""One model on one pipeline: every place that goes wrong, and the lines that make it right."""

from collections.abc import Collection, Iterable, Iterator

from fuzzsvc.ir.pipelines import Pipeline
from fuzzsvc.models.diagnosis.handover import is_rounding
from fuzzsvc.models.diagnosis.locating import Located, Positions, fail_alike, failing_part, locate
from fuzzsvc.models.diagnosis.remedies import Remedies, Remedy
from fuzzsvc.models.diagnosis.trials import CONTEXT, Trials
from fuzzsvc.models.report import ModelWorkaround
from fuzzsvc.triage.experiment import Experiments
from fuzzsvc.triage.fault import signature_of
from fuzzsvc.triage.records.cause import Cost

MAX_ROUNDS = 16  # Of locating and getting past a place.


class Examination:
    def __init__(self, trials: Trials, experiments: Experiments, pipeline: Pipeline) -> None:
        self.trials, self.pipeline = trials, pipeline
        self.is_complete = False  # All that is left of the model after its faults is right.
        self._experiments, self._graph = experiments, trials.graph
        self._remedies = Remedies(experiments.sandbox.inventory, pipeline)
        self._excused: set[int] = set()
        self._needed: Remedy = frozenset()
        self._has_place = False  # Some failure has been put down to a fault, or to rounding.
        self._met: set[tuple[str, ...]] = set()

    def faults(self) -> Iterator[Located]:
        """It gets past each by a narrow remedy, or else by feeding the plain result in its place.

        A blunt remedy would hide the faults behind it.
        """
        narrow: Remedy = frozenset()
        left_out: set[int] = set()
        told = set()
        for _ in range(MAX_ROUNDS):
            pipeline = self._remedies.applied(narrow)
            if not (failing := self._failing(pipeline, left_out)):
                self.is_complete = self._is_explained(self.pipeline)
                return
            piece = locate(self.trials, failing, pipeline)
            if self._is_excused(piece, pipeline):
                continue
            # If it is right without the remedies, it is only their own side effect.
            verdict = piece.verdict(self.pipeline)
            kind = self._types(piece.positions), signature_of(verdict)
            if verdict.wrong and kind not in told:
                told.add(kind)
                yield piece
            remedy = self._remedies.cheapest(piece, narrow) or frozenset()
            self._needed |= remedy
            self._has_place = True
            if remedy and max(remedy).cost <= Cost.SOME_KERNELS:
                narrow |= remedy
            else:
                left_out |= self._with_repeats(
                    piece.positions, self._next_fails_too(piece, pipeline)
                )

    def workaround(self) -> ModelWorkaround | None:
        """To be asked after `faults`. No line of it can go."""
        remedy = self._completed(self._needed)
        remedy = remedy or next(filter(self._cures, self._remedies.last_resorts), None)
        if not remedy:
            return None
        for measure in sorted(remedy, reverse=True):
            if self._cures(remedy - {measure}):
                remedy -= {measure}
        if not remedy:  # It has stopped failing, so no line was seen to do anything.
            return None
        off = frozenset([self._remedies.onednn_off])
        seconds = {each: self._seconds_per_run(each) for each in {remedy, off}}
        return ModelWorkaround(
            lines=self._remedies.lines(remedy),
            keeps_onednn=self._keeps_onednn(remedy),
            seconds_per_run=seconds[remedy],
            seconds_per_run_without_onednn=seconds[off],
        )

    def _keeps_onednn(self, remedy: Remedy) -> bool:
        whole = self.trials.verdict(self._graph.steps, self._remedies.applied(remedy))
        return bool(whole.outcome.primitives)

    def _completed(self, remedy: Remedy) -> Remedy | None:
        """A remedy changes which passes and kernels meet the model, and those have faults too."""
        for _ in range(MAX_ROUNDS):
            pipeline = self._remedies.applied(remedy)
            if not (failing := self._failing(pipeline)):
                return remedy if self._cures(remedy) else None
            piece = locate(self.trials, failing, pipeline)
            if not self._is_excused(piece, pipeline):
                if not (more := self._remedies.cheapest(piece, remedy)):
                    break
                remedy |= more
        return None

    def _cures(self, remedy: Remedy) -> bool:
        pipeline = self._remedies.applied(remedy)
        whole = self.trials.verdict(self._graph.steps, pipeline)
        return whole.outcome.completed and not self._failing(pipeline)

    def _failing(self, pipeline: Pipeline, left_out: Collection[int] = ()) -> Positions | None:
        if not left_out and self.trials.verdict(self._graph.steps, pipeline).status == "right":
            return None
        steps = (each for each in self._graph.steps if each not in self._excused)
        return failing_part(self.trials, tuple(n for n in steps if n not in left_out), pipeline)

    def _is_excused(self, piece: Located, pipeline: Pipeline) -> bool:
        """If it only amplifies rounding, or fails only where it is cut. Then it is left out."""
        steps, first, last = self._graph.steps, piece.positions[0], piece.positions[-1]
        around = steps[max(steps.index(first) - CONTEXT, 0) : steps.index(last) + CONTEXT + 1]
        differs = piece.verdict(pipeline).outcome.completed
        if differs and is_rounding(self._experiments, piece, pipeline):
            self._has_place = True
            self._excused |= self._with_repeats(piece.positions)
        elif (
            self._is_explained(pipeline)
            and piece.trials.verdict(around, pipeline).status == "right"
        ):
            self._excused.add(last)
        return last in self._excused

    def _is_explained(self, pipeline: Pipeline) -> bool:
        """Whether the whole model's failure, if any, has been put down to some place."""
        return self._has_place or not self.trials.verdict(self._graph.steps, pipeline).wrong

    def _with_repeats(self, piece: Positions, repeats: bool = False) -> set[int]:
        """Its last op. Once the same ops have failed twice, also all that end such a piece."""
        repeats |= self._types(piece) in self._met
        self._met.add(self._types(piece))
        return self._ends_of_equals(piece) if repeats else {piece[-1]}

    def _next_fails_too(self, piece: Located, pipeline: Pipeline) -> bool:
        """To try the next such place is far quicker than to meet it in a run of the whole."""
        last = piece.positions[-1]
        end = min((n for n in self._ends_of_equals(piece.positions) if n > last), default=last)
        place = tuple(each for each in self._graph.steps if last < each <= end)[-CONTEXT:]
        return fail_alike(piece.trials.verdict(place, pipeline), piece.verdict(pipeline))

    def _ends_of_equals(self, piece: Positions) -> set[int]:
        """The ops that have the type of its last, and are fed by such ops as that one is."""
        graph, types = self._graph, self._types(piece)

        def feeders(position: int) -> set[int]:
            return {each for name in graph.ops[position].reads for each in graph.writers[name]}

        needed = set(self._types(feeders(piece[-1]).intersection(piece)))
        return {
            each
            for each in graph.steps
            if graph.ops[each].type == types[-1] and needed.issubset(self._types(feeders(each)))
        }

    def _types(self, positions: Iterable[int]) -> tuple[str, ...]:
        return tuple(self._graph.ops[each].type for each in positions)

    def _seconds_per_run(self, remedy: Remedy) -> float | None:
        """With one run of each shape, in turn."""
        pipeline, trials = self._remedies.applied(remedy), self.trials
        runs = {tuple(each.shape for each in run.values()): run for run in trials.runs}.values()
        return trials.runner.run(self._graph.whole, list(runs), pipeline, timed=True).run_seconds
