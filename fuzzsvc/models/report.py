"""What a check says of a model. The store keeps this as JSON, so a new field needs a default."""

from typing import Literal

from pydantic import BaseModel, computed_field

from fuzzsvc.oracles.values import Symptom

Result = Literal["sound", "faulty", "undecided"]


class ModelInput(BaseModel):
    name: str
    shape: list[int]  # A dynamic dimension is -1.
    dtype: str


class ModelSummary(BaseModel):
    format: Literal["native", "legacy"]
    ops: int
    weight_bytes: int
    inputs: list[ModelInput]
    outputs: int


class Place(BaseModel):
    """One op of the model."""

    position: int  # From 1, among its ops without inputs and weights.
    op: str
    layer: str = ""  # As the export has recorded it.
    weights: list[str] = []
    holds: list[str] = []  # For an `if` or `while`, the types of the ops within.


class GrowthPoint(BaseModel):
    position: int
    op: str
    layer: str = ""
    error: float  # The largest error of its result, as a share of the largest right value.


class ModelFault(BaseModel):
    symptom: Symptom
    places: list[Place]  # The fewest ops that show it, where it first shows.
    where: str  # The same, in one line.
    variant_id: int | None = None  # If None, `detail` says why triage has not got that far.
    finding: int | None = None  # The variant's, which the store fills in.
    # Ops in that finding's title that are not among these. The same cause was met in them.
    other_ops: list[str] = []
    detail: str = ""
    own_data: bool = False  # Made-up values do not show it, so its program has the model's.


class ModelWorkaround(BaseModel):
    """Lines with which the whole model was seen to be right."""

    lines: list[str]
    keeps_onednn: bool
    seconds_per_run: float | None = None  # CPU time on one thread.
    seconds_per_run_without_onednn: float | None = None

    @computed_field  # type: ignore[prop-decorator]
    @property
    def statement(self) -> str:
        return "; ".join(self.lines)


class PipelineReport(BaseModel):
    pipeline: str
    result: Result
    symptom: Symptom | None = None
    detail: str = ""
    faults: list[ModelFault] = []
    growth: list[GrowthPoint] = []  # Only where values are wrong.
    workaround: ModelWorkaround | None = None


class ModelReport(BaseModel):
    name: str
    digest: str
    summary: ModelSummary
    runs: list[dict[str, list[int]]] = []  # The shapes of each run's inputs.
    pipelines: list[PipelineReport] = []  # Those that can load its format.
    remarks: list[str] = []
    seconds: float = 0.0

    @computed_field  # type: ignore[prop-decorator]
    @property
    def result(self) -> Result:
        results = {each.result for each in self.pipelines}
        if "faulty" in results:
            return "faulty"
        return "sound" if results == {"sound"} else "undecided"
