from collections import Counter
from dataclasses import replace
from itertools import islice
from random import Random

import numpy as np
import pytest

from fuzzsvc.ir.case import Case
from fuzzsvc.ir.pipelines import (
    BY_NAME,
    DEFAULT_PIPELINES,
    LEGACY,
    REFERENCE,
)
from fuzzsvc.ops.builder import Builder
from fuzzsvc.ops.catalog.quantization import QUANTIZATION_OPS
from fuzzsvc.search.patterns.near_misses import pattern
from fuzzsvc.search.targets import load_targets

TARGETS = {name: each for name, each in load_targets().targets.items() if each.passes}
# They log no count, so they are seen by what deleting them does to the final graph.
SILENT_ON_LEGACY = {
    "onednn_placement_pass",
    "is_test_pass",
    "simplify_with_basic_ops_pass",
    "shuffle_channel_onednn_detect_pass",
    "cpu_bfloat16_placement_pass",
    "quant_dequant_onednn_pass",
    "compute_propagate_scales_onednn_pass",
    "cpu_quantize_placement_pass",
}
MOST_PROGRAMS = 200


def programs(name, count):
    cases = (each for each in TARGETS[name].cases(seed=1) if isinstance(each, Case))
    return (case.program for case in islice(cases, count))


def changes_graph(sandbox, program, name):
    with_it = sandbox.graph(program, LEGACY)
    return with_it and with_it != sandbox.graph(program, LEGACY.without([name]))


def require_runnable(sandbox, name):
    if obstacle := sandbox.inventory.obstacle(next(programs(name, 1)), LEGACY):
        pytest.skip(obstacle)
    if name == "self_attention" and "AVX512" not in sandbox.environment["instruction_set"]:
        pytest.skip("self_attention_fuse_pass needs AVX-512")


@pytest.mark.parametrize("name", TARGETS)
def test_a_target_fires_the_passes_that_it_names(sandbox, name):
    require_runnable(sandbox, name)
    listed = sandbox.inventory.passes
    assert set(TARGETS[name].passes) <= {*listed["legacy"], *listed["pir"]}
    for pipeline in DEFAULT_PIPELINES:
        missing = set(TARGETS[name].passes) & set(listed[pipeline])
        silent = SILENT_ON_LEGACY if pipeline == "legacy" else set()
        for program in programs(name, MOST_PROGRAMS):
            if not missing:
                break
            missing -= set(sandbox.run(program, BY_NAME[pipeline], time_limit=3).passes)
            missing -= {each for each in missing & silent if changes_graph(sandbox, program, each)}
        assert not missing, pipeline


@pytest.mark.parametrize(
    ("name", "kernels"),
    [
        ("int8_layers", {"quantize", "dequantize", "requantize"}),
        ("int8_recurrent", {"fusion_gru", "fusion_lstm", "multi_gru"}),
        ("conv_transpose_bias", {"conv2d_transpose_bias"}),
        ("elementwise_scale", {f"fused_elementwise_{op}" for op in ("add", "sub", "mul", "div")}),
    ],
)
def test_kernels_that_only_passes_introduce_run(sandbox, name, kernels):
    require_runnable(sandbox, name)
    seen = set()
    for program in programs(name, MOST_PROGRAMS):
        seen.update(sandbox.run(program, LEGACY, time_limit=3).kernels)
        if kernels <= seen:
            break
    assert kernels <= seen


def test_the_plain_run_takes_the_patterns_and_stays_finite(sandbox):
    drawn = [(name, program) for name in TARGETS for program in programs(name, 15)]
    unfit = Counter()
    for name, program in drawn:
        calls = sandbox.run(program, REFERENCE).calls
        unfit[name] += not (calls and all(np.isfinite(output).all() for output in calls[0]))
    assert unfit.total() <= 0.02 * len(drawn), +unfit


def test_a_pattern_comes_clean_and_with_each_near_miss():
    @pattern("a_pass")
    def square_of_sum(builder):
        total = builder.add("elementwise_sub", X=builder.input((2, 3)), Y=builder.weight((2, 3)))
        return builder.add("square", X=total)

    seen = Counter()
    for seed in range(400):
        program = square_of_sum.draw(Random(seed))
        first = program.ops[0]
        (weight,), (total,) = first.inputs["Y"], first.outputs["Out"]
        readers = Counter((op.type, name) for op in program.ops[2:] for name in op.reads())
        marks = {
            "fetched": total in program.outputs,
            "read twice": any(name == total for _, name in readers),
            "repeated": readers["elementwise_sub", weight],
            "weight shared": readers["elementwise_add", weight],
        }
        seen.update([mark for mark, holds in marks.items() if holds] or ["clean"])
    assert len(seen) == 5
    assert 200 < seen["clean"] < 360


def test_a_pattern_that_takes_a_value_builds_on_it():
    builder = Builder(Random(0))
    image = builder.input((1, 2, 5, 5))
    TARGETS["conv_activation"](builder, image)
    assert builder.ops[0].inputs["Input"] == (image.name,)
    assert not TARGETS["linear_gru"].is_step


def without_rounding(program):
    """What an int8 run would give if it had endless precision, and clipped nothing."""
    ops = []
    for op in program.ops:
        if op.type in QUANTIZATION_OPS and op.inputs["X"][0] not in program.weights:
            result = {"Out": (next(op.writes()),)}
            op = replace(op, type="assign", inputs={"X": op.inputs["X"]}, outputs=result, attrs={})
        ops.append(op)
    return replace(program, ops=tuple(ops))


@pytest.mark.parametrize("name", ["int8_layers", "int8_recurrent"])
def test_rounding_and_clipping_stay_within_half_of_the_tolerance(sandbox, name):
    differences = []
    for program in programs(name, 150):
        rounded = sandbox.run(program, REFERENCE).calls
        exact = sandbox.run(without_rounding(program), REFERENCE).calls
        for first, second in zip(rounded, exact, strict=False):
            for left, right in zip(first, second, strict=True):
                differences.append(np.abs(left - right).max(initial=0))
                assert differences[-1] <= program.tolerance.absolute / 2
    assert np.count_nonzero(differences) > 50
