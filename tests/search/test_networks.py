"""The targets that draw parts of networks."""

from random import Random

import pytest

from fuzzsvc.formats.native import has_native_form
from fuzzsvc.ir.pipelines import PIR_CPU, REFERENCE
from fuzzsvc.ops.reference import evaluate
from fuzzsvc.search.targets import load_targets
from tests.formats.comparing import assert_same

NETWORKS = (
    *("residual_network", "skip_decoder", "feature_pyramid", "detection_head"),
    *("transformer_layer", "written_out_norm", "recurrent_decoder"),
)


@pytest.mark.parametrize("name", NETWORKS)
def test_a_network_is_a_paddle_3_model_that_plain_paddle_computes_as_numpy_does(sandbox, name):
    programs = [load_targets().targets[name].draw(Random(seed)) for seed in range(20)]
    assert all(map(has_native_form, programs))
    assert any(tensor.dynamic for each in programs for tensor in each.inputs.values())
    assert any(op.type == "shape64" for each in programs for op in each.ops)
    for program in programs[:3]:
        for pipeline in (REFERENCE, PIR_CPU):
            calls = sandbox.run(program, pipeline).calls
            assert_same(
                pipeline.name,
                calls,
                [[each.astype("float32") for each in run] for run in evaluate(program)],
            )
