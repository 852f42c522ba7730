"""Extreme values are ordinary input, so NumPy must not warn of them on the user's terminal."""

from contextlib import suppress
from dataclasses import replace
from itertools import islice
from random import Random

import numpy as np
import pytest

from fuzzsvc.ir.case import Case
from fuzzsvc.ir.errors import InvalidProgram
from fuzzsvc.ir.tensor import TensorConfig, is_float
from fuzzsvc.ops.catalog import DECLARATIONS
from fuzzsvc.ops.hazards import count_hazards
from fuzzsvc.ops.reference import evaluate
from fuzzsvc.search.targets import load_targets
from tests.benchmarks.filters import one_op, perturbed

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")


def extreme(program, random):
    def filled(tensor):
        if not is_float(tensor.dtype) or random.random() < 0.3:
            return tensor
        most = np.finfo(tensor.dtype).max
        numbers = random.sample([np.nan, np.inf, -np.inf, most, -most, 0], 2)
        return TensorConfig.of(np.resize(numbers, tensor.shape).astype(tensor.dtype), tensor.lod)

    op, *others = program.ops
    attrs = {
        name: random.choice((3e38, -3e38, 0.0, 1e-40))
        for name, default in DECLARATIONS[op.type].defaults.items()
        if isinstance(default, float) and random.random() < 0.4
    }
    inputs = {name: filled(tensor) for name, tensor in program.inputs.items()}
    return replace(program, ops=(replace(op, attrs={**op.attrs, **attrs}), *others), inputs=inputs)


def test_validation_references_and_bounds_take_extreme_values_in_silence():
    random, evaluated = Random(0), set()
    for op_type in DECLARATIONS:
        for draw in (one_op, perturbed) * 10:
            with suppress(InvalidProgram):
                if program := draw(op_type, random):
                    program = extreme(program, random)
                    evaluate(program)
                    evaluated.add(op_type)
                    count_hazards(program)
    assert evaluated == DECLARATIONS.keys()


def test_every_target_is_drawn_and_evaluated_in_silence():
    for target in load_targets().targets.values():
        programs = [each.program for each in islice(target.cases(0), 10) if isinstance(each, Case)]
        assert programs and all(map(evaluate, programs)), target.name
