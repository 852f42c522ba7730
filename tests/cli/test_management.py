import json
import subprocess
import sys

import pytest

from fuzzsvc.ops.validity import admit
from fuzzsvc.store import tokens
from tests.fixtures.records import make_diagnosis, record


def test_help_imports_nothing_heavy():
    code = "import sys, fuzzsvc.cli.main; print(*sys.modules)"
    imported = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True).stdout
    assert "typer" in imported.split()
    assert not {"numpy", "pydantic", "sqlalchemy", "dbos", "rich"} & set(imported.split())


def test_sample_prints_the_same_valid_programs_for_a_seed(command):
    first, again, other = (command("sample", "matmul", "--count", 20, "--seed", n) for n in "112")
    assert first.out == again.out != other.out
    assert len([admit(json.loads(line)) for line in first.out.splitlines()]) == 20


def test_a_broken_target_file_is_named_and_hides_no_other(command, tmp_path, monkeypatch):
    (tmp_path / "broken.py").write_text("def (")
    monkeypatch.setenv("FUZZSVC_TARGET_FOLDERS", str(tmp_path))
    ending = command("targets", "--json")
    assert "matmul" in [target["name"] for target in ending.json]
    assert "broken.py" in ending.err


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["sample", "matmull"], "did you mean matmul"),
        (["findings", "show", 7], "no finding 7"),
        (["findings", "list", "--symptom", "sad"], "symptom: "),
        (["campaigns", "create", "a", "--cron", "daily"], "five fields"),
        (["campaigns", "create", "a", "--cron", "@daily", "--target", "x.py"], "no target"),
        (["builds", "add", "/no/python"], "no version, wheel"),
        (["builds", "add", "3.0.0", "--name", "../up"], "name: "),
        (["builds", "remove", ".."], "no build"),
        (["tokens", "revoke", "nobody"], "no token"),
        (["nonsense"], "No such command"),
    ],
)
def test_bad_input_is_named_and_gives_status_2(command, arguments, message):
    ending = command(*arguments)
    assert (ending.status, ending.out) == (2, "")
    assert message in ending.err and "Traceback" not in ending.err


def test_a_bad_setting_is_named(command, monkeypatch):
    monkeypatch.setenv("FUZZSVC_TARGET_FOLDERS", "/no/folder")
    assert "FUZZSVC_TARGET_FOLDERS" in command("targets").err
    monkeypatch.delenv("FUZZSVC_TARGET_FOLDERS")
    monkeypatch.setenv("FUZZSVC_DATABASE_URL", "sqlite:////no/folder/a.db")
    assert "cannot open /no/folder/a.db" in command("findings", "list").err


def test_findings_are_listed_shown_and_exported_as_text(command, stored, tmp_path):
    record(stored, make_diagnosis("tanh", "error"))
    diagnosis = make_diagnosis(title="a|b <i> [red] \x1b[2J conv_pass")
    record(stored, diagnosis)
    assert [each["id"] for each in command("findings", "list", "--json").json] == [2, 1]
    assert len(command("findings", "list", "--op", "tanh").out.splitlines()) == 2
    for arguments in (["list"], ["show", 2]):
        assert "[red] \\x1b[2J" in command("findings", *arguments).out
    assert "| 2 | a\\|b \\<i\\> \\[red\\] " in command("findings", "table").out
    assert command("findings", "export", 2).out == diagnosis.script
    command("findings", "export", 2, "--format", "program", "-o", tmp_path / "program.json")
    assert json.loads((tmp_path / "program.json").read_text()) == diagnosis.program


def test_the_digest_has_the_layer_of_each_fault_that_paddle_3s_users_meet(command, stored):
    layer = "class Net(nn.Layer): ..."
    record(stored, make_diagnosis("tanh", "error", title="old", reach="legacy-model"))
    record(stored, make_diagnosis(title="new <i>", reach="default", layer=layer))
    digest = command("findings", "digest").out
    assert [line for line in digest.splitlines() if line.startswith("## ")] == ["## new \\<i\\>"]
    assert f"```python\n{layer}\n```" in digest


def test_a_campaign_from_creation_to_deletion(command):
    options = ["--cron", "0 2 * * *", "--timezone", "asia/shanghai", "--target", "matmul"]
    assert "02:00 CST" in command("campaigns", "create", "nightly", *options).out
    edited = command("campaigns", "edit", "nightly", "--duration", 600, "--json").json
    assert (edited["job"]["targets"], edited["job"]["duration"]) == (["matmul"], 600)
    command("campaigns", "pause", 1)
    assert "paused" in command("campaigns", "list").out
    assert "no worker is running" in command("campaigns", "run", "nightly").out
    assert command("campaigns", "run", "nightly").status == 2
    assert "queued" in command("campaigns", "history", "nightly").out
    assert command("campaigns", "resume", 1).status == command("campaigns", "delete", 1).status == 0
    assert command("campaigns", "list", "--json").json == []


def test_a_token_is_printed_once(command, stored):
    secret = command("tokens", "create", "ci", "--read-only").out.strip()
    with stored.read() as session:
        assert tokens.authenticate(session, secret).read_only
    listing = command("tokens", "list").out
    assert "read-only" in listing and secret not in listing
