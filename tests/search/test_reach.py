from collections import Counter
from dataclasses import replace
from random import Random
from types import SimpleNamespace

from fuzzsvc.ir.case import Case, OwnConfiguration
from fuzzsvc.ir.pipelines import LEGACY, LEGACY_CPU, PIR
from fuzzsvc.ir.program import Settings
from fuzzsvc.search.backlog import Backlog
from fuzzsvc.search.coverage.corpus import Corpus
from fuzzsvc.search.plan import Plan
from fuzzsvc.search.schedule import Arm, Schedule
from fuzzsvc.search.screen.reach import Focus, is_default
from fuzzsvc.search.screen.screening import Failure, Member, Screen
from fuzzsvc.search.tally import Tally
from fuzzsvc.triage.investigation import CHECKING
from tests.fixtures.engine import Memory, case, chain

NATIVE, OLD = chain([2, 3], "relu", "tanh"), case("translator-drops-reduce-all")


def test_only_a_native_model_with_no_settings_on_pir_is_default():
    assert is_default(NATIVE, PIR)
    assert is_default(replace(NATIVE, predictors=2), PIR)
    assert not is_default(NATIVE, LEGACY)
    assert not is_default(OLD, PIR)
    assert not is_default(replace(NATIVE, precision="bf16"), PIR)
    assert not is_default(replace(NATIVE, settings=Settings(cache_capacity=1)), PIR)


def runs_of(given, possible):
    focus = Focus()
    return Counter(each for _ in range(8) for each in focus.pipelines("ours", given, possible))


def test_a_program_mostly_runs_where_its_model_would():
    every = [LEGACY, PIR, LEGACY_CPU]
    assert runs_of(Case(NATIVE), every) == {PIR: 8, LEGACY: 2, LEGACY_CPU: 8}
    assert runs_of(Case(OLD), every) == {PIR: 2, LEGACY: 8, LEGACY_CPU: 8}
    assert runs_of(Case(NATIVE), [LEGACY]) == {LEGACY: 8}
    from_file = Case(NATIVE, own_configurations=(OwnConfiguration("legacy", NATIVE),))
    assert runs_of(from_file, [LEGACY, PIR]) == {PIR: 8, LEGACY: 8}


def test_a_target_without_default_runs_gets_a_quarter_of_the_time():
    arms = [Arm(name, lambda seed: (each for each in ())) for name in ("default", "other")]
    schedule, turns = Schedule(arms, Random(0)), Counter()
    for _ in range(100):
        arm, _ = schedule.next_arm()
        arm.charge(1, 8, 0, other_seconds=arm.name == "other")
        turns[arm.name] += 1
    assert turns == {"default": 80, "other": 20}


def test_default_failures_are_triaged_first():
    order = []
    investigator = SimpleNamespace(
        investigate=lambda *given: order.append(given[:2]) or (), effort=CHECKING
    )
    tally, verdict = Tally(), SimpleNamespace(symptom="error")
    backlog = Backlog(investigator, tally, Memory(None))
    for program in (OLD, NATIVE):
        member = Member(program, "ours", [LEGACY, PIR])
        backlog.add([Failure(member, program, each, verdict) for each in member.pipelines])
    while backlog:
        list(backlog.triage_next())
    assert order == [(NATIVE, PIR), (NATIVE, LEGACY), (OLD, LEGACY), (OLD, PIR)]
    assert not any(count for key, count in tally.items() if "untriaged" in key)


def test_native_programs_share_no_batch_with_translated_ones(sandbox, monkeypatch):
    formats, run = [], sandbox.run

    def recording(program, pipeline, **options):
        outcome = run(program, pipeline, **options)
        formats.extend([(outcome.model_format, len(program.outputs))] * pipeline.pir)
        return outcome

    monkeypatch.setattr(sandbox, "run", recording)
    monkeypatch.setattr(Screen, "_has_time_to_locate", lambda screen: False)
    members = [Member(each, "ours", [PIR]) for each in [NATIVE, case("conv-bias-relu")] * 3]
    assert not Screen(sandbox, Corpus(), Counter(), lambda: False).screen(members)
    assert formats == [("native", 3), ("translated", 3)]


def test_other_runs_wait_while_their_triage_has_taken_more_than_its_share():
    focus = Focus()
    focus.begin_turn(other_triage_seconds=1, elapsed=100)
    assert not focus.must_wait(Case(OLD))
    focus.begin_turn(other_triage_seconds=50, elapsed=100)
    assert focus.must_wait(Case(OLD))
    assert not focus.must_wait(Case(NATIVE))
    assert focus.pipelines("ours", Case(NATIVE), [LEGACY, PIR]) == [PIR]


def test_a_target_with_nothing_but_other_runs_is_not_kept_waiting_for_ever(sandbox, monkeypatch):
    monkeypatch.setattr("fuzzsvc.search.screen.reach.OTHER_TRIAGE_SHARE", -1)
    monkeypatch.setattr(Backlog, "add", lambda backlog, failures: None)
    result = Memory(sandbox).fuzz(Plan(("sequence_pool_concat",), max_programs=10, seed=1))
    assert result.tally["counts", "checked"] == 10
