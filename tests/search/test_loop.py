from collections import Counter
from dataclasses import replace
from random import Random

from fuzzsvc.ir.program import OpConfig
from fuzzsvc.search import events
from fuzzsvc.search.corpus import Corpus
from fuzzsvc.search.mutants import mutants
from fuzzsvc.search.plan import Plan
from fuzzsvc.search.schedule import Arm, Schedule
from fuzzsvc.search.screening import Member, Screen
from tests.fixtures.engine import Memory, case, chain


def screen(sandbox, *programs):
    members = [Member(program, "test", ["pir"]) for program in programs]
    return members, Screen(sandbox, Corpus(), Counter(), lambda: False).screen(members)


def test_the_search_finds_a_fault_by_itself_and_then_steers_around_it(faulty_sandbox):
    memory = Memory(faulty_sandbox)
    result = memory.fuzz(Plan(("matmul",), max_programs=400, seed=1, pipelines=("legacy",)))
    counts = {key[1]: count for key, count in result.tally.items() if key[0] == "counts"}
    assert counts["checked"] == 400
    assert counts["generated"] == sum(
        counts.get(name, 0) for name in ("checked", "pruned", "invalid", "steered")
    )
    assert result.tally["pruned_by", "matmul-batch"] > 0
    assert counts["steered"] > 0
    assert any("inner dimension is 1" in each.title for each in memory.diagnoses.values())
    assert any("matmul" in behaviour for behaviour in memory.corpus)


def test_a_batch_gives_up_each_member_that_fails(faulty_sandbox):
    names = [
        "conv-bias-relu",
        "matvec-then-add",
        "broadcast-matmul",
        "concat-of-empty-tensors",
    ]
    members, failures = screen(faulty_sandbox, *map(case, names))
    assert {each.member for each in failures} == {members[1], members[3]}
    assert all(each.program is each.member.program for each in failures)


def test_members_that_fail_only_together_are_one_program(faulty_sandbox):
    whole = case("nhwc-conv-then-reshape")
    convolution = replace(whole, ops=whole.ops[:1], outputs=("t",))
    other = chain([1, 2, 3, 4], "tanh")
    assert screen(faulty_sandbox, convolution)[1] == screen(faulty_sandbox, other)[1] == []
    (failure,) = screen(faulty_sandbox, convolution, other)[1]
    assert len(failure.program.ops) == 2


def test_what_the_reference_rejects_is_invalid_and_no_finding(sandbox):
    rejected = replace(
        chain([2], "relu"), ops=(OpConfig("no_such_op", {"X": ("t0",)}, {"Out": ("t1",)}),)
    )
    result = Memory(sandbox).check(rejected)
    assert (result.tally["counts", "invalid"], result.tally["counts", "checked"]) == (1, 0)
    assert result.findings == set()
    assert [notice.level for notice in result.of(events.Notice)] == ["warning"]


def test_an_op_that_pir_cannot_translate_is_no_finding(faulty_sandbox):
    result = Memory(faulty_sandbox).check(chain([2, 3, 4], ("flatten2", {"axis": 1})))
    assert (result.findings, result.tally["counts", "unsupported"]) == (set(), 1)


def test_a_plain_kernel_that_is_wrong_takes_the_blame(faulty_sandbox):
    attrs = {"pooling_type": "max", "adaptive": True, "ksize": [2, 2]}
    memory = Memory(faulty_sandbox)
    memory.check(chain([1, 1, 4, 4], ("pool2d", attrs)))
    assert [each.pipelines for each in memory.diagnoses.values()] == [["reference"]]


def test_a_stopped_loop_still_says_what_it_ran_on(sandbox):
    result = Memory(sandbox).fuzz(Plan(), stop=lambda: True)
    assert result.of(events.Started)[0].kernels
    assert result.tally["counts", "generated"] == 0


def test_mutation_gives_up_its_turn_if_no_program_has_a_mutant():
    corpus, undeclared = Corpus(), OpConfig("no_such_op", {"X": ("t0",)}, {"Out": ("t1",)})
    corpus.offer(replace(chain([2], "relu"), ops=(undeclared,)), "stubborn", {"one"})
    corpus.offer(chain([2], "relu"), "supple", {"another"})
    assert next(mutants(corpus, {"stubborn"}, 0)) is None
    assert next(mutants(corpus, {"supple"}, 0))[0] == "supple"


def test_a_target_that_yields_gets_more_turns_and_none_starves():
    arms = [Arm(name, lambda seed: (each for each in ())) for name in ("rich", "poor")]
    schedule, turns = Schedule(arms, Random(0)), Counter()
    for _ in range(200):
        arm, _ = schedule.next_arm()
        arm.reward(causes=arm.name == "rich")
        arm.charge(0.1, programs=8, failures=0)
        turns[arm.name] += 1
    assert turns["rich"] > 4 * turns["poor"] > 40
