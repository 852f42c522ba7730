"""Gathers what a maintainer needs to see of a fault on one pipeline."""

from typing import Any

from fuzzsvc.ir.pipelines import BY_NAME
from fuzzsvc.ir.program import ProgramConfig
from fuzzsvc.ir.tensor import Array
from fuzzsvc.ir.writing import flat_values
from fuzzsvc.oracles.values import Place, distance
from fuzzsvc.triage import wording
from fuzzsvc.triage.blame import Fault
from fuzzsvc.triage.diagnosis import Comparison, Evidence, Graph
from fuzzsvc.triage.workaround import find_workaround

VALUES_KEPT = 256
OUTPUT_KEPT = 6_000
PRIMITIVES_KEPT = 40


def gather_evidence(fault: Fault, program: ProgramConfig, guilty_ops: list[str]) -> Evidence:
    verdict, outcome = fault.verdict, fault.verdict.outcome
    assert verdict.symptom
    right = actual = allowed = comparison = None
    if place := verdict.place:
        truth = fault.examiner.truth(program)
        right = truth.right(BY_NAME[fault.pipeline])[place.run][place.output]
        actual = outcome.calls[place.call][place.output]
        allowed = truth.allowed(BY_NAME[fault.pipeline])[place.run][place.output]
        comparison = _comparison(program, place, right, actual, allowed)
    output = outcome.output
    if verdict.symptom == "crash":
        traced = fault.examiner.trial(program, fault.pipeline, backtrace=True, patience=1.0)
        output = traced.outcome.output or output
    return Evidence(
        pipeline=fault.pipeline,
        symptom=verdict.symptom,
        summary=wording.summary(verdict, right, actual, allowed),
        output=output[:OUTPUT_KEPT],
        signal=outcome.signal,
        comparison=comparison,
        passes=list(fault.cure),
        alternative_passes=list(fault.alternatives),
        graph_before=_graph(fault, program, before=True),
        graph_after=_graph(fault, program, before=False),
        primitives=outcome.primitives[:PRIMITIVES_KEPT],
        workaround=find_workaround(fault, program, guilty_ops),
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
    if not fault.cure:
        return None
    sandbox = fault.examiner.sandbox
    graph = sandbox.graph(program, BY_NAME[fault.pipeline], fault.cure[0], before)
    return Graph.model_validate(graph) if graph else None
