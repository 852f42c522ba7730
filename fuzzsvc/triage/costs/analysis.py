"""Takes a reduced workload to its site, its cause and its workarounds."""

import statistics
from collections.abc import Iterator
from dataclasses import dataclass

from fuzzsvc.ir.pipelines import PIR
from fuzzsvc.ir.program import ProgramConfig
from fuzzsvc.runner import logs, sources
from fuzzsvc.runner.outcome import Outcome
from fuzzsvc.transform import edits, workloads
from fuzzsvc.triage import group, workaround
from fuzzsvc.triage.costs.explain import UNSEEN_SHAPES, Trigger, explain
from fuzzsvc.triage.costs.fault import CostFault
from fuzzsvc.triage.fault import SWITCH
from fuzzsvc.triage.known.matching import KnownCauses
from fuzzsvc.triage.records.cause import (
    Cause,
    Cost,
    Culprit,
    Signature,
    Site,
    TriggerOp,
    Workaround,
)
from fuzzsvc.triage.records.conditions import Condition

MAX_VARIANTS = 4  # Of one cause, each with another kernel. Each costs some seconds.
DEFAULT_CAPACITY = 10  # Paddle 3's.


@dataclass(frozen=True)
class CostAnalysis:
    fault: CostFault
    trigger: Trigger
    cause: Cause
    outcome: Outcome  # Of the last confirmation.

    @property
    def program(self) -> ProgramConfig:
        return self.trigger.program


def locate(
    fault: CostFault, program: ProgramConfig, measured: Outcome, conditions: list[Condition]
) -> Cause | None:
    """None if no oneDNN kernel has a part."""
    ran = fault.sandbox.run(workloads.first_run(program), PIR, fresh=True)
    kernels = [each.name for each in ran.executed if each.onednn and not each.moves_data]
    if not kernels:
        return None
    own = [sources.kernel_name(op.type, legacy=True) for op in program.ops]
    kernel = sources.kernel_name(kernels[-1])
    focus = max((n for n, name in enumerate(own) if name in kernel), default=len(own) - 1)
    fired = (name for name in ran.passes if not SWITCH.search(name))
    guilty = next((name for name in fired if fault.is_cured_on(program, PIR.without([name]))), None)
    site = Site(kind="kernel", name=kernel, source=sources.kernel_source(kernel, onednn=True))
    if guilty:
        site = Site(kind="pass", name=guilty, source=sources.pass_source(guilty, pir=True))
    commit = fault.sandbox.environment["paddle_commit"]
    site.url = site.source and sources.source_url(site.source, commit)
    culprit = Culprit(
        site=site,
        passes=[guilty] if guilty else [],
        kernel=kernel,
        signatures=[Signature(fault.oracle.symptom)],
    )
    wiring = zip(program.ops, edits.producers_of(program), edits.slots_of(program), strict=True)
    line = slow_primitive(fault, measured, conditions)
    return Cause(
        ops=[TriggerOp(types=[op.type], producers=by, slots=slots) for op, by, slots in wiring],
        focus=focus,
        conditions=conditions,
        culprits={PIR.name: culprit},
        native=True,
        primitive=",".join(line.split(",")[:2]) if line else "",
    )


def slow_primitive(fault: CostFault, measured: Outcome, conditions: list[Condition]) -> str | None:
    """oneDNN's line for the one that takes most of a call, or that is made anew for each shape."""
    seconds = logs.primitive_seconds(measured.log)
    if fault.oracle.symptom != "slow" or not (seconds and measured.readings):
        return None
    if UNSEEN_SHAPES in conditions:
        return max(seconds, key=lambda line: (not line.startswith("reorder,"), seconds[line]))
    slowest = max(seconds, key=seconds.__getitem__)
    return slowest if 2 * seconds[slowest] >= statistics.median(measured.readings.onednn) else None


def covering_variant(cause: Cause, known: KnownCauses) -> int | None:
    """The stored variant of which this is one more occurrence."""
    profile, kernel = group.profile(cause), cause.culprits[PIR.name].kernel
    relatives = [key for key, other in known.profiles.items() if group.same_cause(profile, other)]
    alike = [key for key in relatives if known.causes[key].culprits[PIR.name].kernel == kernel]
    return next(iter(alike or relatives * (len(relatives) >= MAX_VARIANTS)), None)


def analyse(fault: CostFault, program: ProgramConfig, measured: Outcome) -> CostAnalysis | None:
    """None unless every confirmation shows the fault."""
    trigger = explain(fault.seen_as(measured), program)
    program = trigger.program = workloads.readable(trigger.program)
    if not (outcome := fault.confirm(program)):
        return None
    if not (cause := locate(fault, program, outcome, list(trigger.cures))):
        return None
    cause.implied = trigger.implied
    cause.accidents, cause.tried, cause.failed = trigger.accidents, trigger.tried, trigger.failed
    culprit = cause.culprits[PIR.name]
    culprit.workarounds = [
        each
        for each in _workarounds(program, culprit, fault.sandbox.environment["paddle_version"])
        if fault.is_cured_on(program, PIR.with_statement(each.statement))
    ]
    return CostAnalysis(fault, trigger, cause, outcome)


def _workarounds(program: ProgramConfig, culprit: Culprit, version: str) -> Iterator[Workaround]:
    """All that cure it are kept, so that the variants of a finding have one in common."""
    if culprit.passes:
        yield workaround.deletion(culprit.passes)
    if workloads.has_own_runs(program):
        yield workaround.cache_capacity(DEFAULT_CAPACITY, version)
    yield from (each for each in workaround.last_resorts(PIR, version) if each.cost <= Cost.ONEDNN)
