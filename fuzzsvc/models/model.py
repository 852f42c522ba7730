"""A saved model that has been vetted, with the inputs that it is to be run on."""

import hashlib
import json
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from functools import cached_property

from fuzzsvc.formats.parameters import read_parameters
from fuzzsvc.ir.errors import InvalidProgram
from fuzzsvc.models import inputs, limits
from fuzzsvc.models.errors import InvalidModel
from fuzzsvc.models.graphs.graph import Feeds, Graph
from fuzzsvc.models.graphs.legacy import LegacyGraph
from fuzzsvc.models.graphs.native import NativeGraph
from fuzzsvc.models.report import ModelInput, ModelSummary

NATIVE, LEGACY, WEIGHTS, SHAPES = "model.json", "model.pdmodel", "model.pdiparams", "shapes.txt"
# What reading damaged JSON or protocol buffers can raise.
DAMAGE = (ValueError, LookupError, TypeError, AttributeError, OverflowError, RecursionError)


def run_file(number: int) -> str:
    return f"run{number}.npz"


class Model:
    def __init__(self, files: Mapping[str, bytes], names: Mapping[str, str] | None = None) -> None:
        """`names` are what the user calls the files, for messages. Raises InvalidModel."""
        self.files = files
        self._names = names or {}
        with self._reading(NATIVE if NATIVE in files else LEGACY) as content:
            self.graph = _read_graph(content, NATIVE in files)
        self.format = self.graph.format
        with self._reading(WEIGHTS) as content:
            self.weights = self._read_weights(content)  # Views of the file's bytes.
        self.runs: list[Feeds] = []
        while run_file(len(self.runs)) in files:
            with self._reading(run_file(len(self.runs))) as content:
                self.runs.append(inputs.read_run(content, self.graph.inputs))
                self._require_few_inputs([])
        options = files.get(SHAPES, b"").decode().splitlines()
        self.shapes = inputs.read_shapes(options, self.graph.inputs)
        self._require_few_inputs(self.shapes or [{}] * (not self.runs))

    @cached_property
    def digest(self) -> str:
        parts = {name: hashlib.sha256(each).hexdigest() for name, each in self.files.items()}
        return hashlib.sha256(json.dumps(parts, sort_keys=True).encode()).hexdigest()

    @cached_property
    def summary(self) -> ModelSummary:
        return ModelSummary(
            format=self.format,
            ops=len(self.graph.ops),
            weight_bytes=sum(each.nbytes for each in self.weights.values()),
            inputs=[
                ModelInput(name=name, shape=list(shape), dtype=dtype)
                for name, (shape, dtype) in self.graph.inputs.items()
            ],
            outputs=len(self.graph.outputs),
        )

    @contextmanager
    def _reading(self, file: str) -> Iterator[bytes]:
        try:
            yield self.files.get(file, b"")
        except (InvalidModel, InvalidProgram) as error:
            reason = error.reason if isinstance(error, InvalidProgram) else error
            raise InvalidModel(f"{self._names.get(file, file)}: {reason}") from None

    def _read_weights(self, content: bytes) -> Feeds:
        if self.graph.weights and WEIGHTS not in self.files:
            raise InvalidModel("this file, which holds the weights, is missing")
        if any(size < 0 for each in self.graph.weights.values() for size in each.shape):
            raise InvalidModel("the model gives one of the weights a dynamic shape")
        return read_parameters(content, self.graph.weights)

    def _require_few_inputs(self, shapes: list[inputs.Shapes]) -> None:
        if (count := len(self.runs) + len(shapes)) > limits.MAX_RUNS:
            raise InvalidModel(f"{count} runs are over the limit of {limits.MAX_RUNS}")
        types = self.graph.inputs
        size = sum(each.nbytes for run in self.runs for each in run.values())
        size += sum(inputs.bytes_of(next(inputs.guessed_shapes(types, s)), types) for s in shapes)
        limits.require_size("the inputs", size, limits.MAX_INPUT_BYTES)


def _read_graph(content: bytes, native: bool) -> Graph:
    try:
        return NativeGraph(content) if native else LegacyGraph(content)
    except InvalidModel:
        raise
    except DAMAGE as error:
        raise InvalidModel(
            f"it is cut short, damaged or no Paddle model ({type(error).__name__}: {error!s:.200})"
        ) from None
