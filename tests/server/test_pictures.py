import json
import math
from itertools import combinations
from pathlib import Path

import pytest

from fuzzsvc.ir.reading import from_json
from fuzzsvc.server import wording
from fuzzsvc.server.pictures.charts import chart
from fuzzsvc.server.pictures.graph import draw_graph, draw_program
from fuzzsvc.server.pictures.heat_map import LEVELS, MOST_CELLS, heat_map
from fuzzsvc.server.pictures.highlight import LONGEST_HIGHLIGHTED, python
from fuzzsvc.triage.records.diagnosis import Comparison, Graph, GraphOp
from tests.fixtures.blocks import EXAMPLES

FAULTY = Path(__file__).parents[1] / "cases" / "faulty"


def case(name):
    return from_json(json.loads((FAULTY / f"{name}.json").read_text()))


def comparison(right, actual, shape=None, allowed=None, start=0):
    shape = [len(right)] if shape is None else shape
    return Comparison(
        output="out",
        run=0,
        right_shape=shape,
        actual_shape=shape,
        right_dtype="float32",
        actual_dtype="float32",
        start=start,
        right=right,
        actual=actual,
        allowed=[1e-3] * len(right) if allowed is None else allowed,
    )


def test_a_program_is_drawn_with_inferred_shapes_and_its_culprit_marked():
    drawing = draw_program(case("matvec-then-add"), marked=["matmul_v2"])
    assert sorted((box.kind, box.lines) for box in drawing.boxes) == [
        ("input", ["b [3]"]),
        ("input", ["x [3, 2]"]),
        ("marked", ["matmul_v2", "→ [3]"]),
        ("op", ["elementwise_add"]),
        ("output", ["out [3]"]),
        ("weight", ["w [2]"]),
    ]
    assert len(drawing.edges) == 5


@pytest.mark.parametrize("name", sorted(path.stem for path in FAULTY.glob("*.json")))
def test_boxes_are_apart_and_in_view(name):
    drawing = draw_program(case(name))
    left, top, width, height = drawing.view
    for box in drawing.boxes:
        assert left <= box.x <= left + width - box.width
        assert top <= box.y <= top + height - box.height
    for one, other in combinations(drawing.boxes, 2):
        beside = one.x + one.width <= other.x or other.x + other.width <= one.x
        assert beside or one.y + one.height <= other.y or other.y + other.height <= one.y


def test_a_loop_is_drawn_with_what_it_feeds_back_and_an_if_with_what_it_chooses():
    drawing = draw_program(from_json(EXAMPLES["branch in a loop"][0]))
    assert [box.lines for box in drawing.boxes if box.kind in ("op", "block")] == [
        ["while 1", "first, then fed back"],
        ["scale", "scale=2", "in while 1, trips=2", "in if 2", "→ [1, 3]"],
        ["if 2", "either value"],
        ["elementwise_add", "in while 1, trips=2"],
    ]
    heights = [[float(point.split(",")[1]) for point in edge.split()] for edge in drawing.edges]
    assert [edge[0] > edge[-1] for edge in heights].count(True) == 1
    assert len(heights) == 9


def test_an_undeclared_op_is_still_drawn():
    op = {
        "type": "unheard_of",
        "inputs": {"X": ["x"]},
        "outputs": {"Out": ["y"]},
        "attrs": {"a": 1},
    }
    program = from_json({"ops": [op], "inputs": {"x": {"shape": [2]}}, "outputs": ["y"]})
    assert ["unheard_of", "a=1"] in [box.lines for box in draw_program(program).boxes]


def test_what_a_pass_rewrote_is_marked():
    def chain(*types):
        ops = [
            GraphOp(type=t, inputs=[f"t{n}"], outputs=[f"t{n + 1}"]) for n, t in enumerate(types)
        ]
        return Graph(ops=ops, shapes={})

    def marked(drawing):
        return [box.lines[0] for box in drawing.boxes if box.kind == "marked"]

    before, after = chain("scale", "conv2d", "relu"), chain("scale", "fused_conv2d")
    assert marked(draw_graph(before, after)) == ["conv2d", "relu"]
    assert marked(draw_graph(after, before)) == ["fused_conv2d"]


def test_the_heat_map_leaves_rounding_cold():
    right = [1, 1, 1, 1, "nan", "inf"]
    actual = [1.0001, 1.1, 2, "nan", "nan", "inf"]
    heat = heat_map(comparison(right, actual, shape=[2, 3]))
    assert [cell.level for cell in heat.cells] == [0, 1, LEVELS, LEVELS, 0, 0]
    assert (heat.wrong, heat.columns, heat.cells[3].index) == (3, 3, "[1, 0]")


def test_the_heat_map_of_a_large_tensor_holds_its_wrong_value():
    right = [0.0] * 4096
    actual = [float(place == 3000) for place in range(4096)]
    heat = heat_map(comparison(right, actual, shape=[100, 100], start=5000))
    assert len(heat.cells) <= MOST_CELLS
    assert [cell.index for cell in heat.cells if cell.level] == ["[80, 0]"]
    assert "[80, 0]" in [cell.index for cell in heat.listed]


def test_the_heat_map_takes_tensors_of_unlike_sizes_and_scalars():
    heat = heat_map(comparison([1.0], [1.0, 2.0], shape=[], allowed=[]))
    assert [(cell.index, cell.error) for cell in heat.cells] == [("[]", 0), ("#1", math.inf)]


@pytest.mark.parametrize("kind", ["line", "bar"])
@pytest.mark.parametrize("values", [[0], [5], [0, 0], [1, 20_000, 3]])
def test_a_chart_has_nothing_that_the_content_policy_forbids(kind, values):
    svg = chart(kind, "<b>", ["<i>"] * len(values), {"<u>": values})
    assert svg.count("<title>") == len(values)
    for forbidden in ("<style", "<script", "style=", "<b>", "<i>", "<u>"):
        assert forbidden not in svg


@pytest.mark.parametrize("padding", [0, LONGEST_HIGHLIGHTED])
def test_markup_in_a_script_stays_text(padding):
    html = python("name = '<img src=x>'" + " " * padding)
    assert "&lt;img src=x&gt;" in html
    assert "<img" not in html


def test_numbers_in_words():
    assert list(map(wording.duration, (0.2, 59, 60, 3660, 90_000))) == [
        "0 s",
        "59 s",
        "1 min",
        "1 h 1 min",
        "1 d 1 h",
    ]
    assert list(map(wording.compact, (7, 999.7, 1234, 999_999))) == ["7", "1k", "1.23k", "1M"]
