"""What triage knows about one failure. The store keeps this as JSON, so change it with care."""

from typing import Any, Literal

from pydantic import BaseModel

from fuzzsvc.ir.pipelines import Reach
from fuzzsvc.oracles.values import Symptom
from fuzzsvc.triage.records.cause import Cause

ProgramJson = dict[str, Any]


class Environment(BaseModel):
    paddle_version: str
    paddle_commit: str = ""
    onednn_version: str
    cpu: str
    instruction_set: str  # The best that oneDNN uses on this CPU, in ONEDNN_MAX_CPU_ISA's terms.
    supports_bf16: bool
    threads: int = 1


class GraphOp(BaseModel):
    type: str
    inputs: list[str]
    outputs: list[str]


class Graph(BaseModel):
    """A graph as Paddle holds it between two passes."""

    ops: list[GraphOp]
    shapes: dict[str, list[int]]  # Where known.


class Comparison(BaseModel):
    """The worst output of the worst run. Values are row-major; NaN and infinity are text."""

    output: str
    run: int
    right_shape: list[int]
    actual_shape: list[int]
    right_dtype: str
    actual_dtype: str
    start: int  # Of a large tensor only a window is kept, from this flat index on.
    right: list[float | str]
    actual: list[float | str]
    allowed: list[float | str]  # The error that rounding explains; empty unless shapes agree.


class Measurement(BaseModel):
    """Round by round: the CPU seconds of a call, or the bytes that the heap has gained."""

    onednn: list[float]
    plain: list[float]
    calls_per_round: int | None = None  # For memory.


class Evidence(BaseModel):
    """How the fault shows on one pipeline; on `reference`, plain CPU disagrees with NumPy."""

    pipeline: str
    symptom: Symptom
    summary: str  # One line.
    output: str = ""  # Error text or backtrace.
    signal: str | None = None
    comparison: Comparison | None = None
    passes: list[str] = []  # Deleting these together cures it.
    alternative_passes: list[str] = []  # Deleting any one of these also does.
    graph_before: Graph | None = None
    graph_after: Graph | None = None
    primitives: list[str] = []  # oneDNN's own verbose lines.
    workaround: str | None = None  # A line of Python that was seen to cure it.
    measurement: Measurement | None = None
    benchdnn: str | None = None  # The command that times a slow primitive.


class Blame(BaseModel):
    passes: list[str]  # Over all pipelines.
    ops: list[str]  # Empty if passes are to blame.
    onednn_innocent: bool = False  # It also fails with oneDNN off.


class Reproduction(BaseModel):
    """Code that was seen to show the fault, and so whom the fault is known to reach."""

    reach: Reach = "legacy-model"
    script: str
    layer: str | None = None  # The script's `nn.Layer` and input specs, if it has one.
    pass_test: str | None = None  # For Paddle's tests of PIR passes.
    saved_model: dict[str, str] = {}  # File name to its contents, in base64.
    # What the script runs, if a retest has found a Paddle 3 form near the diagnosis's program.
    nearby_program: ProgramJson | None = None


class Diagnosis(Reproduction):
    title: str
    symptoms: list[Symptom]
    pipelines: list[str]
    blame: Blame
    program: ProgramJson
    cause: Cause
    trigger: list[str]  # Each essential condition, in words.
    affected_ops: list[str]  # The program's ops, and the siblings that fail in their place.
    nearest_passing: ProgramJson | None = None
    nearest_passing_change: str | None = None  # How it differs, in words.
    evidence: list[Evidence]
    environment: Environment
    attempts: int  # Fresh processes that ran the program,
    reproductions: int  # and those that showed the fault.
    curing_instruction_set: str | None = None  # The highest cap under which it is right.
    values_from: str = ""  # The digest of a user's model, if the program needs its own values.
    erased: bool = False  # That model was deleted, and its values with it.


class Replay(BaseModel):
    """A stored diagnosis, tried again on one pipeline of some build."""

    pipeline: str
    # `hidden`: another fault is in the way. `unavailable`: this build or CPU could not show it.
    result: Literal["fails", "passes", "hidden", "unavailable"]
    symptom: Symptom | None = None
    detail: str = ""
    attempts: int = 0
    failures: int = 0
    environment: Environment
    widened: Diagnosis | None = None  # The same, if a script in the public API now shows the fault.
