"""The ways in which a predictor can be set up to run a program."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Literal, get_args

# Those that a job can ask for.
PipelineName = Literal["legacy", "pir", "legacy-cpu"]
PIPELINES: tuple[PipelineName, ...] = get_args(PipelineName)
DEFAULT_PIPELINES: tuple[PipelineName, ...] = ("legacy", "pir")
# What a predictor is given: a `.pdmodel`, a Paddle 3 `.json`, or a `.pdmodel` to turn into PIR.
ModelFormat = Literal["legacy", "native", "translated"]
# What it takes to meet a fault, widest first: the public API, `paddle.jit.save` and an untouched
# Config; also a call on that Config; or a `.pdmodel`.
Reach = Literal["default", "opt-in", "legacy-model"]
REACHES: tuple[Reach, ...] = get_args(Reach)


@dataclass(frozen=True, slots=True)
class Pipeline:
    """A program brings its own precision and settings. The last three fields are interventions."""

    name: str  # For display and storage.
    pir: bool
    onednn: bool
    optimised: bool = True
    deleted_passes: frozenset[str] = frozenset()
    statement: str = ""  # Run on `config` last, just as a user would add it.
    translated: bool = False  # PIR gets a `.pdmodel` even if the program has a Paddle 3 form.

    def without(self, passes: Iterable[str]) -> "Pipeline":
        return replace(self, deleted_passes=self.deleted_passes.union(passes))

    def with_statement(self, statement: str) -> "Pipeline":
        return replace(self, statement=statement)

    def without_onednn(self) -> "Pipeline":
        return replace(PIR_CPU, translated=self.translated) if self.pir else LEGACY_CPU

    def through_translator(self) -> "Pipeline":
        return replace(self, translated=self.pir)


REFERENCE = Pipeline("reference", pir=False, onednn=False, optimised=False)
LEGACY = Pipeline("legacy", pir=False, onednn=True)
PIR = Pipeline("pir", pir=True, onednn=True)
LEGACY_CPU = Pipeline("legacy-cpu", pir=False, onednn=False)
PIR_CPU = Pipeline("pir-cpu", pir=True, onednn=False)
BY_NAME = {each.name: each for each in (REFERENCE, LEGACY, PIR, LEGACY_CPU, PIR_CPU)}
