"""Takes a minimal failing program to its cause, on every pipeline where it fails."""

from dataclasses import dataclass, replace

from fuzzsvc.ir.pipelines import BY_NAME, LEGACY_CPU, PIPELINES, REFERENCE, Pipeline
from fuzzsvc.ir.program import ProgramConfig
from fuzzsvc.oracles.values import Symptom, Verdict
from fuzzsvc.runner import backtraces, sources
from fuzzsvc.triage import locate
from fuzzsvc.triage.explain import Trigger, explain
from fuzzsvc.triage.fault import HANG_PATIENCE, Confirmation, Fault, signature_of
from fuzzsvc.triage.reach import native_pipeline
from fuzzsvc.triage.records.cause import Cause, Culprit
from fuzzsvc.triage.removal import fails_without
from fuzzsvc.triage.siblings import trigger_ops
from fuzzsvc.triage.workaround import find_workarounds


@dataclass(frozen=True)
class Analysis:
    program: ProgramConfig
    confirmation: Confirmation  # On the pipeline where it was met.
    faults: list[Fault]  # One for each pipeline.
    trigger: Trigger
    cause: Cause
    backtraces: dict[str, str]  # By pipeline.
    other_symptoms: list[Symptom]  # Of other programs that meet the trigger.

    @property
    def origin(self) -> Fault:
        return self.confirmation.fault

    def also_showing(self, other: "Analysis") -> "Analysis":
        """With the ways in which another program fails for the same cause."""
        cause = self.cause.model_copy(deep=True)
        for name, culprit in cause.culprits.items():
            if name in other.cause.culprits:
                both = (*culprit.signatures, *other.cause.culprits[name].signatures)
                culprit.signatures = list(dict.fromkeys(both))
        symptom = other.origin.run(other.program).symptom
        symptoms = [*self.other_symptoms, *other.other_symptoms, *filter(None, [symptom])]
        return replace(self, cause=cause, other_symptoms=symptoms)

    def with_workarounds(self) -> "Analysis":
        cause = self.cause.model_copy(deep=True)
        for fault in self.faults:
            culprit = cause.culprits[fault.pipeline.name]
            culprit.workarounds = find_workarounds(fault, self.program, culprit.site)
        return replace(self, cause=cause)


def analyse(confirmation: Confirmation, program: ProgramConfig) -> Analysis:
    fault = confirmation.fault
    innocent = _fails_without_onednn(fault, program)
    place = locate.Place(len(program.ops) - 1) if innocent else locate.find_place(fault, program)
    # The reader of a spoilt result may have faults of its own, which would blur the trigger.
    subject = place.probe or program
    trigger = explain(fault.showing(fault.run(subject)) if place.probe else fault, subject, place)
    faults = []
    for pipeline in (REFERENCE, *(BY_NAME[name] for name in PIPELINES)):
        if pipeline == fault.pipeline:
            faults.append(fault)
        elif other := _counterpart(fault, program, trigger, pipeline, innocent):
            faults.append(other)
    if len(faults) == 1 and not innocent:  # Both pipelines run the same kernels.
        place = replace(place, in_any_kernel=locate.fails_in_any_kernel(fault, program))
    # If the kernel fails on one pipeline with no pass's help, the other's passes only expose it.
    exposed = not all(each.passes for each in faults)
    exposed = exposed or locate.is_only_exposed(fault, program)
    traces, culprits = {}, {}
    for each in faults:
        blamed = replace(each, passes=()) if exposed else each
        site = locate.find_site(blamed, program, place, list(trigger.cures), innocent)
        if each.signature.kind == "crash" and not each.hangs:
            traced = each.experiments.sandbox.run(
                program, each.pipeline, backtrace=True, poison=True, time_limit=HANG_PATIENCE
            )
            traces[each.pipeline.name] = backtraces.readable(traced.log)
            if traced.signal != "SIGABRT":  # That is where heap damage is noticed, not done.
                site.function = backtraces.faulting_function(traced.log)
        commit = each.experiments.sandbox.environment["paddle_commit"]
        site.url = site.source and sources.source_url(site.source, commit, site.line)
        fresh = map(signature_of, trigger.failing.values()) if each is fault else ()
        culprits[each.pipeline.name] = Culprit(
            site=site,
            passes=list(each.passes),
            kernel=locate.kernel_at(each, program, place),
            signatures=list(dict.fromkeys((each.signature, *fresh))),
        )
    in_executor = any(each.site.kind == "executor" for each in culprits.values())
    # What the executor does wrong can reach any op, unless it is about one op's attributes.
    anywhere = in_executor and (bool(trigger.cures) or place.spreads)
    cause = Cause(
        ops=[
            op.model_copy(update={"incidental": op.incidental or anywhere})
            for op in trigger_ops(fault, program, place)
        ],
        focus=place.focus,
        conditions=list(trigger.cures),
        preconditions=trigger.preconditions,
        implied=trigger.implied,
        accidents=trigger.accidents,
        tried=trigger.tried,
        failed=len(trigger.failing),
        culprits=culprits,
        handover=place.handover and not in_executor,
        spreads=place.spreads,
        onednn_innocent=innocent,
        disputed=_is_disputed(fault, program),
        native=any(native_pipeline(each, program) for each in faults),
    )
    symptoms = [each.symptom for each in trigger.failing.values() if each.symptom]
    return Analysis(program, confirmation, faults, trigger, cause, traces, symptoms)


def _fails_without_onednn(fault: Fault, program: ProgramConfig) -> bool:
    plain = replace(fault, pipeline=fault.pipeline.without_onednn())
    return not fault.pipeline.onednn or bool(plain.shows_in(program, alike=True))


def _is_disputed(fault: Fault, program: ProgramConfig) -> bool:
    """If deleting a pass makes oneDNN agree with the plain run, that is a third opinion too."""
    differs = fault.signature.kind == "wrong" and fault.pipeline.optimised
    if not differs or fault.passes or len(program.ops) > 1 or not fault.pipeline.onednn:
        return False
    return fault.experiments.run(program, REFERENCE).status != "right"


def _counterpart(
    fault: Fault, program: ProgramConfig, trigger: Trigger, pipeline: Pipeline, innocent: bool
) -> Fault | None:
    """The fault on another pipeline, if it fails there and the same changes cure it."""
    if not (fault.pipeline.optimised and pipeline.optimised):
        return None
    if fault.experiments.sandbox.inventory.obstacle(program, pipeline):
        return None
    # Without oneDNN, only the two legacy pipelines have code in common.
    if (pipeline.pir or fault.pipeline.pir) if innocent else pipeline == LEGACY_CPU:
        return None
    verdict: Verdict = fault.run(program, pipeline)
    if not verdict.wrong:
        return None
    other = replace(fault, pipeline=pipeline, signature=signature_of(verdict), passes=())
    other = replace(other, passes=locate.guilty_passes(other, program))
    if innocent:
        return other if other.passes == fault.passes else None
    if _fails_without_onednn(other, program) or any(map(other.shows_in, trigger.cures.values())):
        return None
    if any(fails_without(other, program, each) for each in trigger.cures):
        return None  # This very program has a second fault there.
    ours, theirs = fault.signature, other.signature
    if ours.while_loading != theirs.while_loading or (
        ours.check and theirs.check and ours.check != theirs.check
    ):
        return None
    alike = ours.kind == theirs.kind and bool(other.passes) == bool(fault.passes)
    return other if alike or trigger.cures else None
