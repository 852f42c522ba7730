"""A model's outermost ops and the values between them. An `if` or `while` is one op."""

from abc import ABC, abstractmethod
from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from functools import cached_property
from typing import Literal, NamedTuple

from fuzzsvc.ir.program import ProgramConfig
from fuzzsvc.ir.tensor import Array, Shape
from fuzzsvc.models.errors import InvalidModel

RANDOM_OPS = frozenset(
    """bernoulli binomial dirichlet exponential gaussian gaussian_inplace gaussian_random
    gumbel_softmax multinomial poisson randint random randperm standard_gamma top_p_sampling
    truncated_gaussian_random uniform uniform_inplace uniform_random uniform_random_inplace
    uniform_random_batch_size_like""".split()  # noqa: SIM905
)

Feeds = Mapping[str, Array]  # The inputs of one run.


class TensorType(NamedTuple):
    shape: Shape  # A dynamic dimension is -1.
    dtype: str


class Op(NamedTuple):
    type: str
    reads: tuple[str, ...]  # With all that its blocks read from outside.
    writes: tuple[str, ...]
    layer: str
    settings: str  # Its attributes and blocks, only to tell whether two ops are equal.
    holds: tuple[str, ...]  # The types of the ops in its blocks.


class Piece(NamedTuple):
    """Some of a graph's ops, as a model of their own."""

    ops: tuple[int, ...]
    inputs: tuple[str, ...]
    weights: tuple[str, ...]
    outputs: tuple[str, ...]


class Graph(ABC):
    format: Literal["native", "legacy"]
    ops: Sequence[Op]
    inputs: Mapping[str, TensorType]
    weights: Mapping[str, TensorType]
    outputs: Sequence[str]
    # The values at which it can be cut. Lists, arrays and variables that are written twice are not.
    tensors: Mapping[str, TensorType]

    @abstractmethod
    def write(self, piece: Piece, plain: bool = False) -> bytes:
        """The piece in this format. If `plain`, no op may ask for oneDNN itself."""

    @abstractmethod
    def to_program(
        self,
        piece: Piece,
        weights: Feeds,
        runs: Sequence[Feeds],
        verbatim: Collection[str] | None,
        open_trips: int | None,
    ) -> ProgramConfig:
        """The last two are those of `from_model`. Raises InvalidProgram."""

    @cached_property
    def whole(self) -> Piece:
        everything = tuple(range(len(self.ops)))
        return Piece(everything, tuple(self.inputs), tuple(self.weights), tuple(self.outputs))

    @cached_property
    def readers(self) -> Mapping[str, list[int]]:
        return _positions(op.reads for op in self.ops)

    @cached_property
    def writers(self) -> Mapping[str, list[int]]:
        return _positions(op.writes for op in self.ops)

    @cached_property
    def constants(self) -> frozenset[int]:
        """The ops that no input bears on. Passes look for them, so each piece gets its own."""
        varying, found = set(self.inputs), set()
        for position, op in enumerate(self.ops):
            names = (*op.reads, *op.writes)
            rewritten = any(len(self.writers[name]) > 1 for name in names)
            if varying.isdisjoint(op.reads) and op.type not in RANDOM_OPS and not rewritten:
                found.add(position)
            else:
                varying.update(op.writes)
        return frozenset(found)

    @cached_property
    def steps(self) -> tuple[int, ...]:
        """The ops that can be judged. Two predictors need not draw the same random numbers."""
        return tuple(
            position
            for position, op in enumerate(self.ops)
            if position not in self.constants and op.type not in RANDOM_OPS
        )

    def results(self, position: int) -> list[str]:
        """The tensors that an op writes and something uses. Kernels need not fill in the others."""
        return [
            name
            for name in self.ops[position].writes
            if name in self.tensors and (self.readers[name] or name in self.outputs)
        ]

    def cut(self, positions: Collection[int]) -> Piece:
        """These ops, fed what the others give them. What the others read of them is fetched, so
        that no pass finds a result with fewer uses than it has in the model.
        """
        if len(positions) == len(self.ops) - len(self.constants):
            return self.whole
        kept = self._closure((each for each in positions if self.results(each)), self.tensors)
        outputs = (
            name
            for position in sorted(kept - self.constants)
            for name in self.results(position)
            if name in self.outputs or not kept.issuperset(self.readers[name])
        )
        return self._piece(kept, self.distinct(outputs))

    def distinct(self, names: Iterable[str]) -> list[str]:
        """One of those that equal ops make of equal operands. PIR merges these, and then fails to
        fetch both.
        """
        return list({self._first_equal.get(name, name): name for name in names}.values())

    @cached_property
    def _first_equal(self) -> Mapping[str, str]:
        firsts: dict[str, str] = {}
        seen: dict[tuple[str, ...], Op] = {}
        for op in self.ops:
            key = op.type, op.settings, *(firsts.get(name, name) for name in op.reads)
            firsts.update(zip(op.writes, seen.setdefault(key, op).writes, strict=False))
        return firsts

    def computing(self, names: Sequence[str], given: Collection[str] = ()) -> Piece:
        """What it takes to get these tensors from the inputs and the `given` ones."""
        writers = (position for name in names for position in self.writers[name])
        return self._piece(self._closure(writers, given), names)

    def _closure(self, positions: Iterable[int], fed: Collection[str]) -> set[int]:
        kept, pending = set(), list(positions)
        while pending:
            if (position := pending.pop()) in kept:
                continue
            kept.add(position)
            for name in self.ops[position].reads:
                if name in fed:
                    pending += self.constants.intersection(self.writers[name])
                else:
                    pending += (each for each in self.writers[name] if each < position)
        return kept

    def _piece(self, kept: Collection[int], outputs: Iterable[str]) -> Piece:
        ops, written, read = tuple(sorted(kept)), set[str](), dict[str, None]()
        for op in map(self.ops.__getitem__, ops):
            read.update((name, None) for name in op.reads if name not in written)
            written.update(op.writes)
        fed = (name for name in read if name in self.tensors or name in self.inputs)
        return Piece(
            ops,
            tuple(name for name in fed if name not in self.weights),
            tuple(name for name in read if name in self.weights),
            tuple(dict.fromkeys(outputs)),
        )

    def require_outputs(self) -> None:
        if not self.outputs:
            raise InvalidModel("it has no output: export it with `paddle.jit.save`")


def _positions(names_by_op: Iterable[Iterable[str]]) -> Mapping[str, list[int]]:
    positions = defaultdict(list)
    for position, names in enumerate(names_by_op):
        for name in dict.fromkeys(names):
            positions[name].append(position)
    return positions
