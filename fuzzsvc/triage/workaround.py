"""The lines that a Paddle user can add to avoid a fault, each verified just as it is shown."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import NamedTuple

from fuzzsvc.ir.pipelines import BY_NAME, Pipeline
from fuzzsvc.ir.program import ProgramConfig
from fuzzsvc.ops.catalog import DECLARATIONS
from fuzzsvc.runner import sources
from fuzzsvc.triage.experiment import Experiments
from fuzzsvc.triage.fault import Fault
from fuzzsvc.triage.records.cause import Cause, Cost, Site, Workaround


class Verified(NamedTuple):
    """A workaround that was seen to cure a variant besides the one that it was found for."""

    variant_id: int | None  # None: the variant that is being diagnosed.
    pipeline: str
    workaround: Workaround


class StoredVariant(NamedTuple):
    program: ProgramConfig
    workarounds: Mapping[str, list[Workaround]]  # All that are known to cure it, by pipeline.


Lookup = Callable[[int], StoredVariant]


def cures(fault: Fault, program: ProgramConfig, workaround: Workaround) -> bool:
    verdict = fault.run(program, fault.pipeline.with_statement(workaround.statement))
    return verdict.status in ("right", "inconclusive")


def find_workarounds(fault: Fault, program: ProgramConfig, site: Site) -> list[Workaround]:
    """The cheapest, and the blunt ones that other variants of its cause may have in common."""
    if not fault.pipeline.optimised:
        return []
    found: list[Workaround] = []
    version = fault.experiments.sandbox.environment["paddle_version"]
    for candidate in _candidates(fault.pipeline, fault.passes, program, site, version):
        wanted = not found or Cost.PRECISION <= candidate.cost <= Cost.ONEDNN
        if wanted and cures(fault, program, candidate):
            found.append(candidate)
    return found


def share(
    experiments: Experiments,
    program: ProgramConfig,
    cause: Cause,
    relatives: Mapping[int, Cause],
    stored: Lookup,
) -> list[Verified]:
    """Tries the cheapest workarounds of a new variant and its relatives, together, on them all."""
    verified = []
    for name, culprit in cause.culprits.items():
        others = {
            key: each.culprits[name] for key, each in relatives.items() if name in each.culprits
        }
        cheapest = [each.workarounds[0] for each in (culprit, *others.values()) if each.workarounds]
        if len(cheapest) <= max(len(others), 1):
            continue
        together = _united(cheapest)
        fault = Fault(experiments, BY_NAME[name], culprit.signatures[0])
        for variant_id in (None, *others):
            subject, known = (
                stored(variant_id) if variant_id else (program, {name: culprit.workarounds})
            )
            if together in known.get(name, ()):
                continue
            obstacle = experiments.sandbox.inventory.obstacle(subject, fault.pipeline)
            if obstacle or not cures(fault, subject, together):
                break
            verified.append(Verified(variant_id, name, together))
    return verified


def _united(workarounds: Iterable[Workaround]) -> Workaround:
    costs, calls = zip(*workarounds, strict=True)
    return Workaround(max(costs), tuple(sorted({call for each in calls for call in each})))


def common(verified: Iterable[Iterable[Workaround]]) -> Workaround | None:
    """The cheapest that has been seen to cure each of several variants."""
    shared = set.intersection(*map(set, verified))
    return min(shared, key=lambda each: (each.cost, len(each.calls), each.calls), default=None)


def _candidates(
    pipeline: Pipeline, passes: tuple[str, ...], program: ProgramConfig, site: Site, version: str
) -> Iterator[Workaround]:
    settings = program.settings
    if passes and site.kind != "executor":  # There, other ops would fail just the same.
        yield deletion(passes)
    if settings.memory_optimization:
        yield line(Cost.PASSES, "enable_memory_optim(False)")
    if settings.optimization_level is not None and pipeline.pir:
        yield line(Cost.PASSES, "set_optimization_level(2)")  # Paddle's default.
    if settings.math_threads > 1:
        yield line(Cost.PASSES, "set_cpu_math_library_num_threads(1)")
    if pipeline.onednn and (len(program.runs) > 1 or program.steps):
        yield cache_capacity(int(not settings.cache_capacity), version)
    if pipeline.onednn and not pipeline.pir and site.kind == "kernel" and site.source:
        # Every op whose kernel is in that file, since any of them may have the fault.
        guilty = sorted(
            name
            for name in DECLARATIONS
            if sources.kernel_source(sources.kernel_name(name, legacy=True), True) == site.source
        )
        if guilty and program.precision == "bf16":
            yield line(Cost.SOME_KERNELS, f"set_bfloat16_op({_all_but(guilty)})")
        if guilty:
            yield plain_kernels(guilty, version)
    if program.precision == "bf16":
        yield line(Cost.PRECISION, 'delete_pass("cpu_bfloat16_placement_pass")')
    yield from last_resorts(pipeline, version)


def line(cost: Cost, *calls: str) -> Workaround:
    return Workaround(cost, tuple(sorted(f"config.{call}" for call in calls)))


def deletion(passes: Iterable[str]) -> Workaround:
    return line(Cost.PASSES, *(f'delete_pass("{name}")' for name in passes))


def cache_capacity(capacity: int, version: str) -> Workaround:
    return line(Cost.PASSES, f"set_{_library(version)}_cache_capacity({capacity})")


def plain_kernels(op_types: Iterable[str], version: str) -> Workaround:
    """PIR ignores it."""
    return line(Cost.SOME_KERNELS, f"set_{_library(version)}_op({_all_but(op_types)})")


def onednn_off(version: str) -> Workaround:
    return line(Cost.ONEDNN, f"disable_{_library(version)}()")


def last_resorts(pipeline: Pipeline, version: str) -> Iterator[Workaround]:
    if pipeline.onednn:
        spelling = "mkldnn" if version.startswith("2.") else "onednn"
        yield line(Cost.ALL_KERNELS, f'delete_pass("{spelling}_placement_pass")')
        yield onednn_off(version)
    if pipeline.pir:
        yield line(Cost.PIPELINE, "enable_new_ir(False)", "enable_new_executor(False)")
    else:
        yield line(Cost.PIPELINE, "switch_ir_optim(False)")


def _library(version: str) -> str:
    return "onednn" if tuple(version.split(".")[:2]) >= ("3", "2") else "mkldnn"


def _all_but(op_types: Iterable[str]) -> str:
    names = ", ".join(f'"{name}"' for name in op_types)
    return f"set(paddle.base.core.get_all_op_names()) - {{{names}}}"
