from contextlib import closing

import pytest

from fuzzsvc.ir.case import Case
from fuzzsvc.ir.pipelines import LEGACY, PIR
from fuzzsvc.runner import sandbox as sandbox_module
from fuzzsvc.runner.idle_passes import idle_passes
from fuzzsvc.search.targets import load_targets
from tests.fixtures.engine import case


def test_a_pass_is_idle_unless_the_program_has_all_that_it_is_named_after():
    passes = ["conv_activation_pass", "conv_concat_activation_pass", "matmul_scale_pass", "inplace"]
    assert idle_passes(case("conv-bias-relu"), passes) == set(passes[1:3])


@pytest.mark.thorough
@pytest.mark.parametrize("pipeline", [LEGACY, PIR], ids=lambda each: each.name)
def test_the_same_passes_fire_and_the_same_kernels_run_with_idle_passes(
    sandbox, pipeline, monkeypatch
):
    def what_runs(program):
        outcome = sandbox.run(program, pipeline, time_limit=3)
        return outcome.completed and (outcome.passes, outcome.executed)

    programs = []
    for target in load_targets().select([]):
        with closing(target.cases(1)) as cases:
            drawn = (next(cases) for _ in range(8))
            programs += [each.program for each in drawn if isinstance(each, Case)]
    programs = [each for each in programs if not sandbox.inventory.obstacle(each, pipeline)]
    without = list(map(what_runs, programs))
    monkeypatch.setattr(sandbox_module, "idle_passes", lambda *_: ())
    # Whether a damaged heap ends in a crash is luck.
    pairs = [pair for pair in zip(without, map(what_runs, programs), strict=True) if all(pair)]
    assert len(pairs) > len(programs) / 2
    assert [pair for pair in pairs if pair[0] != pair[1]] == []
