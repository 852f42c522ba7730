"""Puts a model or a piece of it on disk, where the sandbox's children load it."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

from fuzzsvc.formats.parameters import parameter_parts
from fuzzsvc.ir.pipelines import REFERENCE, Pipeline
from fuzzsvc.ir.tensor import Array
from fuzzsvc.models.graphs.graph import Feeds, Piece
from fuzzsvc.models.model import Model
from fuzzsvc.runner.encoding import SavedRuns
from fuzzsvc.runner.errors import Exhausted
from fuzzsvc.runner.outcome import Outcome
from fuzzsvc.runner.sandbox import Sandbox

PLAIN_SECONDS = 300.0
ACTIVATION_BYTES = 8 * 2**30  # Of address space. What a model's tensors take is not known before.
WEIGHT_COPIES = 6  # Passes fold them, and oneDNN reorders them.

Change = Callable[[Array], Array]


class Runner:
    def __init__(self, model: Model, sandbox: Sandbox, folder: Path) -> None:
        self.model, self.sandbox = model, sandbox
        self._folder = folder
        self._written: dict[Path, tuple[str, ...]] = {}  # The weights in each file.

    def run(
        self,
        piece: Piece,
        runs: Sequence[Feeds],
        pipeline: Pipeline = REFERENCE,
        time_limit: float = PLAIN_SECONDS,
        change: Change | None = None,
        **options: Any,
    ) -> Outcome:
        """`change` is made to each weight. Raises Exhausted."""
        graph = self.model.graph
        path = self._folder / ("piece.json" if graph.format == "native" else "piece.pdmodel")
        try:
            path.write_bytes(graph.write(piece, plain=not pipeline.optimised))
            saved = SavedRuns(graph.format, path, self._weights(piece, change), runs)
        except OSError as error:
            raise Exhausted("disk", f"the temporary folder takes no model: {error}") from None
        memory = ACTIVATION_BYTES + WEIGHT_COPIES * self.model.summary.weight_bytes
        outcome = self.sandbox.run_saved(saved, pipeline, time_limit, memory, **options)
        if outcome.exhausted:
            raise outcome.exhausted
        return outcome

    def _weights(self, piece: Piece, change: Change | None) -> Path:
        """The whole model's are written once, and a piece's once for all its trials."""
        names = tuple(sorted(piece.weights))
        is_whole = len(names) == len(self.model.weights)
        path = self._folder / ("changed" if change else "whole" if is_whole else "piece")
        if change or self._written.get(path) != names:
            self._written.pop(path, None)
            path.unlink(missing_ok=True)
            if names or self.model.format == "legacy":  # Paddle 3 refuses an empty file.
                with path.open("wb") as file:
                    for values in map(self.model.weights.__getitem__, names):
                        file.writelines(parameter_parts(change(values) if change else values))
            self._written[path] = names
        return path
