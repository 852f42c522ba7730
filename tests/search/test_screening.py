from collections import Counter
from dataclasses import replace

import pytest

from fuzzsvc.ir.pipelines import LEGACY, PIR
from fuzzsvc.ir.program import RunConfig, Settings
from fuzzsvc.search.coverage.corpus import Corpus
from fuzzsvc.search.screen.screening import Member, Screen
from tests.fixtures.engine import case, chain


def screen(sandbox, *programs):
    members = [Member(program, "test", [PIR]) for program in programs]
    return members, Screen(sandbox, Corpus(), Counter(), lambda: False).screen(members)


@pytest.fixture
def predictors(sandbox, monkeypatch):
    """Screens members on legacy, and gives the program of each predictor that it took."""
    programs, run = [], sandbox.run

    def record(program, pipeline, **options):
        programs.extend([program] * (pipeline == LEGACY))
        return run(program, pipeline, **options)

    def screen_members(members, locating=False):
        corpus = Corpus()
        monkeypatch.setattr("fuzzsvc.search.screen.screening.LOCATING_SHARE", 1e9 * locating)
        assert Screen(sandbox, corpus, Counter(), lambda: False).screen(members) == []
        assert all(each.verdicts[LEGACY].status == "right" for each in members)
        return programs

    monkeypatch.setattr(sandbox, "run", record)
    return screen_members


def member(op_type="tanh", risk=0.0, **changes):
    return Member(replace(chain([2, 3], op_type), **changes), "test", [LEGACY], {LEGACY: risk})


def test_whatever_has_runs_or_settings_of_its_own_runs_alone(predictors):
    own = [
        member(runs=(RunConfig(), RunConfig())),
        member(predictors=2),
        member(settings=Settings(memory_optimization=True)),
        member(settings=Settings(cache_capacity=1)),
        member(settings=Settings(cache_capacity=1)),
    ]
    programs = predictors([member(), *own, member(), member()])
    assert sorted(len(each.ops) for each in programs) == [1, 1, 1, 1, 1, 3]
    assert {each.program for each in own} < set(programs)


def test_a_batch_keeps_the_precision_of_its_members(released_sandbox, predictors):
    programs = predictors([member(precision=each) for each in ("bf16", "fp32", "bf16")])
    assert {(each.precision, len(each.ops)) for each in programs} == {("bf16", 2), ("fp32", 1)}


def test_likely_failures_are_kept_out_of_large_batches(predictors):
    members = [member(risk=risk) for risk in (1, 0, 0.2, 0, 0.2, 0, 0)]
    assert [len(each.ops) for each in predictors(members)] == [5, 1, 1]


def test_a_member_that_shows_something_new_is_run_alone(predictors):
    members = [*(member() for _ in range(7)), member("softmax")]
    alone = [each for each in predictors(members, locating=True) if len(each.ops) == 1]
    assert members[-1].program in alone
    assert len(alone) < len(members)


def test_a_batch_gives_up_each_member_that_fails(released_sandbox):
    names = [
        "conv-bias-relu",
        "matvec-then-add",
        "broadcast-matmul",
        "concat-of-empty-tensors",
    ]
    members, failures = screen(released_sandbox, *map(case, names))
    assert {each.member for each in failures} == {members[1], members[3]}
    assert all(each.program is each.member.program for each in failures)


def test_members_that_fail_only_together_are_one_program(released_sandbox):
    whole = case("nhwc-conv-then-reshape")
    convolution = replace(whole, ops=whole.ops[:1], outputs=("t",))
    other = chain([1, 2, 3, 4], "tanh")
    assert screen(released_sandbox, convolution)[1] == screen(released_sandbox, other)[1] == []
    (failure,) = screen(released_sandbox, convolution, other)[1]
    assert len(failure.program.ops) == 2
