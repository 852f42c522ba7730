"""Writes up a slowdown or memory growth as a diagnosis, with its readings and its script."""

import base64
import statistics

from fuzzsvc.formats.python_source import to_source
from fuzzsvc.ir.pipelines import PIR, PIR_CPU
from fuzzsvc.ir.writing import to_json
from fuzzsvc.oracles.costs import GONE, growth_by_third
from fuzzsvc.report import wording
from fuzzsvc.report.costs import benchdnn
from fuzzsvc.report.evidence import PRIMITIVES_KEPT
from fuzzsvc.report.reproduction.excerpts import excerpt
from fuzzsvc.report.reproduction.rendering import render
from fuzzsvc.report.reproduction.scripts import MAIN_GUARD, PREAMBLE
from fuzzsvc.runner.configuration import statements
from fuzzsvc.runner.sandbox import MEASURING_LIMIT
from fuzzsvc.runner.workload import continued
from fuzzsvc.transform import workloads
from fuzzsvc.triage.costs.analysis import CostAnalysis, slow_primitive
from fuzzsvc.triage.costs.explain import UNSEEN_SHAPES
from fuzzsvc.triage.costs.fault import CONFIRMATIONS
from fuzzsvc.triage.records.diagnosis import Blame, Diagnosis, Environment, Evidence, Measurement

MEASURING, ORACLE = "fuzzsvc.runner.child.measuring", "fuzzsvc.oracles.costs"


def write_up_cost(analysis: CostAnalysis) -> Diagnosis | None:
    """None if the standalone script does not show the fault."""
    program, cause, sandbox = analysis.program, analysis.cause, analysis.fault.sandbox
    symptom, passes = analysis.fault.oracle.symptom, cause.culprits[PIR.name].passes
    title = wording.title(cause, symptom)
    script = _script(analysis, title)
    if sandbox.run_script(script, 2 * MEASURING_LIMIT)[0] != 1:
        return None
    source, cure = to_source(program), next(iter(analysis.trigger.cures.items()), None)
    files = zip(("model.json", "model.pdiparams"), sandbox.model(program, PIR), strict=True)
    return Diagnosis(
        reach="opt-in" if statements(program, PIR, "native") else "default",
        script=script,
        layer=f"{source.layer}\n\n{source.specs}\n",
        saved_model={name: base64.b64encode(data).decode() for name, data in files if data},
        title=title,
        symptoms=[symptom],
        pipelines=[PIR.name],
        blame=Blame(passes=passes, ops=[] if passes else cause.ops[cause.focus].types),
        program=to_json(program),
        cause=cause,
        trigger=wording.clauses(cause, cause.conditions),
        affected_ops=list(dict.fromkeys(op.type for op in program.ops)),
        nearest_passing=to_json(workloads.readable(cure[1])) if cure else None,
        nearest_passing_change=wording.change(cause, cure[0]) if cure else None,
        evidence=[_evidence(analysis)],
        environment=Environment(**sandbox.environment),
        attempts=CONFIRMATIONS,
        reproductions=CONFIRMATIONS,
    )


def _evidence(analysis: CostAnalysis) -> Evidence:
    program, outcome, oracle = analysis.program, analysis.outcome, analysis.fault.thorough().oracle
    assert outcome.readings
    onednn, plain = outcome.readings
    calls = None
    if oracle.symptom == "slow":
        ours, theirs = map(statistics.median, outcome.readings)
        summary = (
            f"A call takes {ours * 1000:.2f} ms of CPU time with oneDNN and {theirs * 1000:.2f} ms"
            f" without: {ours / theirs:.1f} times as long."
        )
    else:
        calls = oracle.calls_per_round(program)
        ours, theirs = (statistics.median(growth_by_third(x, calls)) for x in outcome.readings)
        summary = (
            f"Each call keeps another {ours / 1000:,.1f} kB, and {theirs / 1000:z,.1f} kB without"
            f" oneDNN. It has not levelled off after {calls * len(onednn):,} calls."
        )
    culprit, conditions = analysis.cause.culprits[PIR.name], analysis.cause.conditions
    line = slow_primitive(analysis.fault, outcome, conditions)
    return Evidence(
        pipeline=PIR.name,
        symptom=oracle.symptom,
        summary=summary,
        passes=culprit.passes,
        primitives=list(dict.fromkeys(outcome.primitives))[:PRIMITIVES_KEPT],
        workaround=next((each.statement for each in culprit.workarounds), None),
        measurement=Measurement(onednn=onednn, plain=plain, calls_per_round=calls),
        benchdnn=line and benchdnn.command(line, creating=UNSEEN_SHAPES in conditions),
    )


def _script(analysis: CostAnalysis, title: str) -> str:
    program, oracle = analysis.program, analysis.fault.thorough().oracle
    start, growth = continued(program)
    source, measuring = to_source(start), oracle.measuring(program)
    judge = "is_slow" if oracle.symptom == "slow" else "keeps_growing"
    shared = excerpt(
        f"{MEASURING}:feeds_of", f"{MEASURING}:{measuring.function}", f"{ORACLE}:{judge}"
    )
    own = ("functools", "multiprocessing", "statistics", "sys", "tempfile", "traceback")
    return render(
        "cost",
        title=title,
        version=analysis.fault.sandbox.environment["paddle_version"],
        imports=[
            *(f"import {name}" for name in own),
            "from concurrent import futures",
            *source.imports,
            *shared.imports,
        ],
        source=source,
        growth={argument: growth[name] for argument, name in source.inputs.items()},
        definitions=shared.definitions,
        statements=statements(program, PIR, "native"),
        plain_statements=statements(program, PIR_CPU, "native"),
        symptom=oracle.symptom,
        measuring=measuring,
        gone=GONE,
        preamble=PREAMBLE,
        main_guard=MAIN_GUARD,
    )
