"""Small charts as inline SVG. They carry no style or script: pictures.css colours them."""

from collections.abc import Mapping, Sequence
from typing import Any, Literal
from xml.etree.ElementTree import Element, SubElement

import pygal
from markupsafe import Markup

from fuzzsvc.server.wording import compact


def chart(
    kind: Literal["line", "bar"],
    title: str,
    labels: Sequence[str],
    series: Mapping[str, Sequence[float]],
) -> Markup:
    highest = max((value for values in series.values() for value in values), default=0)
    labelled = (0, len(labels) // 2 if len(labels) > 4 else 0, len(labels) - 1)
    drawn = (pygal.Line if kind == "line" else pygal.Bar)(
        width=380,
        height=150,
        margin=6,
        margin_right=34,
        margin_left=10,
        css=[],
        js=[],
        disable_xml_declaration=True,
        show_legend=False,
        fill=len(series) == 1,
        range=(0, max(highest, 2)),
        min_scale=2,
        max_scale=4,
        order_min=0,
        dots_size=2.5 if len(labels) < 12 else 0.5,
        rounded_bars=1,
        value_formatter=compact,
        x_labels=[label if place in labelled else "" for place, label in enumerate(labels)],
        truncate_label=-1,
    )
    for name, values in series.items():
        points = zip(labels, values, strict=True)
        drawn.add(name, [{"value": value, "label": f"{name}, {label}"} for label, value in points])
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
