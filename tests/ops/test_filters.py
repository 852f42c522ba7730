"""The other direction: what plain Paddle runs is accepted, or refused for a documented reason."""

from dataclasses import replace

import pytest

from fuzzsvc.ir.writing import to_json
from fuzzsvc.ops.catalog import DECLARATIONS
from tests.benchmarks.filters import VERDICTS, documented_refusals, survey

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")


def unexplained(verdicts):
    return [(found, to_json(program)) for program, found in verdicts if found not in VERDICTS]


def test_perturbed_programs_of_every_op(sandbox):
    verdicts = [each for op_type in DECLARATIONS for each in survey(sandbox, op_type, 12)]
    assert unexplained(verdicts) == []
    assert sum(found == "agrees" for _, found in verdicts) > len(verdicts) / 2


@pytest.mark.parametrize(
    "fault",
    [{"ranks": (1, 6)}, {"dtypes": ("float32",)}, {"reference": lambda given, _: given["X"][0]}],
    ids=["ranks", "types", "reference"],
)
def test_a_wrong_declaration_is_noticed(sandbox, monkeypatch, fault):
    monkeypatch.setitem(DECLARATIONS, "relu", replace(DECLARATIONS["relu"], **fault))
    assert any(found not in VERDICTS for _, found in survey(sandbox, "relu", 150))


def test_the_manual_excuses_only_declared_ops():
    assert {op_type for _, op_type in documented_refusals()} - DECLARATIONS.keys() == {"any"}
