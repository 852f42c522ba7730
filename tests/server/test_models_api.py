import io
import zipfile

import numpy as np
import pytest

from fuzzsvc.server import guard
from fuzzsvc.store.saved_models import files
from tests.fixtures.stored_models import linear_files

FILES = linear_files()


def zipped(members):
    content = io.BytesIO()
    with zipfile.ZipFile(content, "w") as archive:
        for name, data in members.items():
            archive.writestr(f"my net/{name}", data)
    return content.getvalue()


def npz(**arrays):
    content = io.BytesIO()
    np.savez(content, **arrays)
    return content.getvalue()


@pytest.fixture
def add(client):
    def add(model=FILES, inputs=(), **fields):
        parts = [("model", each) for each in model.items()]
        parts += [("inputs", ("run.npz", each)) for each in inputs]
        return client.post("/api/models", files=parts, data=fields)

    return add


def test_a_zip_and_loose_files_are_one_model_and_a_name_makes_it_a_target(client, add):
    loose = add({f"../../{name}": data for name, data in FILES.items()} | {"net.info": b"pickle"})
    first = loose.raise_for_status().json()
    assert (first["file_name"], first["name"], first["summary"]["ops"]) == ("net.json", None, 2)
    assert (first["job"]["models"], first["job"]["state"]) == (["net.json"], "queued")
    assert client.post("/api/jobs", json={"targets": ["net"]}).status_code == 422
    assert add({"a net.zip": zipped(FILES)}, name="net").json()["id"] == first["id"]
    assert client.post("/api/jobs", json={"targets": ["net"]}).status_code == 201
    assert [each["id"] for each in client.post("/api/models/net/check").json()] == [1]
    assert client.patch("/api/models/net", json={"name": None}).json()["name"] is None
    assert client.get("/api/models", params={"watched": True}).json()["total"] == 0
    assert client.delete("/api/models/1").status_code == 204
    assert client.get("/api/models/1").status_code == 404


def test_runs_and_shapes_are_kept_with_the_model(client, add):
    runs = [npz(x=np.full((2, 4), value, "float32")) for value in (1, 2)]
    added = add(inputs=runs, shapes=" x=2x4, x=2x4").raise_for_status().json()
    with client.database.read() as session:
        stored = files.read(session, added["id"])
    assert [stored["run0.npz"], stored["run1.npz"], stored["shapes.txt"]] == [
        *runs,
        b"x=2x4\nx=2x4",
    ]


def test_what_is_refused_names_its_cause_and_leaves_nothing(client, add):
    add(name="net").raise_for_status()
    other = linear_files(seed=1)
    for response, status, words in [
        (add({"net.json": FILES["net.json"]}), 422, "net.pdiparams: "),
        (add({"net.zip": zipped(other)[:-50]}), 422, "net.zip: the zip is cut short"),
        (add({"net.pdparams": b"\x80"}), 422, "training checkpoint"),
        (add({"..": b""}), 422, "needs a name"),
        (add(other, inputs=[npz(y=np.zeros(1))]), 422, "run.npz: "),
        (add(other, name="matmul"), 422, "taken by a target"),
        (add(other, name="42"), 422, "not only digits"),
        (add(other, name="net"), 409, "another model is watched as"),
        (
            client.post("/api/jobs/files", files={"programs": ("a.json", FILES["net.json"])}),
            422,
            "/api/models",
        ),
        (add(name="twin"), 409, "already watched as 'net'"),
    ]:
        assert (response.status_code, words in response.text) == (status, True), response.text
    assert [client.get(f"/api/{each}").json()["total"] for each in ("models", "jobs")] == [1, 1]


@pytest.mark.parametrize(
    ("kind", "size"),
    [
        ("multipart/form-data; boundary=b", guard.LARGE_BODIES["/api/models"] + 1),
        ("application/x-www-form-urlencoded", guard.MAX_PROGRAMS_BYTES + 1),
    ],
)
def test_a_body_over_the_limit_is_refused_by_its_length_alone(client, kind, size):
    headers = {"Content-Type": kind, "Content-Length": str(size)}
    assert client.post("/api/models", headers=headers).status_code == 413
