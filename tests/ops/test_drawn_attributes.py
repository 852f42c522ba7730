"""Whatever a public call can set is drawn."""

from collections import defaultdict
from random import Random

import numpy as np
import pytest

from fuzzsvc.formats.native import native
from fuzzsvc.ir.errors import InvalidProgram
from fuzzsvc.ir.pipelines import REFERENCE
from fuzzsvc.ops.builder import Builder
from fuzzsvc.ops.catalog import DECLARATIONS
from fuzzsvc.ops.reference import evaluate
from fuzzsvc.ops.validity import validate
from tests.formats.comparing import native_draws

# An export states these, but its call gives them one value in evaluation mode.
SET_BY_THE_CALL = {
    *((op_type, "is_test") for op_type in ("batch_norm", "dropout", "rnn")),
    *((op_type, "interp_method") for op_type in DECLARATIONS),
    *((op_type, "global_pooling") for op_type in ("pool2d", "pool3d")),
    *(("nearest_interp_v2", "align_corners"), ("p_norm", "epsilon")),
    *(("gaussian_random", "dtype"), ("frobenius_norm", "reduce_all")),
}
# docs/targets.md gives the reasons.
NOT_DRAWN = {("gaussian_random", "std"), ("top_k_v2", "sorted"), ("set_value", "none_axes")}


@pytest.mark.parametrize("op_type", [name for name, each in DECLARATIONS.items() if each.forms])
def test_each_attribute_of_a_form_takes_several_values(op_type):
    declaration, seen = DECLARATIONS[op_type], defaultdict(set)
    stated = {
        each.source for form in declaration.forms for each in (*form.operands, *form.attributes)
    }
    alike = {
        name
        for name in stated & declaration.attributes.keys()
        if (op_type, name) not in SET_BY_THE_CALL | NOT_DRAWN
    }
    for program in native_draws(op_type, 0, 300):
        for step in native(program).steps:
            for name in alike if step.op.type == op_type else ():
                seen[name].add(str(step.node.attrs[name]))
        alike = {name for name in alike if len(seen[name]) < 2}
        if not alike:
            break
    assert alike == set()


def batch_statistics(values):
    builder = Builder(Random(0))
    mean, variance = builder.weight(data=[5]), builder.weight(data=[7])
    attrs = {"trainable_statistics": True, "epsilon": 0}
    builder.add("batch_norm", attrs, X=builder.input(data=values), Mean=mean, Variance=variance)
    return builder, mean


def test_batch_norm_can_take_the_statistics_of_its_batch(sandbox):
    program = batch_statistics([[1], [5]])[0].finish()
    assert evaluate(program)[0][0].tolist() == [[-1], [1]]
    assert np.allclose(sandbox.run(program, REFERENCE).calls[0][0], [[-1], [1]])


def test_nothing_else_may_read_the_statistics_that_it_then_updates():
    builder, mean = batch_statistics([[1], [5]])
    builder.add("relu", X=mean)
    with pytest.raises(InvalidProgram, match="rule updated-tensor"):
        validate(builder.finish())


def test_one_value_has_no_statistics():
    with pytest.raises(InvalidProgram, match="two values of each channel"):
        batch_statistics([[1]])
