"""The grammar of program JSON. It also describes programs in the OpenAPI document."""

from typing import Annotated, Any, Literal

from pydantic import BaseModel, BeforeValidator, ConfigDict, Discriminator, Field, FiniteFloat, Tag
from pydantic_core import PydanticCustomError

from fuzzsvc.ir import limits
from fuzzsvc.ir.program import STEP_TYPES, InstructionSet, Precision, Thread
from fuzzsvc.ir.tensor import DataType

LowerCase = BeforeValidator(lambda text: text.lower() if isinstance(text, str) else text)
UpperCase = BeforeValidator(lambda text: text.upper() if isinstance(text, str) else text)
Name = Annotated[str, Field(max_length=limits.MAX_NAME_LENGTH)]
# Lists fail fast: only the first error is shown, and a million of them take a gigabyte.
Names = Annotated[list[Name], Field(max_length=limits.MAX_TENSORS), Field(fail_fast=True)]
Passes = Annotated[tuple[Name, ...], Field(fail_fast=True)]
Offsets = Annotated[list[Annotated[int, Field(ge=0)]], Field(fail_fast=True)]
Dimension = Annotated[int, Field(ge=-1, lt=2**31)]


class Document(BaseModel):
    # An unknown field is most often a misspelt one, and ignoring it would change the program.
    model_config = ConfigDict(extra="forbid")


class TensorDocument(Document):
    shape: Annotated[list[Dimension], Field(max_length=limits.MAX_RANK)] | None = None
    dtype: Annotated[DataType, LowerCase] | None = None
    data: Any = Field(None, description='Row-major, flat or nested; "nan" and "inf" as text')
    range: tuple[FiniteFloat, FiniteFloat] | None = None
    seed: Annotated[int, Field(ge=0, lt=2**63)] | None = None
    lod: Annotated[list[Offsets], Field(fail_fast=True)] | None = None


Tensors = Annotated[dict[Name, TensorDocument], Field(max_length=limits.MAX_TENSORS)]


class VerbatimDocument(Document):
    """Only a finding in a user's model has this. No submitted program may."""

    version: int
    op: dict[str, Any]
    types: dict[Name, list[tuple[list[int], DataType]]]
    lists: Names = []


class OpDocument(Document):
    type: Name
    inputs: dict[Name, Names] = {}
    outputs: dict[Name, Names] = {}
    attrs: dict[Name, Any] = {}
    output_dtypes: dict[Name, DataType] = {}
    verbatim: VerbatimDocument | None = None


class WhileDocument(Document):
    type: Literal["while"]
    trips: int
    carried: dict[Name, Name] = {}
    ops: "Ops" = Field(min_length=1)


class IfDocument(Document):
    type: Literal["if"]
    condition: Name
    alternatives: dict[Name, Name] = Field(min_length=1)
    then_ops: "Ops" = []
    else_ops: "Ops" = []


def _kind(item: Any) -> str:
    op_type = item.get("type") if isinstance(item, dict) else getattr(item, "type", None)
    return f"({op_type})" if op_type in ("while", "if") else "(op)"


# They stand in the place of an error, but not in the JSON.
KINDS = ("(op)", "(while)", "(if)", *STEP_TYPES)
Item = Annotated[
    Annotated[OpDocument, Tag("(op)")]
    | Annotated[WhileDocument, Tag("(while)")]
    | Annotated[IfDocument, Tag("(if)")],
    Discriminator(_kind),
]
Ops = Annotated[list[Item], Field(max_length=limits.MAX_OPS), Field(fail_fast=True)]


def _within_limits(items: Any) -> Any:
    """Counted before any is parsed, since blocks multiply what one list may hold."""
    lists, count = [items], 0
    for _ in range(limits.MAX_NESTING + 1):
        members = [item for each in lists if isinstance(each, list) for item in each]
        blocks = [item for item in members if isinstance(item, dict) and _kind(item) != "(op)"]
        count += len(members) - len(blocks)
        if max(count, len(blocks)) > limits.MAX_OPS:
            raise PydanticCustomError("too_long", f"it may have at most {limits.MAX_OPS} ops")
        lists = [block.get(key) for block in blocks for key in ("ops", "then_ops", "else_ops")]
    if lists:
        raise PydanticCustomError("too_long", f"blocks may be nested {limits.MAX_NESTING} deep")
    return items


class RunDocument(Document):
    inputs: Tensors = {}
    thread: Annotated[Literal["main", "fresh"], LowerCase] = "main"


class LoadDocument(Document):
    type: Literal["load"]
    predictor: Name
    program: int = 0
    optimized: bool = False


class CloneDocument(Document):
    type: Literal["clone"]
    predictor: Name
    of: Name


class CallDocument(Document):
    type: Literal["call"]
    predictors: tuple[Name, ...] = Field(
        min_length=1, max_length=limits.MAX_PREDICTORS, fail_fast=True
    )
    run: int = 0
    thread: Annotated[Thread, LowerCase] = "main"


class ShrinkOrReleaseDocument(Document):
    type: Literal["shrink", "release"]
    predictor: Name


StepDocument = Annotated[
    LoadDocument | CloneDocument | CallDocument | ShrinkOrReleaseDocument, Discriminator("type")
]


class SettingsDocument(Document):
    cache_capacity: Annotated[int, Field(ge=0, le=1024)] | None = None
    math_threads: int = Field(default=1, ge=1, le=limits.MAX_MATH_THREADS)
    memory_optimization: bool = False
    instruction_set: Annotated[InstructionSet, UpperCase] | None = None
    optimization_level: Annotated[int, Field(ge=0, le=4)] | None = None
    shared_inputs: bool = False
    passes: Passes | None = None
    extra_passes: Passes = ()
    pir_passes: Passes | None = None


class ToleranceDocument(Document):
    absolute: FiniteFloat = Field(default=0.0, ge=0)
    relative: FiniteFloat = Field(default=0.0, ge=0)


class SingleProgramDocument(Document):
    ops: Annotated[Ops, Field(min_length=1), BeforeValidator(_within_limits)]
    inputs: Tensors = {}
    weights: Tensors = {}
    outputs: Names = Field(min_length=1)
    runs: list[RunDocument] = Field([], max_length=limits.MAX_RUNS, fail_fast=True)
    predictors: int = Field(1, ge=1, le=limits.MAX_PREDICTORS)
    precision: Annotated[Precision, LowerCase] = "fp32"
    settings: SettingsDocument = SettingsDocument()
    tolerance: ToleranceDocument = ToleranceDocument()


class ProgramDocument(SingleProgramDocument):
    earlier: list[SingleProgramDocument] = Field(
        [], max_length=limits.MAX_EARLIER_PROGRAMS, fail_fast=True
    )
    steps: list[StepDocument] = Field([], max_length=limits.MAX_STEPS, fail_fast=True)
    others: list[SingleProgramDocument] = Field(
        [], max_length=limits.MAX_OTHER_PROGRAMS, fail_fast=True
    )
