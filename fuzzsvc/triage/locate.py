"""Finds the site of a fault: the first thing that goes wrong, not a pass that only exposes it."""

from collections.abc import Collection
from dataclasses import dataclass, replace
from itertools import islice
from random import Random
from typing import get_args

from fuzzsvc.ir.blocks import has_blocks, regions
from fuzzsvc.ir.life_cycle import saves_model
from fuzzsvc.ir.pipelines import REFERENCE
from fuzzsvc.ir.program import OpConfig, ProgramConfig, While
from fuzzsvc.ops.catalog import DECLARATIONS
from fuzzsvc.oracles.values import Verdict
from fuzzsvc.runner import logs, sources
from fuzzsvc.runner.backtraces import failed_check
from fuzzsvc.transform import cutting, edits, fresh, probes
from fuzzsvc.transform.reshaping import valid
from fuzzsvc.transform.variations import shorter
from fuzzsvc.triage.fault import Fault, fault_of, signature_of
from fuzzsvc.triage.records.cause import Site
from fuzzsvc.triage.records.conditions import (
    ORDINARY,
    Condition,
    OtherKind,
    ProcessKind,
    added_conditions,
    conditions_of,
)
from fuzzsvc.triage.removal import without

# These passes put conversions into a graph, and these are the conversions' kernels.
CONVERTING_PASSES = ("cpu_bfloat16_pass", "cpu_quantize_pass")
CONVERSIONS = ("quantize", "dequantize", "requantize")
OF_THE_PROCESS = {*get_args(OtherKind), *get_args(ProcessKind)}
OTHER_SHAPES = 3  # On which to look for a fault without the pass that seems to cause it.
UNRELATED_KERNELS = 2  # If so many fail in an op's place, the op is not to blame.


@dataclass(frozen=True)
class Place:
    """Where in a minimal program it goes wrong."""

    focus: int  # See `Cause.focus`.
    incidental: frozenset[int] = frozenset()  # Ops that only pass on the news.
    handover: bool = False
    spreads: bool = False  # It spoils ops that it is not even connected to.
    in_any_kernel: bool = False
    probe: ProgramConfig | None = None  # With a plain reader in place of the incidental op.


def guilty_passes(fault: Fault, program: ProgramConfig) -> tuple[str, ...]:
    """A smallest set whose deletion cures it."""
    verdict = fault.run(program)
    if not verdict.wrong or not fault.pipeline.optimised:
        return ()

    def cures(passes: Collection[str]) -> bool:
        return fault.is_cured_without(program, passes, signature_of(verdict))

    optional = tuple(fault.optional_passes(program))
    if name := next((each for each in _suspects(fault, program) if cures([each])), None):
        return (name,)
    if optional and cures(optional):
        while fewer := next(filter(cures, shorter(optional)), None):
            optional = fewer
        # Any change moves the heap about, which can hide a kernel's stray write by luck.
        graph = fault.experiments.sandbox.graph
        before = graph(program, fault.pipeline)
        if before is None or before != graph(program, fault.pipeline.without(optional)):
            return optional
    if verdict.outcome.raiser in CONVERSIONS:  # The program has none: blame who put it there.
        fired = (name for name in CONVERTING_PASSES if name in verdict.outcome.passes)
        return tuple(name for name in fired if cures([name]))
    return ()


def enabling_passes(fault: Fault, program: ProgramConfig) -> list[str]:
    """Deleting any one of these also cures it, since the guilty pass then finds nothing to do."""
    others = (
        each for each in _suspects(fault, program) if fault.passes and each not in fault.passes
    )
    return [each for each in others if fault.is_cured_without(program, [each], fault.signature)]


def _suspects(fault: Fault, program: ProgramConfig) -> list[str]:
    """The optional passes that fired. Of two that cure, the earlier only prepares the ground."""
    outcome, optional = fault.run(program).outcome, fault.optional_passes(program)
    fired = outcome.passes + (logs.unfinished_pass(outcome.log) if outcome.failed_loading else [])
    latest_first = [name for name in dict.fromkeys(fired[::-1]) if name in optional]
    return sorted(latest_first, key=lambda name: "fuse" not in name and "squash" not in name)


def first_wrong(fault: Fault, program: ProgramConfig) -> tuple[Fault, ProgramConfig]:
    """For a program of the fewest ops: which side is wrong, and whether a pass really is."""
    verdict = fault.run(program)
    if not verdict.wrong or not fault.pipeline.optimised:
        return fault, program
    if fault.plain_run_is_wrong(program, verdict):
        plain = fault_of(fault.experiments, REFERENCE, fault.run(program, REFERENCE))
        return plain, program
    fault = replace(fault.showing(verdict), settled=not fault.run(program, REFERENCE).wrong)
    fault = replace(fault, passes=guilty_passes(fault, program))
    if not fault.passes:
        fault, program = _unmasked(fault, program)
    if exposed := _without_exposing_pass(fault, program):
        return replace(fault, passes=()), exposed
    return fault, program


def _unmasked(fault: Fault, program: ProgramConfig) -> tuple[Fault, ProgramConfig]:
    """If deleting the passes only trades it for another failure, a plainer program may tell."""
    unfused = fault.run(program, fault.pipeline.without(fault.optional_passes(program)))
    if unfused.wrong and signature_of(unfused) != fault.signature:
        for condition in (each for each in conditions_of(program) if each.kind not in ORDINARY):
            for plainer in islice(without(program, condition), 1):
                verdict = fault.run(plainer)
                alike = verdict.wrong and signature_of(verdict) == fault.signature
                if alike and (passes := guilty_passes(fault, plainer)):
                    return replace(fault, passes=passes), plainer
    return fault, program


def _without_exposing_pass(fault: Fault, program: ProgramConfig) -> ProgramConfig | None:
    """A smaller program in which the same kernel fails although the pass has no part in it."""
    verdict = fault.run(program)
    if not fault.passes or verdict.outcome.failed_loading:
        return None
    kernel_fault = replace(fault, passes=())
    for shorter_program in cutting.bypasses(program):
        if shorter_program.ops[-1].outputs != program.ops[-1].outputs:
            continue
        others = fresh.resizings(shorter_program, Random(0))
        plain = (each for each in others if not added_conditions(shorter_program, each))
        for candidate in (shorter_program, *islice(plain, OTHER_SHAPES)):
            if last_kernel(fault.run(candidate)) != last_kernel(verdict):
                break
            if kernel_fault.shows_in(candidate, alike=True):
                return candidate
    return None


def is_only_exposed(fault: Fault, program: ProgramConfig) -> bool:
    """The kernel that the pass brings in also fails if a program names it, or another pass does."""
    verdict, last = fault.run(program), len(program.ops) - 1
    if not fault.passes or verdict.outcome.failed_loading:
        return False
    named = (
        edits.with_sibling(program, index, sibling)
        for index, op in enumerate(program.ops)
        for sibling in (edits.siblings_of(op.type) if op.type in DECLARATIONS else ())
        if sources.kernel_name(sibling, legacy=True) == last_kernel(verdict)
    )
    readers = probes.in_place_of(program, last) if edits.producers_of(program)[last] else ()
    for each in (*valid(program, named), *(probe.connected for probe in readers)):
        other = fault.run(each, fault.pipeline.without(fault.passes))
        alike = other.wrong and signature_of(other) == signature_of(verdict)
        if alike and last_kernel(other) == last_kernel(verdict):
            return True
    return False


def find_place(fault: Fault, program: ProgramConfig) -> Place:
    """Every part of a minimal program is right alone, so it first goes wrong in its last op.

    What is left to tell is whether that op misreads its operand, or is handed a spoilt one.
    """
    verdict, last = fault.run(program), len(program.ops) - 1
    if verdict.place:
        wrong = program.outputs[verdict.place.output]
        last = next((n for n, op in enumerate(program.ops) if wrong in op.writes()), last)
    if fault.passes or not fault.pipeline.onednn or verdict.outcome.failed_loading:
        return Place(last)
    if has_blocks(program):
        keeper = _keeper_of_state(fault, program)
        return Place(last if keeper is None else keeper)
    producers = edits.producers_of(program)[last]
    if not producers:
        own = set(program.ops[last].reads())
        others = [op for op in program.ops if op is not program.ops[last]]
        return Place(last, spreads=bool(others) and all(own.isdisjoint(o.reads()) for o in others))
    if kernel_at(fault, program, Place(last)) != _own_kernel(program, last):
        return Place(last)  # It was fused with its producer, so nothing is handed over.
    spoilt = []
    for probe in probes.in_place_of(program, last):
        if fault.run(probe.connected).wrong and not fault.run(probe.alone).wrong:
            spoilt.append(probe.connected)
            spreads = fault.run(probe.beside).wrong
            if spreads or len(spoilt) == UNRELATED_KERNELS:
                aligned = spoilt[0].ops[:-1] == program.ops[:-1]
                return Place(
                    producers[-1],
                    frozenset({last}),
                    spreads=spreads,
                    probe=spoilt[0] if aligned else None,
                )
    return Place(last, handover=True)


def _keeper_of_state(fault: Fault, program: ProgramConfig) -> int | None:
    """For a minimal program that needs its blocks: the op whose kernel is to blame, if any is.

    A kernel cannot tell that it runs in a block, unless it keeps something from an earlier trip.
    Only oneDNN's do. It is the first with a wrong result, from the reader of what is fed back on.
    """
    executed = fault.run(program).outcome.executed
    plain = {sources.kernel_name(each.name) for each in executed if not each.onednn}
    for block, ops, _ in regions(program.ops):
        if isinstance(block, While) and block.trips > 1:
            readers = (op for op in ops if not block.carried.keys().isdisjoint(op.reads()))
            later = ops[ops.index(next(readers, ops[-1])) : -1]
            wrong = (op for op in later if not _gives_right_result(fault, program, op))
            index = program.ops.index(next(wrong, ops[-1]))
            return None if _own_kernel(program, index) in plain else index
    return None


def _gives_right_result(fault: Fault, program: ProgramConfig, op: OpConfig) -> bool:
    fetching = valid(program, [replace(program, outputs=tuple(edits.main_results(op)[:1]))])
    return any(fault.run(each).status == "right" for each in fetching)


def fails_in_any_kernel(fault: Fault, program: ProgramConfig) -> bool:
    """Whether unrelated kernels fail alike on the input of a program's only op."""
    if len(program.ops) > 1 or fault.passes or not fault.pipeline.onednn:
        return False
    failing = (each for each in probes.instead_of(program) if fault.shows_in(each, alike=True))
    return len(list(islice(failing, UNRELATED_KERNELS))) == UNRELATED_KERNELS


def find_site(
    fault: Fault, program: ProgramConfig, place: Place, conditions: list[Condition], innocent: bool
) -> Site:
    verdict, pir = fault.run(program), fault.pipeline.pir
    kinds = {each.kind for each in conditions}
    kernel = kernel_at(fault, program, place)
    kernel_site = Site(
        kind="kernel", name=kernel, source=sources.kernel_source(kernel, onednn=not innocent)
    )
    check = failed_check(verdict.outcome.error or "")
    executor = Site(kind="executor", name="executor", source=sources.executor_source(pir))
    if place.spreads or place.in_any_kernel or kinds & OF_THE_PROCESS:
        site = executor  # Kernels and passes keep nothing that another op or predictor could see.
    elif check and check.path == kernel_site.source:
        site = kernel_site
    elif fault.passes:
        name = fault.passes[0]
        site = Site(kind="pass", name=name, source=sources.pass_source(name, pir))
    elif has_blocks(program) and _keeper_of_state(fault, program) is None:
        site = executor.model_copy(update={"source": sources.block_source(onednn=not innocent)})
    elif innocent and verdict.outcome.model_format == "translated" and "rerun" not in kinds:
        # The reference runs the same plain kernels, so they were given something else to do.
        site = Site(kind="translator", name="translator", source=sources.translator_source())
    elif verdict.outcome.failed_loading or not kernel_site.source:
        site = executor
    else:
        site = kernel_site
    # The executor's usual file has no part in saving a model, or in loading the saved one.
    saving = saves_model(program) and verdict.outcome.failed_loading
    if check and site.kind != "pass" and (saving or "/new_executor/" in check.path):
        site = executor.model_copy(update={"source": check.path})
    return (
        site.model_copy(update={"line": check.line})
        if check and check.path == site.source
        else site
    )


def kernel_at(fault: Fault, program: ProgramConfig, place: Place) -> str:
    """The op's own kernel, or else the one that passes have left in its place."""
    verdict = fault.run(program)
    own, verbatim = _own_kernel(program, place.focus), program.ops[place.focus].verbatim
    if verbatim and verbatim.op.get("regions") and verdict.outcome.completed:
        return own  # Its block is not reduced, so nothing says which kernel in it is wrong.
    ran = {
        sources.kernel_name(each.name, not fault.pipeline.pir) for each in verdict.outcome.executed
    }
    return (
        own
        if own in ran or place.incidental or not verdict.outcome.passes
        else last_kernel(verdict) or own
    )


def _own_kernel(program: ProgramConfig, index: int) -> str:
    return sources.kernel_name(program.ops[index].type, legacy=True)


def last_kernel(verdict: Verdict) -> str:
    computing = [each.name for each in verdict.outcome.executed if not each.moves_data]
    return sources.kernel_name(computing[-1]) if computing else ""
