"""A model is data: however it is packed it reads the same, and what is wrong with it is named."""

import codecs
import io
import json
import zipfile
from itertools import islice
from random import Random

import numpy as np
import pytest

from fuzzsvc.ir.writing import to_json
from fuzzsvc.models import archives, inputs, limits
from fuzzsvc.models.errors import InvalidModel
from fuzzsvc.models.graphs.protobuf import field
from fuzzsvc.models.model import Model
from fuzzsvc.models.pieces import pieces
from fuzzsvc.models.reading import is_model, read_model
from fuzzsvc.ops.validity import admit
from tests.fixtures.engine import CASES
from tests.fixtures.stored_models import linear_files

GRAPH, WEIGHTS = linear_files().values()
X = np.arange(8).reshape(2, 4)


def written(folder, files):
    for name, content in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(content)
    return folder


def zipped(files, method=zipfile.ZIP_DEFLATED):
    content = io.BytesIO()
    with zipfile.ZipFile(content, "w", method) as archive:
        for name, each in files.items():
            archive.writestr(name, each)
    return content.getvalue()


def npz(*unnamed, **arrays):
    np.savez(content := io.BytesIO(), *unnamed, **arrays)
    return content.getvalue()


def with_op(name, depth=0):
    op = {"#": name, "A": [], "I": [], "O": []}
    for _ in range(depth):
        op = {"#": "1.if", "A": [], "I": [], "O": [], "regions": [{"blocks": [{"ops": [op]}]}]}
    document = json.loads(GRAPH)
    document["program"]["regions"][0]["blocks"][0]["ops"].append(op)
    return json.dumps(document).encode()


def native(graph=GRAPH, weights=WEIGHTS):
    return {"net.json": graph, "net.pdiparams": weights}


PACKED = {"my net/net.json": GRAPH, "my net/net.pdiparams": WEIGHTS}
MAC = {"__MACOSX/my net/._net.json": b"\0", "my net/net.pdiparams.info": b"not unpickled"}


@pytest.mark.parametrize(
    ("files", "given"),
    [
        (PACKED, "my net"),
        (PACKED, "."),
        (PACKED, "my net/net"),
        (PACKED | {"my net/other.json": GRAPH}, "my net/net.json"),
        (PACKED | {"my net/config.json": b"{}", "my net/net.pdmodel": b""}, "my net"),
        (PACKED, "my net/net.pdiparams"),
        ({"NET.JSON": GRAPH, "net.PDIPARAMS": WEIGHTS}, "NET.JSON"),
        ({"model.json": GRAPH, "weights.pdiparams": WEIGHTS}, "."),
        ({"net.zip": zipped(PACKED | MAC)}, "net.zip"),
        ({"upload": zipped({"a\\net.json": GRAPH, "a\\net.pdiparams": WEIGHTS})}, "upload"),
    ],
)
def test_one_model_however_it_is_packed(tmp_path, files, given):
    path = written(tmp_path, files) / given
    assert is_model(path)
    assert read_model(path).files == {"model.json": GRAPH, "model.pdiparams": WEIGHTS}


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_paddle_gets_the_same_graph_after_an_editor_has_saved_it(tmp_path, encoding):
    text = json.dumps(json.loads(GRAPH), indent=2).replace("\n", "\r\n")
    graph = read_model(written(tmp_path, native(codecs.encode(text, encoding)))).graph
    assert json.loads(graph.write(graph.whole).decode()) == json.loads(GRAPH)


def test_programs_are_no_models():
    assert not is_model(CASES / "faulty")
    assert not is_model(CASES / "faulty" / "matvec-then-add.json")


@pytest.mark.parametrize(
    ("files", "message"),
    [
        (native(GRAPH[:-50]), "net.json: it is cut short"),
        (native(b""), "net.json: it is cut short"),
        (native(weights=WEIGHTS[:-1]), "net.pdiparams: the weights are cut short"),
        (native(weights=linear_files(np.ones((4, 9), "float32"))["net.pdiparams"]), "another mod"),
        ({"net.json": GRAPH}, "net.pdiparams: .* is missing"),
        (native(GRAPH.replace(b'"version":4', b'"version":5')), "format 5 is newer"),
        (native(GRAPH.replace(b'"%":1', b'"%":1.0')), "value is 1.0, but Paddle writes a whole"),
        ({"best.pdparams": b"\x80\x04"}, "training checkpoint.*paddle.jit.save"),
        (native() | {"b/net.json": GRAPH}, "several models.*'b/net.json', 'net.json'"),
        ({"net.pdmodel": b"\n\x7fcut"}, "net.pdmodel: it is cut short"),
        ({"net.pdmodel": bytes(2**20)}, "net.pdmodel: .*a field has no number"),
        (native(with_op("1.py_func")), "'pd_op.py_func'"),
        (native(with_op("1.save_combine", depth=3)), "'pd_op.save_combine'"),
        (native(with_op("custom_op.relu")), "'custom_op.relu'"),
        (native(with_op("1.relu", depth=17)), "nested more than 16"),
        ({"net.pdmodel": field(1, b"") + field(1, field(4, field(3, "load")))}, "holds 'load'"),
    ],
)
@pytest.mark.parametrize("packed", [False, True])
def test_a_refusal_names_the_cause(tmp_path, files, message, packed):
    written(tmp_path, {"net.zip": zipped(files)} if packed else files)
    with pytest.raises(InvalidModel, match=message):
        read_model(tmp_path / "net.zip" if packed else tmp_path)


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("net.zip", zipped(PACKED)[:-30], "zip is cut short"),
        ("net.zip", zipped(native() | {"../outside": b""}), "outside the archive"),
        ("net.zip", zipped(native(weights=bytes(2**21))), "3 MiB is over the limit of 1 MiB"),
        ("net.zip", zipped(PACKED, zipfile.ZIP_BZIP2), "net.zip: .*deflate"),
        ("net.tar", b"", "unpack it first"),
        ("best.pdparams", b"\x80\x04", "training checkpoint"),
    ],
)
def test_a_bad_file_is_refused(tmp_path, monkeypatch, name, content, message):
    monkeypatch.setattr(limits, "MAX_MODEL_BYTES", 2**20)
    path = written(tmp_path, {name: content}) / name
    assert is_model(path)
    with pytest.raises(InvalidModel, match=message):
        read_model(path)


def test_a_long_directory_is_refused_unread(tmp_path, monkeypatch):
    monkeypatch.setattr(archives, "MAX_FILES", 2)
    content = zipped({str(number): b"" for number in range(50)})
    damaged = content.replace(b"PK\1\2", b"junk")  # The mark of each entry.
    with pytest.raises(InvalidModel, match=r"net\.zip: it holds over 2 files"):
        read_model(written(tmp_path, {"net.zip": damaged}) / "net.zip")


@pytest.mark.parametrize(
    "content", [npz(x=X), npz(X / 1), npz(x=np.asfortranarray(X, ">f8"), labels=X)]
)
def test_inputs_take_the_type_of_the_model(tmp_path, content):
    written(tmp_path, native() | {"in.npz": content})
    ((values,),) = (run.values() for run in read_model(tmp_path, [tmp_path / "in.npz"]).runs)
    assert values.dtype == "float32"
    assert values.tolist() == X.tolist()


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (npz(image=X, y=X), "no array for the input 'x', only 'image', 'y'"),
        (npz(x=X.T), r"shape \[2x4\], not \[4x2\]"),
        (npz(x=X.astype(object)), "no whole `numpy.savez` file of numbers"),
        (npz(x=X.astype(str)), "takes float32"),
        (zipped({"x.npy": b""}, zipfile.ZIP_LZMA), "deflate"),
        (npz(x=X)[:-9], "no whole"),
    ],
)
def test_bad_inputs_are_named(tmp_path, content, message):
    written(tmp_path, native() | {"in.npz": content})
    with pytest.raises(InvalidModel, match=f"in.npz: .*{message}"):
        read_model(tmp_path, [tmp_path / "in.npz"])


def test_shapes_pair_up_into_runs(exported):
    folder = exported("Text")
    model = read_model(folder, shapes=["ids=2x5", "mask = [2, 5]", "ids=2X1"])
    assert model.shapes == [{"ids": (2, 5), "mask": (2, 5)}, {"ids": (2, 1), "mask": (2, 5)}]
    assert Model(model.files).digest == model.digest != read_model(folder).digest
    assert set(inputs.draw(model.graph, {"ids": (9, 99), "mask": (1, 1)}, 0)["ids"].flat) == {
        *range(11)
    }
    for option, message in [
        ("2x5", "not written as NAME="),
        ("x=2x5", "no input 'x', only 'ids', 'mask'"),
        ("ids=2", r"\[\?x\?\], not \[2\]"),
        ("ids=99999x99999", "over the limit"),
    ]:
        with pytest.raises(InvalidModel, match=message):
            read_model(folder, shapes=[option])


def test_pieces_are_small_programs_with_nothing_of_the_models_own(exported):
    model = read_model(exported("SqueezeNet"))
    documents = [to_json(each) for each in islice(pieces(model, Random(0)), 12)]
    programs = list(map(admit, documents))
    assert {"conv2d", "relu", "concat"} <= {op.type for each in programs for op in each.ops}
    assert not any(name in json.dumps(documents) for name in model.weights)
    assert all(w.data is None for each in programs for w in each.weights.values() if w.shape[1:])
