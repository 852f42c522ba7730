"""What the search has reached, held against what the installed wheel lists."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from typing import Literal, Protocol

from pydantic import BaseModel, Field

from fuzzsvc.ops.catalog import DECLARATIONS
from fuzzsvc.search.coverage.reasons import (
    BLOCKED_KERNELS,
    FROM_PIR_NAMES,
    KERNEL_ALIASES,
    UNLISTED_PASSES,
    UNREACHABLE_KERNELS,
    UNREACHABLE_PASSES,
)

Tally = Mapping[tuple[str, ...], float]


class Aim(Protocol):
    """The part of a target that says what it is written to reach."""

    @property
    def name(self) -> str: ...
    @property
    def ops(self) -> Iterable[str]: ...
    @property
    def passes(self) -> Iterable[str]: ...


class CoverageItem(BaseModel):
    name: str
    hits: int
    status: Literal["reached", "unreachable", "gap"]
    reason: str | None = Field(description="Why it was not reached; null if it was")
    targets: list[str] = Field(description="The targets that aim at it")


class CoverageSection(BaseModel):
    listed: int
    reachable: int = Field(description="Those listed, less those known to be unreachable")
    reached: int
    percent: float | None = Field(description="Reached of reachable; null if none is reachable")
    items: list[CoverageItem]


class PipelineCoverage(BaseModel):
    passes: CoverageSection
    kernels: CoverageSection


class CoverageReport(BaseModel):
    pipelines: dict[str, PipelineCoverage]
    ops: CoverageSection


def coverage_report(
    passes: Mapping[str, Sequence[str]],
    kernels: Sequence[str],
    tally: Tally,
    targets: Iterable[Aim],
) -> CoverageReport:
    """`passes` and `kernels` are those of events.Started; `tally` sums events.Progress."""
    targets = list(targets)
    by_pass = {target.name: set(target.passes) for target in targets}
    by_op = {target.name: set(target.ops) for target in targets}
    distinct = [KERNEL_ALIASES.get(name, name) for name in kernels]
    return CoverageReport(
        pipelines={
            pipeline: PipelineCoverage(
                passes=_passes(pipeline, names, tally, by_pass),
                kernels=_section(
                    # With oneDNN off, its kernels are not there to be reached.
                    () if pipeline == "legacy-cpu" else sorted(distinct),
                    kernel_hits(tally, pipeline),
                    by_op,
                    UNREACHABLE_KERNELS.get(pipeline, {}),
                    BLOCKED_KERNELS.get(pipeline, {}),
                ),
            )
            for pipeline, names in passes.items()
        },
        ops=_section(sorted(DECLARATIONS), _hits(tally, "ops"), by_op, {}, {}),
    )


def _passes(
    pipeline: str, listed: Sequence[str], tally: Tally, aims: Mapping[str, set[str]]
) -> CoverageSection:
    optional = UNLISTED_PASSES.get(pipeline, {})
    # A CPU lists all of them or none. If only some are missing, the release lacks those.
    unlisted = {} if optional.keys() & listed else optional
    hits, unreachable = _hits(tally, "passes", pipeline), UNREACHABLE_PASSES.get(pipeline, {})
    return _section([*listed, *unlisted], hits, aims, unreachable, unlisted)


def _hits(tally: Tally, *path: str) -> Counter[str]:
    prefix = ("coverage", *path)
    return Counter({key[-1]: int(count) for key, count in tally.items() if key[:-1] == prefix})


def kernel_hits(tally: Tally, pipeline: str) -> Counter[str]:
    hits: Counter[str] = Counter()
    for reported, count in _hits(tally, "kernels", pipeline).items():
        name = FROM_PIR_NAMES.get(reported, reported) if pipeline == "pir" else reported
        hits[KERNEL_ALIASES.get(name, name)] += count
    return hits


def _section(
    names: Iterable[str],
    hits: Counter[str],
    aims: Mapping[str, set[str]],
    unreachable: Mapping[str, str],
    blocked: Mapping[str, str],
) -> CoverageSection:
    items = [
        _item(
            name,
            hits[name],
            sorted(target for target, aimed in aims.items() if name in aimed),
            unreachable.get(name),
            blocked.get(name),
        )
        for name in dict.fromkeys(names)
    ]
    reached = sum(item.status == "reached" for item in items)
    reachable = sum(item.status != "unreachable" for item in items)
    return CoverageSection(
        listed=len(items),
        reachable=reachable,
        reached=reached,
        # Rounded down, so that a single gap never shows as 100%.
        percent=1000 * reached // reachable / 10 if reachable else None,
        items=items,
    )


def _item(
    name: str, hits: int, targets: list[str], excuse: str | None, obstacle: str | None
) -> CoverageItem:
    if hits:
        return CoverageItem(name=name, hits=hits, status="reached", reason=None, targets=targets)
    if excuse:
        return CoverageItem(name=name, hits=0, status="unreachable", reason=excuse, targets=targets)
    reason = "not reached yet" if targets else "unexplained: not reached, and no target names it"
    return CoverageItem(name=name, hits=0, status="gap", reason=obstacle or reason, targets=targets)
