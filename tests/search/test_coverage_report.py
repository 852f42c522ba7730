from collections import Counter
from itertools import islice
from types import SimpleNamespace

from fuzzsvc.ir.case import Case
from fuzzsvc.ir.pipelines import BY_NAME, LEGACY, PIR
from fuzzsvc.search.coverage import reasons as reasons
from fuzzsvc.search.coverage.corpus import Corpus
from fuzzsvc.search.coverage.report import coverage_report
from fuzzsvc.search.screen.screening import Member, Screen
from fuzzsvc.search.targets import load_targets
from tests.fixtures.engine import case

AIMING = [SimpleNamespace(name="ours", ops=["relu"], passes=["hit_pass", "aimed_pass"])]


def by_name(section):
    return {item.name: item for item in section.items}


def test_each_pass_is_reached_or_has_its_reason():
    listed = ["hit_pass", "aimed_pass", "new_pass", "attention_lstm_fuse_pass", "hit_pass"]
    tally = {
        ("coverage", "passes", "legacy-cpu", "hit_pass"): 3,
        ("coverage", "passes", "legacy-cpu", "unlisted_pass"): 1,
        ("coverage", "passes", "pir", "aimed_pass"): 1,
    }
    report = coverage_report({"legacy-cpu": listed}, [], tally, AIMING)
    section = report.pipelines["legacy-cpu"].passes
    hit, aimed, new, excused = section.items
    assert (hit.status, hit.hits, hit.reason, hit.targets) == ("reached", 3, None, ["ours"])
    assert (aimed.status, aimed.reason) == ("gap", "not reached yet")
    assert (new.status, new.targets) == ("gap", [])
    assert new.reason.startswith("unexplained")
    assert excused.status == "unreachable"
    assert (section.listed, section.reachable, section.reached, section.percent) == (4, 3, 1, 33.3)


def test_a_pass_that_this_cpu_does_not_list_stays_in_the_total(sandbox):
    report = coverage_report(sandbox.inventory.passes, [], {}, [])
    passes = {name: by_name(each.passes) for name, each in report.pipelines.items()}
    named = {name for each in load_targets().targets.values() for name in each.passes}
    assert named <= {*passes["legacy"], *passes["pir"]}
    for pipeline in ("legacy", "pir"):
        item = passes[pipeline]["cpu_bfloat16_pass"]
        assert item.status == "gap"
        assert ("AVX-512" in item.reason) != sandbox.environment["supports_bf16"]


def kernels_reached(sandbox, *programs):
    tally = Counter()
    members = [Member(each, "ours", [LEGACY, PIR]) for each in programs]
    Screen(sandbox, Corpus(), tally, lambda: False).screen(members)
    report = coverage_report(sandbox.inventory.passes, sandbox.inventory.kernels, tally, [])
    return {name: by_name(each.kernels) for name, each in report.pipelines.items()}


def test_a_kernel_that_raises_first_has_not_run(released_sandbox):
    kernels = kernels_reached(released_sandbox, case("nearest-interp-double-size"))
    assert kernels["legacy"]["nearest_interp_v2"].status == "reached"
    item = kernels["pir"]["nearest_interp_v2"]
    assert (item.status, item.reason) == ("gap", "it is chosen, but raises an error at once")


def test_the_resize_kernels_that_legacy_does_not_place_are_reached(sandbox):
    target = load_targets().targets["opt_in_resize"]
    programs = (each.program for each in target.cases(1) if isinstance(each, Case))
    kernels = kernels_reached(sandbox, *islice(programs, 12))["legacy"]
    assert [kernels[name].status for name in target.ops] == ["reached"] * 3


def test_a_hit_overrides_a_stated_reason():
    tally = {("coverage", "kernels", "legacy", "sgd"): 1}
    kernels = coverage_report({"legacy": []}, ["sgd"], tally, []).pipelines["legacy"].kernels
    assert (kernels.items[0].status, kernels.reachable, kernels.percent) == ("reached", 1, 100)


def test_one_gap_never_rounds_to_all():
    names = [str(number) for number in range(50_000)]
    tally = {("coverage", "passes", "pir", name): 1 for name in names[1:]}
    assert coverage_report({"pir": names}, [], tally, []).pipelines["pir"].passes.percent == 99.9


def test_a_kernel_counts_once_under_the_name_that_the_wheel_lists():
    listed = ["add_raw", "elementwise_add", "reduce_sum", "sum"]
    tally = {
        ("coverage", "kernels", pipeline, name): 1
        for pipeline, name in [("pir", "add"), ("pir", "sum"), ("legacy", "sum")]
    }
    report = coverage_report({"legacy": [], "pir": [], "legacy-cpu": []}, listed, tally, [])
    hits = {
        pipeline: {item.name: item.hits for item in coverage.kernels.items}
        for pipeline, coverage in report.pipelines.items()
    }
    assert hits == {
        "legacy": {"elementwise_add": 0, "reduce_sum": 0, "sum": 1},
        "pir": {"elementwise_add": 1, "reduce_sum": 1, "sum": 0},
        "legacy-cpu": {},
    }
    assert report.pipelines["legacy-cpu"].kernels.percent is None


def test_declared_ops_are_listed_with_their_targets():
    ops = by_name(coverage_report({}, [], {("coverage", "ops", "relu"): 2}, AIMING).ops)
    assert (ops["relu"].hits, ops["relu"].targets, ops["tanh"].status) == (2, ["ours"], "gap")


def test_all_that_the_wheel_lists_has_a_target_or_a_reason(sandbox):
    inventory = sandbox.inventory
    targets = load_targets().targets.values()
    report = coverage_report(inventory.passes, inventory.kernels, {}, targets)
    unexplained = [
        (pipeline, item.name)
        for pipeline, coverage in report.pipelines.items()
        for item in (*coverage.passes.items, *coverage.kernels.items)
        if item.status == "gap" and not item.targets
    ]
    assert not unexplained


def test_reasons_and_aliases_name_what_the_wheel_lists(sandbox):
    inventory = sandbox.inventory
    for pipeline, excused in reasons.UNREACHABLE_PASSES.items():
        assert set(excused) <= set(inventory.passes[pipeline])
    named = {name for excused in reasons.UNREACHABLE_KERNELS.values() for name in excused}
    named.update(*reasons.BLOCKED_KERNELS.values())
    named.update(*reasons.KERNEL_ALIASES.items(), reasons.FROM_PIR_NAMES.values())
    assert named <= set(inventory.kernels)


def test_no_kernel_that_runs_is_lost_or_called_unreachable(sandbox):
    inventory, tally = sandbox.inventory, Counter()
    graph = load_targets().targets["graph"]
    for drawn in islice((each for each in graph.cases(1) if isinstance(each, Case)), 40):
        for pipeline in ("legacy", "pir"):
            kernels = sandbox.run(drawn.program, BY_NAME[pipeline], time_limit=3).finished_kernels
            tally.update(("coverage", "kernels", pipeline, name) for name in kernels)
    report = coverage_report(inventory.passes, inventory.kernels, tally, [])
    reached = [
        (pipeline, item)
        for pipeline, coverage in report.pipelines.items()
        for item in coverage.kernels.items
        if item.hits
    ]
    assert sum(item.hits for _, item in reached) == tally.total() > 100
    assert not [item for name, item in reached if item.name in reasons.UNREACHABLE_KERNELS[name]]
