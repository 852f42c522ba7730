"""A measurement of time or memory, as what the `chart_card` macro takes."""

from typing import NamedTuple

from fuzzsvc.triage.records.diagnosis import Measurement


class CostChart(NamedTuple):
    title: str
    labels: list[str]
    series: dict[str, list[float]]


def cost_chart(measurement: Measurement) -> CostChart:
    rounds = range(1, len(measurement.onednn) + 1)
    if calls := measurement.calls_per_round:
        title, scale = "Memory gained, in bytes", 1.0
        labels = [f"{each * calls:,} calls" for each in rounds]
    else:
        unit, scale = ("ms", 1e3) if max(measurement.onednn) >= 0.002 else ("µs", 1e6)
        title = f"CPU time of a call, in {unit}"
        labels = [f"round {each}" for each in rounds]
    sides = {"With oneDNN": measurement.onednn, "Without": measurement.plain}
    series = {name: [max(scale * each, 0) for each in own] for name, own in sides.items()}
    return CostChart(title, labels, series)
