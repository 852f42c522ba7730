"""The pytest example in docs/targets.md, run as it stands."""

import re
from pathlib import Path

import pytest
from hypothesis import seed

import fuzzsvc
from fuzzsvc.runner import sandbox as sandbox_module

DOCS = Path(__file__).parents[2] / "docs" / "targets.md"


@pytest.mark.thorough
def test_the_example_reduces_a_real_fault_in_one_sandbox(released_sandbox, monkeypatch, sqlite_url):
    monkeypatch.setenv("FUZZSVC_DATABASE_URL", sqlite_url)
    check, take_inventory = fuzzsvc.check, sandbox_module.take_inventory
    reports, inventories = [], []

    def noted_check(program, **options):
        reports.append(check(program, **options))
        return reports[-1]

    def noted_inventory(*arguments):
        inventories.append(arguments)
        return take_inventory(*arguments)

    monkeypatch.setattr(fuzzsvc, "check", noted_check, raising=False)
    monkeypatch.setattr(sandbox_module, "take_inventory", noted_inventory)
    example = {}
    exec(re.search(r"with pytest\n\n```python\n(.*?)```", DOCS.read_text(), re.DOTALL)[1], example)
    with pytest.raises(AssertionError, match="gives wrong values"):
        seed(0)(example["test_the_fusions_keep_the_result"])()

    (finding,) = reports[-1].findings
    assert len(finding.program["ops"]) == 4  # The fault needs a second activation.
    assert len(inventories) <= 1 < len(reports)
