"""Gathers what a maintainer needs to see of a fault on one pipeline."""

from typing import Any

from fuzzsvc.ir.pipelines import Pipeline
from fuzzsvc.ir.program import ProgramConfig
from fuzzsvc.ir.tensor import Array
from fuzzsvc.ir.writing import flat_values
from fuzzsvc.oracles.reference_run import ReferenceRun
from fuzzsvc.oracles.values import Place, Verdict, distance
from fuzzsvc.report import wording
from fuzzsvc.triage.analysis import Analysis
from fuzzsvc.triage.fault import Fault
from fuzzsvc.triage.locate import enabling_passes
from fuzzsvc.triage.records.diagnosis import Comparison, Evidence, Graph

VALUES_KEPT = 256
OUTPUT_KEPT = 6_000
PRIMITIVES_KEPT = 40


def gather_evidence(analysis: Analysis, fault: Fault) -> Evidence | None:
    """None if it does not show this time."""
    program, name = analysis.program, fault.pipeline.name
    verdict = fault.run(program)
    outcome, culprit = verdict.outcome, analysis.cause.culprits[name]
    if not (verdict.wrong and verdict.symptom):
        return None
    right, actual, allowed = compared_values(
        fault.experiments.reference(program), fault.pipeline, verdict
    )
    comparison = None
    if verdict.place and right is not None and actual is not None and allowed is not None:
        comparison = _comparison(program, verdict.place, right, actual, allowed)
    return Evidence(
        pipeline=name,
        symptom=verdict.symptom,
        summary=wording.summary(verdict, right, actual, allowed, analysis.cause.disputed),
        output=(analysis.backtraces.get(name) or outcome.output)[:OUTPUT_KEPT],
        signal=outcome.signal,
        comparison=comparison,
        passes=list(fault.passes),
        alternative_passes=enabling_passes(fault, program),
        graph_before=_graph(fault, program, before=True),
        graph_after=_graph(fault, program, before=False),
        primitives=outcome.primitives[:PRIMITIVES_KEPT],
        workaround=next((each.statement for each in culprit.workarounds), None),
    )


def compared_values(
    reference: ReferenceRun, pipeline: Pipeline, verdict: Verdict
) -> tuple[Array, Array, Array] | tuple[None, None, None]:
    """The right values, the actual ones and the allowed error, if an output is wrong."""
    if not (place := verdict.place):
        return None, None, None
    return (
        reference.right(pipeline)[place.run][place.output],
        verdict.outcome.calls[place.call][place.output],
        reference.allowed(pipeline)[place.run][place.output],
    )


def _comparison(
    program: ProgramConfig, place: Place, right: Array, actual: Array, allowed: Array
) -> Comparison:
    aligned = right.shape == actual.shape
    first_wrong = int((distance(actual, right) > allowed).argmax()) if aligned and right.size else 0
    start = first_wrong // VALUES_KEPT * VALUES_KEPT

    def window(values: Array) -> list[Any]:
        return flat_values(values.ravel()[start : start + VALUES_KEPT])

    return Comparison(
        output=program.outputs[place.output],
        run=place.run,
        right_shape=list(right.shape),
        actual_shape=list(actual.shape),
        right_dtype=right.dtype.name,
        actual_dtype=actual.dtype.name,
        start=start,
        right=window(right),
        actual=window(actual),
        allowed=window(allowed) if aligned else [],
    )


def _graph(fault: Fault, program: ProgramConfig, before: bool) -> Graph | None:
    if not fault.passes:
        return None
    sandbox = fault.experiments.sandbox
    graph = sandbox.graph(program, fault.pipeline, fault.passes[0], before)
    return Graph.model_validate(graph) if graph else None
