"""`fuzzsvc.check` without triage, and the pytest example in docs/targets.md, run as it stands."""

import json
import re
from pathlib import Path

import pytest
from hypothesis import seed

import fuzzsvc
from fuzzsvc.ops.validity import admit
from fuzzsvc.runner import sandbox as sandbox_module
from tests.fixtures.engine import case, chain

DOCS = Path(__file__).parents[2] / "docs" / "targets.md"


def test_the_example_shrinks_a_real_fault_in_one_sandbox(released_sandbox, monkeypatch, tmp_path):
    monkeypatch.setenv("FUZZSVC_DATABASE_URL", f"sqlite:///{tmp_path}/unused.db")
    check, take_inventory = fuzzsvc.check, sandbox_module.take_inventory
    judgements, inventories = [], []

    def noted_check(program, **options):
        judgements.append(check(program, **options))
        return judgements[-1]

    def noted_inventory(*arguments):
        inventories.append(arguments)
        return take_inventory(*arguments)

    monkeypatch.setattr(fuzzsvc, "check", noted_check, raising=False)
    monkeypatch.setattr(sandbox_module, "take_inventory", noted_inventory)
    example = {}
    exec(re.search(r"with pytest\n\n```python\n(.*?)```", DOCS.read_text(), re.DOTALL)[1], example)
    with pytest.raises(AssertionError, match="pir failed: Wrong in") as failure:
        seed(0)(example["test_the_fusions_keep_the_result"])()

    shrunk = admit(json.loads(str(failure.value).splitlines()[-1]))
    first = next(each.program for each in judgements if each.result == "failed")
    assert len(shrunk.ops) == 4  # The fault needs a second activation.
    assert [each.shape for each in shrunk.inputs.values()] == [(2, 2)]
    assert [each.shape for each in first.inputs.values()] != [(2, 2)]
    assert len(inventories) <= 1 < len(judgements)
    assert not any(tmp_path.iterdir())


def test_a_crash_fails_one_judgement_and_not_the_next(released_sandbox):
    crashed = fuzzsvc.check(
        case("concat-of-empty-tensors"), pipelines=["legacy", "pir"], triage=False
    )
    assert {name: each.symptom for name, each in crashed.pipelines.items()} == {
        "legacy": "crash",
        "pir": "crash",
    }
    assert crashed.result == "failed"
    assert fuzzsvc.check(chain([2], "relu"), triage=False).result == "passed"


def test_what_cannot_run_is_undecided():
    program = chain([2], "relu", precision="bf16", settings={"instruction_set": "SSE41"})
    judgement = fuzzsvc.check(program, pipelines=["legacy-cpu", "pir"], triage=False)
    assert (judgement.result, judgement.pipelines["legacy-cpu"].result) == ("undecided", "passed")
    assert "bf16 needs" in str(judgement)


@pytest.mark.parametrize(
    ("subject", "options", "words"),
    [
        ("model.json", {}, "takes a ProgramConfig"),
        (chain([2], "relu"), {"duration": 5}, "takes a ProgramConfig"),
        (chain([2], "relu"), {"pipelines": ["gpu"]}, "'legacy', 'pir' or 'legacy-cpu'"),
    ],
)
def test_bad_input_is_refused(subject, options, words):
    with pytest.raises(ValueError, match=words):
        fuzzsvc.check(subject, triage=False, **options)
