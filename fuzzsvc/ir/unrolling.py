"""A program without blocks that computes the same. Right values come from it, so that they do not
depend on Paddle's control flow."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import count
from typing import Any
from weakref import WeakKeyDictionary

from fuzzsvc.ir.blocks import Region, has_blocks, nested, written
from fuzzsvc.ir.names import renamed_ops, renamed_slots, tensor_names
from fuzzsvc.ir.program import If, OpConfig, ProgramConfig, While
from fuzzsvc.ir.tensor import TYPE_CODES

Names = dict[str, str]

_known: WeakKeyDictionary[ProgramConfig, tuple[ProgramConfig, Names]] = WeakKeyDictionary()


def unrolled(program: ProgramConfig) -> ProgramConfig:
    """Each trip has its own ops. Both branches of an `if` run, and `where` takes one's results.

    A name stands for the last value that its tensor has.
    """
    return with_origins(program)[0] if has_blocks(program) else program


def with_origins(program: ProgramConfig) -> tuple[ProgramConfig, Mapping[str, str]]:
    """Also, for each new name that holds an earlier value of a tensor, that tensor."""
    if program not in _known:
        unroller, ops = _Unroller(program), list[OpConfig]()
        for item in nested(program.ops):
            ops += [item] if isinstance(item, OpConfig) else unroller.outermost(item)
        _known[program] = replace(program, ops=tuple(ops)), unroller.origins
    return _known[program]


class _Unroller:
    """`current` gives the copy that holds each tensor at that point, and is kept up to date."""

    def __init__(self, program: ProgramConfig) -> None:
        self._ops: list[OpConfig] = []
        self.origins: Names = {}
        taken = tensor_names(program)
        self._spare: Iterator[str] = (name for n in count() if (name := f"copy{n}") not in taken)

    def outermost(self, region: Region) -> tuple[OpConfig, ...]:
        """Its ops. The last copy of each tensor takes that tensor's name."""
        self._ops, current = [], Names()
        self._add([region], current)
        return renamed_ops(self._ops, {copy: name for name, copy in current.items()})

    def _add(self, items: Sequence[OpConfig | Region], current: Names) -> None:
        for item in items:
            if isinstance(item, OpConfig):
                inputs = renamed_slots(item.inputs, current)
                current.update((name, self._copy_of(name)) for name in written([item]))
                outputs = renamed_slots(item.outputs, current)
                self._ops.append(OpConfig(item.type, inputs, outputs, item.attrs))
            elif isinstance(item.block, While):
                self._repeat(item, item.block, current)
            else:
                self._choose(item, item.block, current)

    def _repeat(self, region: Region, loop: While, current: Names) -> None:
        inner, body = dict(current), region.body()
        for _ in range(loop.trips):
            self._add(body, inner)
            inner |= {start: inner[name] for start, name in loop.carried.items()}
        current.update((name, inner[name]) for name in written(region.ops))

    def _choose(self, region: Region, choice: If, current: Names) -> None:
        for is_else in (False, True):
            self._add(region.body(is_else), current)
        condition = current.get(choice.condition, choice.condition)
        scalar = self._op("reduce_any", {"reduce_all": True}, X=condition)
        pairs = zip(choice.alternatives, region.yields(False), region.yields(True), strict=True)
        results = {}
        for name, *both in pairs:
            first, second = (current.get(each, each) for each in both)
            blank = self._op("fill_any_like", {"dtype": TYPE_CODES["bool"]}, X=first)
            mask = self._op("logical_or", {}, X=blank, Y=scalar)
            results[name] = self._op("where", {}, X=first, Y=second, Condition=mask)
            self.origins[results[name]] = name
        current.update(results)

    def _copy_of(self, name: str) -> str:
        copy = next(self._spare)
        self.origins[copy] = name
        return copy

    def _op(self, op_type: str, attrs: Mapping[str, Any], **operands: str) -> str:
        result = next(self._spare)
        inputs = {slot: (name,) for slot, name in operands.items()}
        self._ops.append(OpConfig(op_type, inputs, {"Out": (result,)}, attrs))
        return result
