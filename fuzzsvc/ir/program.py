"""ProgramConfig and its parts. All are immutable: change one with `dataclasses.replace`."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Literal, NamedTuple, get_args

from fuzzsvc.ir.tensor import Array, TensorConfig

Precision = Literal["fp32", "bf16", "int8"]
InstructionSet = Literal["SSE41", "AVX", "AVX2", "AVX512_CORE", "AVX512_CORE_VNNI"]
Thread = Literal["main", "fresh", "concurrent"]
Slots = Mapping[str, tuple[str, ...]]


@dataclass(frozen=True, slots=True, eq=False)
class While:
    """Runs its ops `trips` times. Afterwards each of their results has its last value."""

    trips: int
    # From the second trip on, its ops read the previous trip's value in place of each key.
    carried: Mapping[str, str] = field(default_factory=dict)


@dataclass(frozen=True, slots=True, eq=False)
class If:
    """Runs one of two branches, either of which may be empty."""

    condition: str
    # Each result that is needed afterwards, and what stands for it if its branch did not run.
    alternatives: Mapping[str, str]


Block = While | If


class Scope(NamedTuple):
    block: Block
    is_else: bool = False


@dataclass(frozen=True, slots=True, eq=False)
class Verbatim:
    """An op of a user's `.json` model that has no declaration. It keeps its PIR name."""

    version: int  # Of the model's format.
    op: Mapping[str, Any]  # As the model spells it. Each slot is named by its value's number.
    types: Mapping[str, Sequence[tuple[Sequence[int], str]]]  # Shapes and data types, by slot.
    lists: Sequence[str] = ()  # The slots that hold a list of tensors.


@dataclass(frozen=True, slots=True, eq=False)
class OpConfig:
    type: str
    inputs: Slots
    outputs: Slots
    attrs: Mapping[str, Any] = field(default_factory=dict)
    # Data types of outputs that Paddle cannot infer. Only imported test files need it.
    output_dtypes: Mapping[str, str] = field(default_factory=dict)
    within: tuple[Scope, ...] = ()  # The blocks around it, outermost first. See `blocks`.
    verbatim: Verbatim | None = None

    def reads(self) -> Iterator[str]:
        return (name for names in self.inputs.values() for name in names)

    def writes(self) -> Iterator[str]:
        return (name for names in self.outputs.values() for name in names)

    def needs(self, depth: int = 0) -> list[str]:
        """Its operands, and what its blocks from this depth inwards read on its behalf."""
        names = list(self.reads())
        for block, _ in reversed(self.within[depth:]):
            if isinstance(block, While):
                names += [block.carried[name] for name in names if name in block.carried]
            else:
                results = (name for name in self.writes() if name in block.alternatives)
                names += [block.condition, *(block.alternatives[name] for name in results)]
        return names


@dataclass(frozen=True, slots=True, eq=False)
class RunConfig:
    """One call of the predictor. Its inputs replace the program's, for this call only."""

    inputs: Mapping[str, TensorConfig] = field(default_factory=dict)
    fresh_thread: bool = False


@dataclass(frozen=True, slots=True)
class Load:
    """Creates a predictor of this name."""

    predictor: str
    program: int = 0  # 0 is the program itself, and its `others` follow.
    optimized: bool = False  # From the model that a first predictor has saved after its passes.


@dataclass(frozen=True, slots=True)
class Clone:
    predictor: str
    of: str


@dataclass(frozen=True, slots=True)
class Call:
    """Gives one run of their program to each predictor.

    A `fresh` thread calls them in turn, and exits. `concurrent` ones take one predictor each.
    """

    predictors: tuple[str, ...]
    run: int = 0
    thread: Thread = "main"


@dataclass(frozen=True, slots=True)
class Shrink:
    """`try_shrink_memory`."""

    predictor: str


@dataclass(frozen=True, slots=True)
class Release:
    predictor: str


Step = Load | Clone | Call | Shrink | Release
STEP_TYPES: Mapping[str, type[Step]] = {each.__name__.lower(): each for each in get_args(Step)}


@dataclass(frozen=True, slots=True)
class Settings:
    """Predictor settings for the side under test. The reference never gets them."""

    cache_capacity: int | None = None
    math_threads: int = 1
    memory_optimization: bool = False
    instruction_set: InstructionSet | None = None
    optimization_level: int | None = None  # PIR's.
    shared_inputs: bool = False  # Predictors read the caller's buffers, and no copies.
    # Only imported test files choose passes: a list in place of the default one, or more after it.
    passes: tuple[str, ...] | None = None
    extra_passes: tuple[str, ...] = ()
    pir_passes: tuple[str, ...] | None = None  # The same for PIR with oneDNN: the whole list.


@dataclass(frozen=True, slots=True)
class Tolerance:
    """A difference of at most `absolute + relative * |right value|` is never reported."""

    absolute: float = 0.0
    relative: float = 0.0


@dataclass(frozen=True, slots=True, weakref_slot=True, eq=False)
class ProgramConfig:
    ops: tuple[OpConfig, ...]
    inputs: Mapping[str, TensorConfig]
    weights: Mapping[str, TensorConfig]
    outputs: tuple[str, ...]
    runs: tuple[RunConfig, ...] = (RunConfig(),)
    predictors: int = 1
    precision: Precision = "fp32"
    settings: Settings = Settings()
    tolerance: Tolerance = Tolerance()
    # Programs that the same process runs first, for faults that need their leftovers.
    earlier: tuple["ProgramConfig", ...] = ()
    # What is done with its predictors, if `runs` and `predictors` cannot say it. See `life_cycle`.
    steps: tuple[Step, ...] = ()
    others: tuple["ProgramConfig", ...] = ()  # The other models that its steps load.

    @property
    def has_verbatim_ops(self) -> bool:
        """Then only PIR can load it."""
        return any(op.verbatim for op in self.ops)

    def run_inputs(self, run: RunConfig) -> Mapping[str, TensorConfig]:
        return {**self.inputs, **run.inputs} if run.inputs else self.inputs

    def feeds(self) -> list[dict[str, Array]]:
        """The input values of each run."""
        return [
            {name: tensor.values(name) for name, tensor in self.run_inputs(run).items()}
            for run in self.runs
        ]

    def with_data(self) -> "ProgramConfig":
        """The same program with every draw written out, so that names no longer matter."""

        def filled(tensors: Mapping[str, TensorConfig]) -> dict[str, TensorConfig]:
            return {name: tensor.with_data(name) for name, tensor in tensors.items()}

        return replace(
            self,
            inputs=filled(self.inputs),
            weights=filled(self.weights),
            runs=tuple(replace(run, inputs=filled(run.inputs)) for run in self.runs),
            earlier=tuple(program.with_data() for program in self.earlier),
            others=tuple(program.with_data() for program in self.others),
        )
