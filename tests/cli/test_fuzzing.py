"""`run`, `check` and `retest`, against real Paddle."""

import json
import os
import signal
import sys
from contextlib import closing
from pathlib import Path

import psutil
import pytest

from fuzzsvc.cli.program_files import read_programs
from fuzzsvc.ir.writing import to_json
from fuzzsvc.jobs import execution
from fuzzsvc.store.jobs import jobs
from fuzzsvc.store.requests import JobQuery
from tests.fixtures.processes import SOUND_TARGET, Deployment, is_gone, wait_for

CASES = Path(__file__).parents[1] / "cases"
SOUND, FAULTY = CASES / "sound/conv-bias-relu.json", CASES / "faulty/matvec-then-add.json"

pytestmark = pytest.mark.usefixtures("sandbox")


def stored_jobs(database):
    with database.read() as session:
        return jobs.search(session, JobQuery()).items


def test_sound_programs_give_0_and_a_whole_report(command, stored):
    ending = command("check", CASES / "sound", "--json")
    report = ending.json
    assert (ending.status, report["findings"]) == (0, [])
    assert {"generated", "pruned", "inconclusive", "failed"} < report["counts"].keys()
    assert report["coverage"]["ops"]["conv2d"] and report["coverage"]["passes"]["pir"]
    [job] = stored_jobs(stored)
    assert (job.state, job.counts.checked) == ("done", 3)


def test_a_finding_gives_1_stays_known_and_can_be_retested(command, tmp_path):
    first = command("check", FAULTY, SOUND, "--json", "--junit", tmp_path / "new/junit.xml")
    [finding] = first.json["findings"]
    assert (first.status, finding["new"], list(finding["targets"])) == (1, True, [str(FAULTY)])
    assert "<failure" in (tmp_path / "new/junit.xml").read_text()
    again = command("check", FAULTY, "--fail-on", "new")
    assert again.status == 0 and f"#1 [known] {finding['title']}" in again.out
    assert command("builds", "add", sys.executable, "--name", "twin").status == 0
    retest = command("findings", "retest", 1, "--json")
    cells = {row["build"]: row["cells"]["pir"]["result"] for row in retest.json[0]["matrix"]}
    assert (retest.status, cells["twin"], len(cells)) == (1, "fails", 2)
    for form in ("test", "issue", "model"):
        assert command("findings", "export", 1, "--format", form, "-o", tmp_path / form).status == 0
        assert (tmp_path / form).stat().st_size


def test_each_invalid_program_is_named_and_nothing_runs(command, stored):
    ending = command("check", SOUND, CASES / "invalid", "--json")
    assert (ending.status, ending.out, stored_jobs(stored)) == (2, "", [])
    assert len([line for line in ending.err.splitlines() if "(rule " in line]) == 4


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_files_are_read_as_people_save_them(tmp_path, encoding):
    program = json.loads(SOUND.read_text())
    (tmp_path / "one.JSON").write_text(json.dumps(program, indent=1), encoding, newline="\r\n")
    (tmp_path / "two.jsonl").write_text(f"{json.dumps(program)}\n\n" * 2, encoding, newline="\r\n")
    (tmp_path / "list.json").write_text(json.dumps([program]), encoding)
    labels, programs = zip(*read_programs([SOUND, tmp_path]), strict=True)
    names = [Path(label).name for label in labels[1:]]
    assert names == ["list.json[0]", "one.JSON", "two.jsonl:1", "two.jsonl:3"]
    assert all(to_json(each) == to_json(programs[0]) for each in programs)


@pytest.mark.parametrize(
    "arguments", [["nothing"], ["--duration", "nan"], ["--pipeline", "gpu"], ["--build", "9"]]
)
def test_a_bad_run_is_refused_before_it_starts(command, stored, arguments):
    assert (command("run", *arguments).status, stored_jobs(stored)) == (2, [])


def test_a_failure_of_the_product_gives_2_and_a_failed_job(command, stored, monkeypatch):
    monkeypatch.setattr(execution, "fuzz", lambda *_: 1 / 0)
    ending = command("check", SOUND)
    assert ending.status == 2 and "ZeroDivisionError" in ending.err
    assert stored_jobs(stored)[0].state == "failed"


def test_coverage_shows_the_wheels_passes_before_any_job(command):
    passes = command("coverage", "--json").json["pipelines"]["legacy"]["passes"]
    assert passes["listed"] > passes["reached"] == 0


def test_max_programs_is_exact_over_workers(sqlite_url, tmp_path):
    (tmp_path / "sound.py").write_text(SOUND_TARGET)
    with closing(Deployment(sqlite_url, tmp_path, target_folders=tmp_path)) as deployment:
        run = deployment.start("run", "sound", "--max-programs", 51, "--workers", 2, "--json")
        assert run.wait(90) == 0
    assert json.loads(run.out.read_text())["counts"]["checked"] == 51


@pytest.mark.thorough
def test_ctrl_c_keeps_and_reports_what_was_found(database, database_url, tmp_path):
    with closing(Deployment(database_url, tmp_path)) as deployment:
        options = ["--duration", 3600, "--workers", 2, "--seed", 1, "--json"]
        run = deployment.start("run", "graph", *options)
        wait_for(lambda: any(job.finding_count for job in stored_jobs(database)), seconds=180)
        family = psutil.Process(run.pid).children(recursive=True)
        os.killpg(run.pid, signal.SIGINT)
        assert run.wait(90) == 1
    [job] = stored_jobs(database)
    assert job.state == "cancelled"
    assert len(json.loads(run.out.read_text())["findings"]) == job.finding_count
    wait_for(lambda: all(map(is_gone, family)))
