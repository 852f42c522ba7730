"""Control flow. A program's ops are one flat list, in which each op names the blocks around it.

Read without its blocks, the list is still a valid program: every loop's first trip, and both
branches of every `if`. So shape rules, edits and triggers need not know of blocks at all.
"""

import math
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import groupby
from typing import NamedTuple

from fuzzsvc.ir.program import Block, If, OpConfig, ProgramConfig, Scope, While


class Region(NamedTuple):
    """A block with its ops."""

    block: Block
    ops: tuple[OpConfig, ...]  # Those of inner blocks too.
    depth: int  # The number of blocks around it.

    def branch(self, is_else: bool = False) -> list[OpConfig]:
        """A loop's body counts as its first branch."""
        return [op for op in self.ops if op.within[self.depth].is_else == is_else]

    def body(self, is_else: bool = False) -> "list[OpConfig | Region]":
        return nested(self.branch(is_else), self.depth + 1)

    def variables(self, wanted: Collection[str]) -> list[tuple[str | None, str]]:
        """Of a loop, what each variable starts as and what a trip makes it.

        A result that is `wanted` afterwards needs a variable too, though no trip reads it.
        """
        assert isinstance(self.block, While)
        carried = self.block.carried
        others = (name for name in written(self.ops) if name not in carried.values())
        return [*carried.items(), *((None, name) for name in others if name in wanted)]

    def yields(self, is_else: bool) -> list[str]:
        """Of an `if`, what this branch gives for each result."""
        assert isinstance(self.block, If)
        own = written(self.branch(is_else))
        return [name if name in own else other for name, other in self.block.alternatives.items()]


def has_blocks(program: ProgramConfig) -> bool:
    return any(op.within for op in program.ops)


def without_blocks(program: ProgramConfig) -> ProgramConfig:
    return replace(program, ops=tuple(replace(op, within=()) for op in program.ops))


def trips(op: OpConfig) -> int:
    """How often it runs, at most."""
    return (
        math.prod(each.trips for each, _ in op.within if isinstance(each, While))
        if op.within
        else 1
    )


def nested(ops: Sequence[OpConfig], depth: int = 0) -> list[OpConfig | Region]:
    """The ops and blocks at one depth, in order."""
    items: list[OpConfig | Region] = []
    for block, members in groupby(ops, lambda op: op.within[depth:] and op.within[depth].block):
        own = tuple(members)
        items += [Region(block, own, depth)] if block else own
    return items


def regions(ops: Sequence[OpConfig], depth: int = 0) -> Iterator[Region]:
    """At any depth, each before those within it."""
    for item in nested(ops, depth):
        if isinstance(item, Region):
            yield item
            yield from regions(item.ops, depth + 1)


def written(ops: Sequence[OpConfig]) -> dict[str, None]:
    """An ordered set, without the statistics that batch_norm "writes" as well as reads."""
    return {name: None for op in ops for name in op.writes() if name not in op.reads()}


def carried(ops: Sequence[OpConfig]) -> dict[str, str]:
    """Each result that a loop feeds back, with the tensor whose place it takes."""
    loops = (each.block for each in regions(ops) if isinstance(each.block, While))
    return {name: start for loop in loops for start, name in loop.carried.items()}


def wanted_after(region: Region, ops: Sequence[OpConfig], outputs: Collection[str]) -> set[str]:
    """What is fetched, or needed by the rest of `ops` or by the blocks around the region."""
    own = set(region.ops)
    names = {*outputs, *(name for op in ops if op not in own for name in op.needs())}
    for block, _ in region.ops[0].within[: region.depth]:
        if isinstance(block, While):
            names.update(block.carried.values())
        else:
            names.update(block.alternatives, block.alternatives.values())
    return names.intersection(written(region.ops))


def needed(ops: Sequence[OpConfig], outputs: Collection[str]) -> tuple[list[OpConfig], set[str]]:
    """The ops that these outputs depend on, and the names that they need or that are fetched."""
    names, kept = set(outputs), set[OpConfig]()
    while True:
        count = len(kept)
        for op in reversed(ops):
            if names.intersection(op.writes()).difference(op.reads()):
                kept.add(op)
                names.update(op.needs())
        # A block may need what a later op writes.
        if count == len(kept) or not any(op.within for op in ops):
            break
    live = without_loose_ends([op for op in ops if op in kept], outputs)
    return (live, names) if kept.issuperset(live) else needed(live, outputs)


def without_loose_ends(ops: Sequence[OpConfig], outputs: Collection[str]) -> list[OpConfig]:
    """After ops are gone: no block carries or chooses what it no longer has, or nobody needs."""
    changed: dict[Block, Block] = {}
    for region in regions(ops):
        block, own = region.block, written(region.ops)
        if isinstance(block, While):
            used = {name for op in region.ops for name in op.needs()}
            carried = {old: new for old, new in block.carried.items() if old in used and new in own}
            if carried != block.carried:
                changed[block] = replace(block, carried=carried)
        else:
            wanted = wanted_after(region, ops, outputs)
            kept = {name: other for name, other in block.alternatives.items() if name in wanted}
            if kept != block.alternatives:
                changed[block] = replace(block, alternatives=kept)
    return without_loose_ends(with_blocks(ops, changed), outputs) if changed else list(ops)


def with_blocks(ops: Sequence[OpConfig], changed: Mapping[Block, Block]) -> list[OpConfig]:
    def moved(op: OpConfig) -> OpConfig:
        within = tuple(Scope(changed.get(block, block), is_else) for block, is_else in op.within)
        return op if within == op.within else replace(op, within=within)

    return list(map(moved, ops))


def renamed_blocks(ops: Sequence[OpConfig], rename: Callable[[str], str]) -> list[OpConfig]:
    """Only what the blocks themselves name. Each becomes a new block."""

    def pairs(names: Mapping[str, str]) -> dict[str, str]:
        return {rename(first): rename(second) for first, second in names.items()}

    changed: dict[Block, Block] = {
        block: While(block.trips, pairs(block.carried))
        if isinstance(block, While)
        else If(rename(block.condition), pairs(block.alternatives))
        for block in {scope.block for op in ops for scope in op.within}
    }
    return with_blocks(ops, changed) if changed else list(ops)
