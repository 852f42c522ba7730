"""`models`, and a real worker that has nothing but the database."""

import json
import shutil
from contextlib import closing

from fuzzsvc.ops.validity import admit
from fuzzsvc.store.jobs import jobs
from tests.fixtures.engine import case
from tests.fixtures.processes import Deployment, wait_for
from tests.fixtures.stored_models import files_of, linear_files, write_files


def test_a_watched_model_is_a_target_that_gives_nothing_of_it_away(command, tmp_path):
    folder = write_files(tmp_path / "my net", linear_files())
    assert "no worker is running" in command("models", "add", folder, "--name", "net").out
    assert "net" in [each["name"] for each in command("targets", "--json").json]
    drawn = command("sample", "net", "--count", 60).out
    programs = [admit(json.loads(line)) for line in drawn.splitlines()]
    ops = [{op.type for op in each.ops} for each in programs]
    assert any(each > {"matmul_v2", "relu"} for each in ops)
    assert len({tensor.shape for each in programs for tensor in each.inputs.values()}) > 5
    assert "secret_w" not in drawn
    assert command("models", "remove", "net").status == 0
    assert "no target 'net'" in command("sample", "net").err
    assert "no model 'net'" in command("models", "remove", "net").err


def test_a_worker_gets_a_model_through_the_database(
    command, stored, sqlite_url, released_sandbox, tmp_path
):
    folder = write_files(tmp_path / "net", files_of(case("linear-then-two-activations")))
    job_id = command("models", "add", folder, "--name", "net", "--json").json["job"]["id"]
    shutil.rmtree(folder)

    def ended():
        with stored.read() as session:
            job = jobs.detail(session, job_id)
        return job.finished_at and job

    with closing(Deployment(sqlite_url, tmp_path)) as deployment:
        deployment.start("worker", "--workers", 1)
        report = wait_for(ended, 180).report
    [finding], [pipeline] = report.findings, report.models[0].pipelines
    assert (finding.models, finding.severity) == (["net"], "critical")
    assert [fault.finding for fault in pipeline.faults] == [finding.id]
    assert finding.workarounds == {"pir": pipeline.workaround.statement}
    assert f"3.3.1: faulty #{finding.id}" in command("models", "list").out
    searched = command("run", "net", "--max-programs", 4, "--workers", 1, "--duration", 5, "--json")
    assert searched.json["targets"]["net"]["checked"]
