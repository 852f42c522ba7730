"""A model's report, for the terminal."""

import math
from collections.abc import Iterator, Sequence

from fuzzsvc.models.inputs import spelled
from fuzzsvc.models.report import GrowthPoint, ModelReport, ModelWorkaround, PipelineReport

BARS, COLUMNS = "▁▂▃▄▅▆▇█", 60
LEAST_ERROR = 1e-7  # That of the lowest bar. Each is ten times the one before.


def model_lines(report: ModelReport) -> Iterator[str]:
    summary = report.summary
    ops = f"{summary.ops:,} op" + "s" * (summary.ops != 1)
    yield f"{report.name}: {report.result} ({ops}, {summary.weight_bytes / 1e6:,.1f} MB of weights)"
    if runs := [
        " ".join(f"{name}={spelled(run[name]) or '[]'}" for name in run) for run in report.runs
    ]:
        yield f"  runs: {'; '.join(runs)}"
    for pipeline in report.pipelines:
        yield f"  {pipeline.pipeline}: {pipeline.result}" + f": {pipeline.detail}" * bool(
            pipeline.detail
        )
        yield from (f"    {line}" for line in _pipeline_lines(pipeline))
    yield from (f"  note: {each}" for each in report.remarks)


def _pipeline_lines(pipeline: PipelineReport) -> Iterator[str]:
    for fault in pipeline.faults:
        finding = f"finding #{fault.finding}" if fault.finding else fault.detail
        yield f"{fault.symptom} at {fault.where}: {finding}"
        if fault.other_ops:
            yield f"  Its title names {', '.join(fault.other_ops)}, where the same cause was met."
        if fault.own_data:
            yield "  Only the model's own values show it, so that finding's exports hold a few."
    if len(pipeline.growth) > 1:
        first, last = pipeline.growth[0].error, pipeline.growth[-1].error
        yield f"error op by op: {first:.0e} {_bars(pipeline.growth)} {last:.0e}"
    if pipeline.workaround:
        yield "the whole model is right with:"
        yield from (f"    {line}" for line in pipeline.workaround.lines)
        yield from _times(pipeline.workaround)
    elif pipeline.faults:
        yield "no lines on `config` are known to make it right"


def _bars(points: Sequence[GrowthPoint]) -> str:
    step = -(-len(points) // COLUMNS)
    worst = (max(each.error for each in points[n : n + step]) for n in range(0, len(points), step))
    decades = (math.log10(max(each / LEAST_ERROR, 1)) for each in worst)
    return "".join(BARS[min(round(each), len(BARS) - 1)] for each in decades)


def _times(workaround: ModelWorkaround) -> Iterator[str]:
    own, off = workaround.seconds_per_run, workaround.seconds_per_run_without_onednn
    if own is not None and off is not None:
        kept = "" if workaround.keeps_onednn else ", and uses no oneDNN kernel"
        yield f"a run then takes {_ms(own)}{kept}; with oneDNN off, {_ms(off)}"


def _ms(seconds: float) -> str:
    return f"{1e3 * seconds:,.{2 * (seconds < 0.01)}f} ms"
