import json

import numpy as np
import pytest

from fuzzsvc.ir.errors import InvalidProgram
from fuzzsvc.ir.names import renamed
from fuzzsvc.ir.reading import decode, from_json
from fuzzsvc.ir.writing import to_json
from tests.fixtures.engine import CASES


def program(tensor, **fields):
    relu = {"type": "relu", "inputs": {"X": ["x"]}, "outputs": {"Out": ["y"]}}
    return from_json({"ops": [relu], "inputs": {"x": tensor}, "outputs": ["y"], **fields})


@pytest.mark.parametrize("path", sorted(CASES.glob("faulty/*.json")), ids=lambda path: path.stem)
def test_a_written_program_reads_back_with_the_same_feeds(path):
    first = from_json(decode(path.read_bytes()))
    second = from_json(json.loads(json.dumps(to_json(first))))
    assert to_json(second) == to_json(first)
    np.testing.assert_equal(second.feeds(), first.feeds())


def test_data_may_be_flat_or_nested_and_need_not_be_finite():
    flat = program({"shape": [2, 2], "dtype": "Float32", "data": [1, "nan", "-inf", 0.1]})
    nested = program({"shape": [2, 2], "data": [[1.0, "nan"], ["-inf", 0.1]]})
    assert to_json(flat) == to_json(nested)
    assert to_json(flat)["inputs"]["x"]["data"] == [1.0, "nan", "-inf", 0.1]


def test_a_range_draws_the_same_values_each_time_and_keeps_them_when_renamed():
    drawn = program({"shape": [50], "range": [2, 3]})
    values = drawn.feeds()[0]["x"]
    assert 2 <= values.min() < values.max() <= 3
    np.testing.assert_array_equal(renamed(drawn, {"x": "z"}).feeds()[0]["z"], values)


def test_a_run_replaces_an_input_for_that_call_only():
    runs = [{"inputs": {"x": {"shape": [3]}}}, {}]
    feeds = program({"shape": [-1], "data": [1, 2]}, runs=runs).feeds()
    assert [each["x"].shape for each in feeds] == [(3,), (2,)]


@pytest.mark.parametrize(
    ("tensor", "words"),
    [
        ({"shape": [3], "data": [1, 2]}, "2 values"),
        ({"shape": [2, 3], "data": [[1, 2], [3, 4], [5, 6]]}, "nested"),
        ({"shape": [1], "dtype": "int32", "data": [1.5]}, "cannot hold"),
        ({"shape": [1], "data": [1e39]}, "cannot hold"),
        ({"shape": [1], "data": [None]}, "not float32"),
        ({"shape": [1], "range": [0, 1e39]}, "range"),
        ({"shape": [1], "data": [1], "range": [0, 1]}, "both"),
    ],
)
def test_bad_data_is_refused_with_the_tensors_name(tensor, words):
    with pytest.raises(InvalidProgram, match=f"tensor 'x'.*{words}"):
        program(tensor)


def test_files_as_windows_saves_them_are_read_and_ambiguous_ones_are_not():
    assert decode('\ufeff{\r\n"a": 1}'.encode()) == decode('{"a": 1}'.encode("utf-16")) == {"a": 1}
    with pytest.raises(InvalidProgram, match="twice"):
        decode(b'{"a": 1, "a": 2}')
    with pytest.raises(InvalidProgram, match="nested too deeply"):
        decode(b"[" * 100_000)
