"""A job that names ops or passes reaches them, or says why not."""

from itertools import islice

import pytest

from fuzzsvc.ir.case import Case
from fuzzsvc.ir.pipelines import REFERENCE
from fuzzsvc.ops.catalog import DECLARATIONS
from fuzzsvc.search.coverage.aims import is_reached, obstacles
from fuzzsvc.search.coverage.report import coverage_report
from fuzzsvc.search.plan import Plan
from fuzzsvc.search.targets import TargetError, load_targets

CATALOG = load_targets()


@pytest.mark.parametrize("op_type", DECLARATIONS)
def test_a_job_aimed_at_an_op_draws_a_program_with_it_that_paddle_accepts(sandbox, op_type):
    aimed = CATALOG.select((), ops=[op_type])[-1]
    programs = (each.program for each in islice(aimed.cases(0), 60) if isinstance(each, Case))
    holding = (each for each in programs if any(op.type == op_type for op in each.ops))
    assert any(sandbox.run(program, REFERENCE).completed for program in holding)


def test_each_pass_and_kernel_that_the_coverage_page_links_can_be_named(sandbox):
    inventory = sandbox.inventory
    report = coverage_report(inventory.passes, inventory.kernels, {}, CATALOG.targets.values())
    for pipeline in report.pipelines.values():
        for kind, section in (("passes", pipeline.passes), ("ops", pipeline.kernels)):
            for item in (each for each in section.items if each.targets):
                chosen = {each.name for each in CATALOG.select((), **{kind: [item.name]})}
                assert set(item.targets) <= chosen <= {*item.targets, f"op:{item.name}"}


@pytest.mark.parametrize(
    ("names", "hint"),
    [
        ({"ops": ["add"]}, "did you mean elementwise_add?"),
        ({"ops": ["Conv2D"]}, "did you mean conv2d"),
        ({"ops": ["sgd"]}, "optimiser step"),
        ({"passes": ["fc_fuse"]}, "did you mean fc_fuse_pass"),
        ({"passes": ["transfer_layout_pass"]}, "fused GPU ops"),
    ],
)
def test_a_name_that_no_target_aims_at_is_refused_with_the_reason(names, hint):
    with pytest.raises(TargetError, match=hint):
        CATALOG.select((), **names)


def test_an_op_that_only_passes_write_is_reached_by_its_kernel():
    tally = {("coverage", "kernels", "pir", "fused_conv2d"): 1}
    assert is_reached("fused_conv2d", ["legacy", "pir"], tally)
    assert not is_reached("fused_matmul", ["legacy", "pir"], tally)


def test_what_stood_in_the_way_is_named(sandbox, monkeypatch):
    monkeypatch.setitem(sandbox.environment, "instruction_set", "AVX2")
    passes = ("self_attention_fuse_pass", "fc_fuse_pass", "inplace_pass")
    plan = Plan(ops=("quantize_linear", "cumsum", "relu"), passes=passes, pipelines=("legacy",))
    tally = {("unjudged", "int8_layers", "no VNNI"): 9, ("targets", "op:cumsum", "steered"): 9}
    targets = CATALOG.select((), plan.ops, plan.passes)
    assert {name: why for _, name, why in obstacles(plan, targets, sandbox.inventory, tally)} == {
        "quantize_linear": "no VNNI",
        "cumsum": "its programs hold the trigger of a known fault",
        "self_attention_fuse_pass": "it needs a CPU with AVX-512",
        "inplace_pass": "legacy does not list it",
    }
