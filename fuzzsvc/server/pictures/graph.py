"""Lays out a program, or one of Paddle's graphs, for the `graph` macro to draw."""

import json
from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import graphlay

from fuzzsvc.ir.errors import InvalidProgram
from fuzzsvc.ir.program import OpConfig, ProgramConfig
from fuzzsvc.ops.declaration import DECLARATIONS
from fuzzsvc.ops.validity import validate
from fuzzsvc.triage.diagnosis import Graph, GraphOp

# Text is monospaced at a size that pictures.css fixes, so its extent is known without a browser.
CHARACTER_WIDTH = 7.3
LINE_HEIGHT = 17
PADDING = 8
LONGEST_LINE = 36
MOST_OPS = 120  # Beyond this a drawing is unreadable, and its layout slow.
LAYOUT = {
    "direction": "topbottom",
    "spacing": {"layer_gap": 30, "node_gap": 18, "dummy_gap": 16, "stub": 10, "isolated_gap": 18},
}


@dataclass
class Box:
    kind: str  # input, weight, output, op or marked
    lines: list[str]
    hint: str = ""
    x: float = 0
    y: float = 0
    shown: list[str] = field(init=False)

    def __post_init__(self) -> None:
        self.shown = [
            line if len(line) <= LONGEST_LINE else line[: LONGEST_LINE - 1] + "…"
            for line in self.lines
        ]
        self.width = round(max(map(len, self.shown)) * CHARACTER_WIDTH) + 3 * PADDING
        self.height = len(self.shown) * LINE_HEIGHT + PADDING + 2


@dataclass(frozen=True)
class Drawing:
    boxes: list[Box]
    edges: list[str]  # The points of each polyline.
    view: tuple[int, int, int, int]


def draw_program(program: ProgramConfig, marked: Collection[str] = ()) -> Drawing | None:
    """Ops whose type is in `marked` stand out."""
    tensors = {**program.inputs, **program.weights}
    labels = {name: _label(tensor.shape, tensor.dtype) for name, tensor in tensors.items()}
    try:
        inferred = validate(program)[0]
    except InvalidProgram:  # A test file's op may be undeclared; it is drawn without its shape.
        inferred = {}
    labels = {name: _label(one.shape, one.dtype) for name, one in inferred.items()} | labels
    ops = [
        GraphOp(type=op.type, inputs=list(op.reads()), outputs=list(op.writes()))
        for op in program.ops
    ]
    boxes = [
        Box("marked" if op.type in marked else "op", [op.type, *_unusual_attributes(op)])
        for op in program.ops
    ]
    return _draw(ops, boxes, labels, program.weights, program.outputs)


def draw_graph(graph: Graph, other: Graph, weights: Collection[str] = ()) -> Drawing | None:
    """Ops of a type that `other` has fewer of stand out: they are what the pass rewrote."""
    changed = Counter(op.type for op in graph.ops) - Counter(op.type for op in other.ops)
    boxes = [Box("marked" if op.type in changed else "op", [op.type]) for op in graph.ops]
    labels = {name: _label(shape) for name, shape in graph.shapes.items()}
    return _draw(graph.ops, boxes, labels, weights, fetched=())


def _label(shape: Sequence[int], dtype: str = "float32") -> str:
    return f"{list(shape)}" if dtype == "float32" else f"{list(shape)} {dtype}"


def _unusual_attributes(op: OpConfig) -> list[str]:
    defaults: Mapping[str, Any] = DECLARATIONS[op.type].defaults if op.type in DECLARATIONS else {}
    return [
        f"{name}={json.dumps(value)}"
        for name, value in op.attrs.items()
        if name not in defaults or json.dumps(defaults[name]) != json.dumps(value)
    ]


def _draw(
    ops: Sequence[GraphOp],
    op_boxes: Sequence[Box],
    labels: Mapping[str, str],
    weights: Collection[str],
    fetched: Collection[str],
) -> Drawing | None:
    if len(ops) > MOST_OPS:
        return None
    boxes: list[Box] = []
    edges: list[tuple[int, int]] = []
    sources: dict[str, int] = {}
    read = {name for op in ops for name in op.inputs}

    def add(box: Box) -> int:
        boxes.append(box)
        return len(boxes) - 1

    def tensor(kind: str, name: str) -> int:
        return add(Box(kind, [f"{name[:16]} {labels.get(name, '')}".strip()], f"{kind} {name}"))

    for op, box in zip(ops, op_boxes, strict=True):
        results = [name for name in op.outputs if name in read or not fetched] if labels else []
        lines = [*box.lines, *(f"→ {labels[name]}" for name in results if name in labels)]
        index = add(Box(box.kind, lines, "\n".join(lines)))
        for name in op.inputs:
            if name not in sources:
                sources[name] = tensor("weight" if name in weights else "input", name)
            edges.append((sources[name], index))
        sources |= dict.fromkeys(op.outputs, index)
    edges += [(sources[name], tensor("output", name)) for name in fetched if name in sources]
    return _place(boxes or [Box("weight", ["no ops"])], edges)


def _place(boxes: list[Box], edges: list[tuple[int, int]]) -> Drawing:
    graph = graphlay.Graph()
    for box in boxes:
        graph.node(width=box.width, height=box.height)
    for source, target in edges:
        graph.edge(source, target)
    layout = graphlay.layout(graph, options=LAYOUT)
    for box, node in zip(boxes, layout.nodes, strict=True):
        box.x = round(node["center"]["x"] - box.width / 2, 1)
        box.y = round(node["center"]["y"] - box.height / 2, 1)
    lines = [
        " ".join(f"{point['x']:.1f},{point['y']:.1f}" for point in edge["points"])
        for edge in layout.edges
    ]
    low, high = layout.bounds["min"], layout.bounds["max"]
    view = (low["x"] - 4, low["y"] - 4, high["x"] - low["x"] + 8, high["y"] - low["y"] + 8)
    return Drawing(boxes, lines, (round(view[0]), round(view[1]), round(view[2]), round(view[3])))
