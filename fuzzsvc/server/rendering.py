"""Jinja, with what every template may use."""

from typing import Any, get_args
from urllib.parse import urlencode

from jinja2 import Environment, FileSystemLoader, StrictUndefined
from starlette.requests import Request
from starlette.responses import HTMLResponse

from fuzzsvc.ir.pipelines import DEFAULT_PIPELINES, PIPELINES, REACHES
from fuzzsvc.report import wording as fault_wording
from fuzzsvc.resources import resource_folder
from fuzzsvc.server import static, wording
from fuzzsvc.server.access import Visitor
from fuzzsvc.server.pictures import charts, growth, heat_map, highlight
from fuzzsvc.store import requests
from fuzzsvc.store.columns import printable
from fuzzsvc.store.findings import decisions

templates = Environment(
    loader=FileSystemLoader(resource_folder("web") / "templates"),
    autoescape=True,
    undefined=StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
)
templates.globals |= {
    "chart": charts.chart,
    "curve": growth.curve,
    "heat_map": heat_map.heat_map,
    "op_names": fault_wording.op_names,
    "time_zones": wording.time_zones,
    "STATIC": static.ADDRESS,
    "PIPELINES": PIPELINES,
    "DEFAULT_PIPELINES": DEFAULT_PIPELINES,
    "REPLACEABLE": decisions.REPLACEABLE,
    "DEFAULT_CHECK_DURATION": requests.DEFAULT_CHECK_DURATION,
    "REACHES": REACHES,
    "SEVERITIES": get_args(requests.Severity),
}
templates.filters |= {
    "number": wording.number,
    "compact": wording.compact,
    "counted": wording.counted,
    "duration": wording.duration,
    "brief_time": wording.brief_time,
    "size": wording.size,
    "shape": wording.shape,
    "relative": wording.relative,
    "value": wording.value,
    "time_labels": wording.time_labels,
    "in_zone": wording.in_zone,
    "frequency": fault_wording.frequency,
    "reach": fault_wording.reach,
    "ordinariness": fault_wording.ordinariness,
    "listing": fault_wording.listing,
    "source_name": fault_wording.source_name,
    "python": highlight.python,
}
templates.tests["undecided"] = lambda job: (
    job.finished_at and job.verdict and job.verdict.result == "undecided"
)


def render(request: Request, template: str, /, **context: Any) -> HTMLResponse:
    path = request.scope["path"]

    def link(to: str = path, **changes: Any) -> str:
        """This page's query with some parameters changed or, if empty, left out."""
        kept = [pair for pair in request.query_params.multi_items() if pair[0] not in changes]
        query = urlencode(kept + [pair for pair in changes.items() if pair[1]])
        return f"{to}?{query}" if query else to

    visitor = getattr(request.state, "visitor", Visitor())
    page = templates.get_template(template).render(context, path=path, link=link, visitor=visitor)
    return HTMLResponse(printable(page))
