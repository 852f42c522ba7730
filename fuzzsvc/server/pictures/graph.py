"""Lays out a program, or one of Paddle's graphs, for the `graph` macro to draw."""

import json
from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import graphlay

from fuzzsvc.ir.blocks import Region, nested, regions
from fuzzsvc.ir.errors import InvalidProgram
from fuzzsvc.ir.names import unused_name
from fuzzsvc.ir.program import If, OpConfig, ProgramConfig, While
from fuzzsvc.ops.declaration import DECLARATIONS
from fuzzsvc.ops.validity import validate
from fuzzsvc.triage.records.diagnosis import Graph, GraphOp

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
    kind: str  # input, weight, output, op, marked or block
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
    flow = _Flow(program, marked)
    return _draw(flow.ops, flow.boxes, labels, program.weights, flow.fetched, flow.fed_back)


class _Flow:
    """A box for each op, which names the blocks around it, and one wherever two tensors meet: for
    each that a loop carries, and for each result of an `if`.
    """

    def __init__(self, program: ProgramConfig, marked: Collection[str]) -> None:
        self.ops: list[GraphOp] = []
        self.boxes: list[Box] = []
        self.fed_back: list[tuple[str, str]] = []
        self._marked = marked
        self._numbers = {each.block: n for n, each in enumerate(regions(program.ops), start=1)}
        self._prefix = unused_name(program, "block")
        self._names: dict[str, str] = {}  # Of the boxes that now stand for a tensor.
        self._add(nested(program.ops))
        self.fetched = {name: self._current(name) for name in program.outputs}

    def _add(self, items: Sequence[OpConfig | Region]) -> None:
        for item in items:
            if isinstance(item, OpConfig):
                self._op(item)
            elif isinstance(item.block, While):
                self._loop(item, item.block)
            else:
                self._choice(item, item.block)

    def _op(self, op: OpConfig) -> None:
        places = [
            f"in while {self._numbers[block]}, trips={block.trips}"
            if isinstance(block, While)
            else f"in {'else' if is_else else 'if'} {self._numbers[block]}"
            for block, is_else in op.within
        ]
        inputs = [self._current(name) for name in op.reads()]
        self.ops.append(GraphOp(type=op.type, inputs=inputs, outputs=list(op.writes())))
        kind = "marked" if op.type in self._marked else "op"
        self.boxes.append(Box(kind, [op.type, *_unusual_attributes(op), *places]))

    def _loop(self, region: Region, loop: While) -> None:
        outside = {start: self._current(start) for start in loop.carried}
        lines = [f"while {self._numbers[loop]}", "first, then fed back"]
        inside = {start: self._meeting(lines, start) for start in loop.carried}
        self._names |= inside
        self._add(region.body())
        self.fed_back += [(self._current(loop.carried[start]), inside[start]) for start in inside]
        self._names |= outside

    def _choice(self, region: Region, choice: If) -> None:
        self._add([*region.body(), *region.body(is_else=True)])
        lines = [f"if {self._numbers[choice]}", "either value"]
        self._names |= {
            name: self._meeting(lines, choice.condition, name, other)
            for name, other in choice.alternatives.items()
        }

    def _meeting(self, lines: list[str], *operands: str) -> str:
        name, inputs = f"{self._prefix}{len(self.ops)}", list(map(self._current, operands))
        self.ops.append(GraphOp(type=lines[0], inputs=inputs, outputs=[name]))
        self.boxes.append(Box("block", lines))
        return name

    def _current(self, name: str) -> str:
        return self._names.get(name, name)


def draw_graph(graph: Graph, other: Graph, weights: Collection[str] = ()) -> Drawing | None:
    """Ops of a type that `other` has fewer of stand out: they are what the pass rewrote."""
    changed = Counter(op.type for op in graph.ops) - Counter(op.type for op in other.ops)
    boxes = [Box("marked" if op.type in changed else "op", [op.type]) for op in graph.ops]
    labels = {name: _label(shape) for name, shape in graph.shapes.items()}
    return _draw(graph.ops, boxes, labels, weights, fetched={})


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
    fetched: Mapping[str, str],
    fed_back: Sequence[tuple[str, str]] = (),
) -> Drawing | None:
    """`fetched` gives, for each output, the tensor that holds it."""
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
    edges += [(sources[name], sources[variable]) for name, variable in fed_back]
    edges += [
        (sources[held], tensor("output", name)) for name, held in fetched.items() if held in sources
    ]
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
