"""Small charts as inline SVG. They carry no style or script: pictures.css colours them."""

from collections.abc import Mapping, Sequence
from functools import lru_cache
from typing import Any, Literal
from xml.etree.ElementTree import Element, SubElement

import pygal
from markupsafe import Markup

from fuzzsvc.server.wording import compact

FEWEST_BARS = 10


def chart(
    kind: Literal["line", "bar"],
    title: str,
    labels: Sequence[str],
    series: Mapping[str, Sequence[float]],
) -> Markup:
    return _chart(kind, title, tuple(labels), *((name, tuple(series[name])) for name in series))


# Live pages are redrawn every few seconds, and their charts seldom change.
@lru_cache(maxsize=32)
def _chart(
    kind: str, title: str, labels: Sequence[str], *series: tuple[str, Sequence[float]]
) -> Markup:
    highest = max((value for _, values in series for value in values), default=0)
    last = len(labels) - 1
    labelled = (0, last // 2, last) if last > 7 else (0, last) if last > 3 else (last,)
    # One point makes no line, and a few bars would each fill the chart.
    is_line = kind == "line" and len(labels) > 1
    blanks = [""] * (0 if is_line else FEWEST_BARS // len(series) - len(labels))
    drawn = (pygal.Line if is_line else pygal.Bar)(
        width=380,
        height=112,
        margin=6,
        margin_right=34,
        margin_left=10,
        css=[],
        js=[],
        disable_xml_declaration=True,
        show_legend=False,
        range=(0, max(highest, 2)),
        min_scale=2,
        max_scale=4,
        order_min=0,
        dots_size=2.5 if len(labels) < 12 else 0.5,
        rounded_bars=1,
        value_formatter=compact,
        x_labels=[label if place in labelled else "" for place, label in enumerate(labels)]
        + blanks,
        truncate_label=-1,
    )
    for name, values in series:
        points = zip(labels, values, strict=True)
        marks = [{"value": value, "label": f"{name}, {label}"} for label, value in points]
        drawn.add(name, [*marks, *(None for _ in blanks)])
    drawn.add_xml_filter(lambda root: _plain(root, title))
    return Markup(drawn.render())


def _plain(root: Any, title: str) -> Any:
    """Drop what pygal adds for its own script, and turn its tooltips into native ones."""
    for parent in list(root.iter()):
        notes = {note.get("class"): note.text for note in parent.findall("desc")}
        for child in list(parent):
            if _is_for_script(child):
                parent.remove(child)
        if "value" in notes:
            SubElement(parent, "title").text = f"{notes['label']}: {notes['value']}"
    root.attrib.update({"role": "img", "aria-label": title, "class": "chart"})
    return root


def _is_for_script(element: Element) -> bool:
    is_comment = not isinstance(element.tag, str)
    is_overlay = "tooltip-overlay" in (element.get("class") or "")
    return is_comment or is_overlay or element.tag in ("defs", "desc", "title")
