import math
import time
from collections import Counter
from dataclasses import replace
from random import Random
from types import SimpleNamespace

from fuzzsvc.formats.native import has_native_form
from fuzzsvc.ir.program import OpConfig
from fuzzsvc.search import events, loop
from fuzzsvc.search.backlog import Backlog
from fuzzsvc.search.coverage.corpus import Corpus
from fuzzsvc.search.generate import ordinary
from fuzzsvc.search.generate.mutants import mutants
from fuzzsvc.search.plan import Plan
from fuzzsvc.search.schedule import LARGEST_TURN, Arm, Schedule
from fuzzsvc.search.targets import load_targets
from fuzzsvc.triage.records.conditions import conditions_of
from tests.fixtures.engine import Memory, case, chain

FATES = ("checked", "pruned", "invalid", "steered", "unsupported", "exhausted")


def test_the_search_finds_a_fault_by_itself_and_then_steers_around_it(released_sandbox):
    memory = Memory(released_sandbox)
    result = memory.fuzz(Plan(("matmul",), max_programs=400, seed=1, pipelines=("legacy",)))
    counts = {key[1]: count for key, count in result.tally.items() if key[0] == "counts"}
    assert counts["checked"] == 400
    assert counts["generated"] == sum(counts.get(name, 0) for name in FATES)
    assert result.tally["pruned_by", "matmul-batch"] > 0
    assert counts["steered"] > 0
    assert any("matmul" in each.cause.site.name for each in memory.diagnoses.values())
    assert any("matmul" in behaviour for behaviour in memory.corpus)


def test_what_the_reference_rejects_is_invalid_and_no_finding(sandbox):
    rejected = replace(
        chain([2], "relu"), ops=(OpConfig("no_such_op", {"X": ("t0",)}, {"Out": ("t1",)}),)
    )
    result = Memory(sandbox).check(rejected)
    assert (result.tally["counts", "invalid"], result.tally["counts", "checked"]) == (1, 0)
    assert result.findings == set()
    assert [key for key in result.tally if "the plain CPU run rejects it" in key[-1]]


def counts_of(result):
    return {key[1]: count for key, count in (+result.tally).items() if key[0] == "counts"}


def test_an_op_that_pir_cannot_translate_is_neither_a_finding_nor_checked(sandbox):
    program = chain([2, 3, 4], ("flatten2", {"axis": 1}))
    result = Memory(sandbox).check(program, program)
    assert (result.findings, counts_of(result)) == (set(), {"generated": 2, "unsupported": 2})


def test_what_the_cpu_lacks_is_unsupported_and_ends_its_target(sandbox, monkeypatch):
    monkeypatch.setitem(sandbox.environment, "supports_bf16", False)
    result = Memory(sandbox).fuzz(Plan(("bfloat16",), max_programs=5))
    assert counts_of(result).keys() - {"pruned"} == {"generated", "unsupported"}
    assert "bf16 needs a CPU with AVX-512" in result.of(events.Notice)[0].text


def test_a_failure_is_counted_before_its_triage_and_no_longer_waits_after_it(sandbox):
    stream = Memory(sandbox).check(case("concat-of-empty-tensors"), pipelines=("legacy",))
    first = stream.of(events.Progress)[0].tally
    assert (first["counts", "failed"], first["counts", "untriaged"]) == (1, 1)
    assert counts_of(stream) == {"generated": 1, "checked": 1, "failed": 1}


def test_a_failure_is_kept_if_the_time_ends_before_the_next_pipeline(sandbox, monkeypatch):
    pipelines, run = [], sandbox.run
    monkeypatch.setattr(
        sandbox, "run", lambda *both, **more: pipelines.append(both[1].name) or run(*both, **more)
    )
    monkeypatch.setattr("fuzzsvc.runner.processes.POLL_SECONDS", 30)
    plan = Plan(programs=(("empty", case("concat-of-empty-tensors")),))
    result = Memory(sandbox).fuzz(plan, stop=lambda: "legacy" in pipelines)
    assert counts_of(result) == {"generated": 1, "failed": 1, "untriaged": 1}
    assert result.tally["untriaged", "empty", "fails on legacy (crash)"] == 1


def test_a_search_stops_in_time_to_triage_what_waits(sandbox):
    def seconds_to_search(waiting):
        plan, memory = Plan(duration=600), Memory(sandbox)
        search = loop.Loop(plan, memory, sandbox, time.monotonic() + 600, bool, bool)
        search.triage_seconds, search.triaged = 1000.0, 100
        search.checker.backlog = [None] * waiting
        return search._seconds_to_search()

    assert 0 < seconds_to_search(50) < seconds_to_search(0) < 600 - loop.TRIAGE_SECONDS
    assert seconds_to_search(61) < 0


def test_a_plain_kernel_that_is_wrong_takes_the_blame(released_sandbox):
    attrs = {"pooling_type": "max", "adaptive": True, "ksize": [2, 2]}
    memory = Memory(released_sandbox)
    memory.check(chain([1, 1, 4, 4], ("pool2d", attrs)))
    assert [each.pipelines for each in memory.diagnoses.values()] == [["reference"]]


def test_a_search_whose_time_is_up_still_triages_what_it_has_seen(sandbox, monkeypatch):
    add, clock = Backlog.add, time.monotonic

    def add_and_use_up_the_time(backlog, failures):
        add(backlog, failures)
        monkeypatch.setattr(loop, "time", SimpleNamespace(monotonic=lambda: clock() + 600))

    monkeypatch.setattr(Backlog, "add", add_and_use_up_the_time)
    monkeypatch.setattr(loop, "OVERTIME", 600)
    plan = Plan(("matmul",), duration=600, seed=1, pipelines=("legacy",))
    counts = counts_of(Memory(sandbox).fuzz(plan))
    assert counts["failed"] and "untriaged" not in counts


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


def test_turns_grow_while_programs_pass_and_fit_the_time_that_is_left():
    arm = Arm("sound", lambda seed: (each for each in ()))
    for _ in range(10):
        count = arm.programs_for(math.inf)
        arm.charge(count * 0.001, count, failures=0)
    assert arm.programs_for(math.inf) == LARGEST_TURN
    assert arm.programs_for(0.2) == 100
    arm.charge(0.5, LARGEST_TURN, failures=100)
    assert arm.programs_for(math.inf) == LARGEST_TURN // 2


def test_the_reserve_has_the_turns_that_ask_for_it_and_no_other():
    arms = [Arm(name, lambda seed: (each for each in ())) for name in ("target", "reserve")]
    arms[1].in_reserve = True
    schedule = Schedule(arms, Random(0))
    for spent in (0, 100), (100, 0):
        arms[0].spent, arms[1].spent = spent
        assert [schedule.next_arm(reserve=each)[0] for each in (False, True)] == arms


def test_ordinary_programs_are_native_without_rare_types_and_come_to_an_end(monkeypatch):
    monkeypatch.setattr(ordinary, "OPS_PER_TARGET", 60)
    targets = load_targets().select(["elementwise", "linear", "int8_layers"])
    drawn = list(ordinary.ordinary_cases(targets, 0))
    assert {name for name, _ in drawn} == {"elementwise", "linear"}
    assert all(has_native_form(each.program) for _, each in drawn)
    assert not [
        condition
        for _, each in drawn
        for condition in conditions_of(each.program)
        if condition.value == "float64"
    ]
