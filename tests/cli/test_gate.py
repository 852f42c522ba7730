"""A gate in a real shell script gets the right status, and the report and JUnit say the same."""

import json
import os
import shlex
import subprocess
from xml.etree import ElementTree

import pytest
from sqlalchemy import update

from fuzzsvc.store.models import Finding
from tests.fixtures.engine import CASES, case_json
from tests.fixtures.processes import COMMAND

SOUND, FAULTY = CASES / "sound/conv-bias-relu.json", CASES / "faulty/matvec-then-add.json"
RESULTS = ("passed", "failed", "undecided")
GATE = """
{before}
{command} "$@" --json --junit junit.xml > report.json &
{meanwhile}
wait $!
case $? in 0) echo passed ;; 1) echo failed ;; 2) echo undecided ;; *) echo broken ;; esac
"""
# Loading it is the last thing before the first draw, which never gives a program.
BARREN_TARGET = """
import pathlib, time
from fuzzsvc.search.targets import target

@target(ops="matmul_v2")
def barren(builder):
    pathlib.Path("started").touch()
    time.sleep(0.05)
    return builder.add("matmul_v2", X=builder.input([2, 3]), Y=builder.input([4, 5]))
"""
# The oneDNN of a CPU with AVX2 only, on any CPU.
OLD_CPU = "export ONEDNN_MAX_CPU_ISA=AVX2"

pytestmark = pytest.mark.usefixtures("sandbox")


@pytest.fixture
def gate(sqlite_url, tmp_path):
    def gate(*arguments, before="", meanwhile=""):
        script = GATE.format(before=before, command=shlex.join(COMMAND), meanwhile=meanwhile)
        (tmp_path / "gate.sh").write_text(script)
        ending = subprocess.run(
            ["bash", "gate.sh", *map(str, arguments)],
            cwd=tmp_path,
            env=os.environ | {"FUZZSVC_DATABASE_URL": sqlite_url},
            capture_output=True,
            text=True,
            timeout=300,
        )
        assert "Traceback" not in ending.stderr
        report = json.loads((tmp_path / "report.json").read_text())
        suite = ElementTree.parse(tmp_path / "junit.xml").getroot()
        in_junit = 1 if int(suite.get("failures")) else 2 if int(suite.get("errors")) else 0
        assert ending.stdout.strip() == report["verdict"]["result"] == RESULTS[in_junit]
        return report

    return gate


def verdict(report):
    return report["verdict"]["result"], *(each["kind"] for each in report["verdict"]["doubts"])


def counts(report):
    return {name: count for name, count in report["counts"].items() if count}


def test_a_finding_fails_the_gate_unless_it_is_known_or_ignored(gate, stored):
    assert verdict(gate("check", FAULTY, SOUND)) == ("failed",)
    assert verdict(gate("check", FAULTY, "--fail-on", "new")) == ("passed",)
    with stored.write() as session:
        session.execute(update(Finding).values(state="ignored"))
    report = gate("check", FAULTY)
    assert verdict(report) == ("passed",)
    assert report["verdict"]["headline"] == "1 finding (0 new, 1 ignored)"


def test_programs_that_this_cpu_or_pir_cannot_run_are_not_passed(gate, tmp_path):
    flatten = {"type": "flatten2", "inputs": {"X": ["x"]}, "outputs": {"Out": ["y"]}}
    programs = {
        "bf16": case_json("conv-bias-relu") | {"precision": "bf16"},
        "int8": case_json("conv-bias-relu") | {"precision": "int8"},
        "old": {"ops": [flatten], "inputs": {"x": {"shape": [2, 3, 4]}}, "outputs": ["y"]},
    }
    for name, program in programs.items():
        (tmp_path / name).write_text(json.dumps(program))
    report = gate("check", SOUND, *programs, before=OLD_CPU)
    assert verdict(report) == ("undecided", "unjudged")
    assert counts(report) == {"generated": 4, "checked": 1, "unsupported": 3}
    for name, words in (("bf16", "AVX-512"), ("int8", "VNNI"), ("old", "pir cannot load it")):
        assert words in str(report["unjudged"][name])


def test_a_search_that_can_judge_nothing_is_not_passed(gate):
    report = gate("run", "bfloat16", "--max-programs", 1, before=OLD_CPU)
    assert verdict(report) == ("undecided", "nothing-judged")
    assert counts(report).keys() - {"pruned"} == {"generated", "unsupported"}


def test_a_run_that_is_terminated_before_it_judges_is_not_passed(gate, tmp_path):
    (tmp_path / "barren.py").write_text(BARREN_TARGET)
    meanwhile = "while kill -0 $! && [ ! -e started ]; do sleep 0.05; done; kill -TERM $!"
    report = gate("run", "barren.py", "--workers", 1, meanwhile=meanwhile)
    assert verdict(report) == ("undecided", "nothing-judged")


def test_a_failure_that_still_waits_is_not_passed(gate, tmp_path, stored):
    """The command is terminated once the database counts the failure, as the dashboard would."""
    count = "select count(*) from jobs where json_extract(counts, '$.untriaged')"
    watch = f"import sqlite3, time\nwhile not sqlite3.connect({stored.engine.url.database!r})"
    watch += f".execute({count!r}).fetchone()[0]: time.sleep(0.01)"
    meanwhile = f"timeout 200 {shlex.join([COMMAND[0], '-c', watch])}; kill -TERM $!"
    report = gate("check", FAULTY, "--pipeline", "pir", "--fail-on", "new", meanwhile=meanwhile)
    assert verdict(report) == ("undecided", "untriaged")
    assert (report["counts"]["failed"], report["counts"]["untriaged"]) == (1, 1)
    assert report["untriaged"] == {str(FAULTY): {"fails on pir (wrong-value)": 1}}


def test_a_check_ends_with_its_budget(gate):
    report = gate("check", SOUND, "--duration", 0.001)
    assert verdict(report) == ("undecided", "error", "unjudged")


def test_too_little_memory_is_named_and_is_no_finding(gate):
    names = ("sixteen-threads", "large-image-sixteen-threads", "large-image-wide-kernel")
    files = [CASES / f"demanding/{name}.json" for name in names]
    report = gate("check", *files, before="ulimit -v 1050000")
    assert verdict(report) == ("undecided", "unjudged")
    # The small program's threads may just fit.
    assert counts(report).keys() - {"checked"} == {"generated", "exhausted"}
    assert set(map(str, files[1:])) <= report["unjudged"].keys()
    assert all("ulimit -v 1050000" in str(each) for each in report["unjudged"].values())
