from dataclasses import replace
from random import Random

from fuzzsvc.ir.pipelines import LEGACY, PIR
from fuzzsvc.oracles.values import Verdict
from fuzzsvc.runner.logs import RUNNING
from fuzzsvc.runner.outcome import Outcome
from fuzzsvc.search.knowledge import Outcomes
from fuzzsvc.search.screen.steering import Steering
from fuzzsvc.triage.known.matching import KnownCauses
from tests.fixtures.engine import cause, chain

RIGHT, WRONG = Verdict("right"), Verdict("wrong", symptom="wrong-value")
CRASH = Verdict("wrong", Outcome(signal="SIGSEGV", log=RUNNING), "crash")


def steering_for(*causes):
    known = KnownCauses()
    for number, each in enumerate(causes, start=1):
        known.learn(number, each)
    return Steering(known, Random(0))


def visits(steering, program, verdict, turns=200, known_seconds=0):
    """In how many turns the program gets to run, if this is what comes of it."""
    count = 0
    for _ in range(turns):
        steering.begin_turn(known_seconds)
        route = steering.route(program, [LEGACY])
        if route.pipelines:
            steering.learn(route, LEGACY, verdict)
            count += 1
    return count


def test_a_trigger_that_always_fails_is_soon_left_alone():
    steering = steering_for(cause(("tanh", "empty")))
    assert 1 <= visits(steering, chain([0], "tanh"), WRONG) <= 5
    assert visits(steering, chain([2], "tanh"), RIGHT) == 200


def test_it_is_left_alone_only_where_it_fails():
    steering, program = steering_for(cause(("tanh", "empty"))), chain([0], "tanh")
    visits(steering, program, WRONG)
    assert steering.route(program, [LEGACY, PIR]).pipelines == [PIR]


def test_a_trigger_that_is_too_wide_does_not_close_its_ground():
    steering = steering_for(cause("tanh"))
    assert visits(steering, chain([2], "tanh"), RIGHT, known_seconds=1e9) == 200


def test_one_turn_tries_a_trigger_once():
    steering, program = steering_for(cause("tanh")), chain([2], "tanh")
    steering.begin_turn(0)
    assert sum(bool(steering.route(program, [LEGACY]).pipelines) for _ in range(50)) == 1


def test_a_search_takes_over_what_others_have_learnt_but_still_meets_each_cause():
    first, program = steering_for(cause("tanh")), chain([2], "tanh")
    visits(first, program, RIGHT)
    news = first.news()
    [trigger] = news.visits
    assert (news.visits[trigger], news.failures[trigger], first.news().visits) == (200, 0, {})
    for failures, runs in ((0, 50), (200, 1)):
        later = steering_for(cause("tanh"))
        later.catch_up({trigger: Outcomes(200, failures)})
        later.begin_turn(0)
        assert sum(bool(later.route(program, [LEGACY]).pipelines) for _ in range(50)) == runs


def test_a_failure_counts_against_the_trigger_with_its_symptom():
    steering = steering_for(cause("tanh"), cause(("tanh", "empty"), signature=["crash"]))
    visits(steering, chain([0], "tanh"), CRASH, turns=1)
    assert visits(steering, chain([2], "tanh"), RIGHT) == 200


def test_kinds_of_op_are_judged_apart_where_a_trigger_takes_any():
    trigger = cause("tanh", "relu")
    trigger.ops[1].incidental = True
    steering = steering_for(trigger)
    assert visits(steering, chain([2], "tanh", "relu"), WRONG) <= 5
    assert visits(steering, chain([2], "tanh", "softmax"), RIGHT) > 180


def test_a_longer_program_loses_only_the_op_of_the_trigger():
    steering, program = steering_for(cause("tanh")), chain([2], "abs", "tanh", "relu", "exp")
    visits(steering, chain([2], "tanh"), WRONG)
    route = steering.route(program, [LEGACY])
    assert route.pipelines == [LEGACY]
    assert [op.type for op in route.program.ops] == ["abs", "relu", "exp"]


def test_a_trigger_that_has_failed_with_several_kinds_of_op_is_seldom_tried_with_another(
    monkeypatch,
):
    monkeypatch.setattr("fuzzsvc.search.screen.steering.FREE_TRIALS", 100)
    trigger = cause("tanh", "relu")
    trigger.ops[1].incidental = True
    steering = steering_for(trigger)
    kinds = ("relu", "softmax", "scale", "assign", "mean", "cumsum", "reduce_sum", "clip", "size")
    programs = [
        replace(
            base := chain([2], "tanh", "relu"), ops=(base.ops[0], replace(base.ops[1], type=each))
        )
        for each in kinds
    ]
    assert 1 <= sum(visits(steering, each, WRONG, turns=1) for each in programs) <= 4
