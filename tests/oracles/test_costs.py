"""Judges readings that are written out, so no test here depends on a clock."""

from dataclasses import replace
from itertools import islice

import pytest

from fuzzsvc.ir.case import Case
from fuzzsvc.ops.validity import validate
from fuzzsvc.oracles.costs import GONE, SLOW, is_measurable, is_slow, keeps_growing
from fuzzsvc.report.costs.benchdnn import command
from fuzzsvc.runner.workload import continued, is_series
from fuzzsvc.search.targets import load_targets
from fuzzsvc.transform import workloads
from tests.fixtures.engine import chain

MS = 0.001


@pytest.mark.parametrize(
    ("onednn", "plain", "slow"),
    [
        ([3.1, 3.2, 3.1, 3.3], [1, 1, 1, 1], True),
        ([4, 4, 4, 4], [1, 1, 9, 1], True),  # A busy machine spoils one round of either side.
        ([1, 30, 1, 1], [1, 1, 1, 1], False),
        ([1, 9, 9, 9], [1, 4, 4, 4], False),  # Or slows both.
        ([2.9, 2.9, 2.9, 2.9], [1, 1, 1, 1], False),
        ([0.1, 0.1, 0.1, 0.1], [0.01, 0.01, 0.01, 0.01], False),  # Mere overhead.
    ],
)
def test_slow_is_three_times_the_plain_round_beside_it(onednn, plain, slow):
    assert is_slow([each * MS for each in onednn], [each * MS for each in plain], SLOW) == slow


def test_a_slowdown_near_the_bound_is_not_yet_gone():
    assert is_slow([2.9 * MS] * 4, [MS] * 4, GONE)


@pytest.mark.parametrize(
    ("onednn", "plain", "grows"),
    [
        (lambda n: 9_000 * n, lambda n: 0, True),
        (lambda n: 90_000 * n, lambda n: 3_000 * n, True),
        (lambda n: 90_000 * min(n, 9), lambda n: 0, False),  # A cache that fills.
        (lambda n: 1e6 * n**0.2, lambda n: 0, False),  # It is levelling off.
        (lambda n: 1e6 * (n > 7), lambda n: 0, False),
        (lambda n: 9_000 * n, lambda n: 8_000 * n, False),  # oneDNN is not to blame.
    ],
)
def test_growth_must_go_on_and_be_onednns(onednn, plain, grows):
    assert keeps_growing([*map(onednn, range(15))], [*map(plain, range(15))], 24) == grows


def test_runs_of_distinct_shapes_go_on_by_their_common_step():
    def with_lengths(*lengths):
        runs = [{"inputs": {"t0": {"shape": [2, each]}}} for each in lengths]
        return chain([2, -1], "relu", runs=runs)

    start, growth = continued(with_lengths(40, 16, 28))
    assert ([run["t0"].shape for run in start.feeds()], growth) == ([(2, 16)], {"t0": [0, 12]})
    start, growth = continued(with_lengths(40, 16, 40))
    assert (len(start.runs), growth) == (3, {"t0": [0, 0]})


@pytest.mark.parametrize("name", ["convolution", "matmul", "pooling", "residual_network"])
def test_most_generated_programs_become_workloads_of_the_size_asked_for(name):
    (target,) = load_targets((), ()).select((name,), (), ())
    drawn = (each.program for each in target.cases(0) if isinstance(each, Case))
    programs = list(islice(filter(is_measurable, drawn), 10))
    large = list(filter(None, (workloads.enlarged(each, 50_000) for each in programs)))
    assert len(large) >= 6
    assert all(50_000 <= workloads.largest_tensor(each) <= 400_000 for each in large)
    series = list(filter(None, map(workloads.on_new_shapes, large)))
    assert len(series) >= 5 and all(is_series(each) and validate(each) for each in series)


def test_programs_with_threads_or_company_are_not_measured():
    program = chain([4], "relu")
    assert is_measurable(program)
    assert not is_measurable(replace(program, predictors=2))
    assert not is_measurable(chain([4], "relu", settings={"math_threads": 2}))


@pytest.mark.parametrize(
    ("line", "options"),
    [
        (
            "convolution,jit:avx2,forward_inference,src:f32:a:blocked:acdb::f0"
            " wei:f32:ap:blocked:Acdb8a::f0 bia:undef::undef::: dst:f32::blocked:acdb::f0,"
            "attr-post-ops:sum,alg:convolution_direct,mb2_ic2oc2_ih2oh2kh1sh1dh0ph0",
            "--conv --mode=P --dir=FWD_I --dt=f32:f32:f32 --stag=acdb --wtag=Acdb8a --dtag=acdb"
            " --attr-post-ops=sum mb2_ic2oc2_ih2oh2kh1sh1dh0ph0",
        ),
        (
            "binary,jit:uni,undef,src:f32::blocked:ab::f0 src:f32::blocked:ba::f0"
            " dst:f32:a:blocked:ab::f0,attr-scales:src0:0:f32,alg:binary_mul,4x4:1x4",
            "--binary --mode=P --sdt=f32:f32 --ddt=f32 --stag=ab:ba --dtag=ab --alg=mul"
            " --attr-scales=src0:common:0.5 4x4:1x4",
        ),
        (
            "eltwise,jit:avx2,forward_training,data:f32::blocked:abc::f0,,"
            "alg:eltwise_abs alpha:0 beta:0,2x4x4",
            "--eltwise --mode=P --dir=FWD_D --dt=f32 --tag=abc --alg=eltwise_abs --alpha=0"
            " --beta=0 2x4x4",
        ),
        ("rnn,brgemm:avx2,forward_inference,src_layer:f32::blocked:abc::f0,,,l1t2mb1", None),
    ],
)
def test_a_logged_primitive_becomes_a_benchdnn_command(line, options):
    assert command(line) == (options and f"benchdnn {options}")
