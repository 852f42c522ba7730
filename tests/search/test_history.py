from random import Random

import pytest

from fuzzsvc.ir.reading import from_json
from fuzzsvc.ir.writing import to_json
from fuzzsvc.ops.builder import Builder
from fuzzsvc.ops.draws import Draws
from fuzzsvc.ops.validity import validate
from fuzzsvc.search.generate.history import vary
from fuzzsvc.search.generate.life_cycle import with_drawn_steps
from fuzzsvc.triage.records.conditions import conditions_of


def biased_product():
    builder = Builder(Random(0))
    product = builder.add("matmul_v2", X=builder.input((2, 3)), Y=builder.weight((3, 4)))
    builder.add("elementwise_add", X=product, Y=builder.input((2, 4)))
    return builder.finish()


@pytest.fixture(scope="module")
def varied():
    random = Random(0)
    return [vary(biased_product(), random) for _ in range(400)]


def output_shapes(program):
    return {run[program.outputs[0]].shape for run in validate(program)}


def has_new_data(program):
    return len({feeds["x1"].tobytes() for feeds in program.feeds()}) > 1


@pytest.mark.parametrize(
    "reached",
    [
        lambda program: len(output_shapes(program)) > 1,
        lambda program: len(output_shapes(program)) == 1 and has_new_data(program),
        lambda program: len(program.runs) == 1 and program.inputs["x1"].dynamic,
        lambda program: program.settings.cache_capacity and len(output_shapes(program)) > 1,
        lambda program: program.predictors > 1 and any(run.fresh_thread for run in program.runs),
        lambda program: program.settings.math_threads > 1,
        lambda program: program.settings.memory_optimization,
        lambda program: program.settings.instruction_set,
        lambda program: program.precision == "bf16",
        lambda program: program.settings.optimization_level and program.settings.cache_capacity,
        lambda program: program.settings.shared_inputs,
    ],
)
def test_each_kind_of_history_is_reached(varied, reached):
    assert any(map(reached, varied))


def test_drawn_steps_are_valid_and_of_every_kind():
    program, kinds = biased_product(), set()
    for seed in range(60):
        drawn = with_drawn_steps(program, Draws(Random(seed)), program)
        validate(drawn)
        kinds |= {each.kind for each in conditions_of(drawn)}
    assert kinds >= {"clone", "release", "shrink", "concurrent", "optimized-model", "other-model"}


def test_varied_programs_stay_valid_through_json(varied):
    for program in varied:
        assert output_shapes(from_json(to_json(program))) == output_shapes(program)


def test_bf16_never_meets_a_cap_that_rules_it_out(varied):
    assert not any(each.precision == "bf16" and each.settings.instruction_set for each in varied)


def test_bf16_never_meets_a_discontinuous_op():
    builder = Builder(Random(0))
    builder.add("floor", X=builder.add("relu", X=builder.input((4,))))
    assert {vary(builder.finish(), Random(seed)).precision for seed in range(40)} == {"fp32"}
