"""Whole models, as Paddle exports them, against real Paddle."""

import json
from contextlib import closing

import numpy as np
import pytest

from fuzzsvc.ir.errors import InvalidProgram
from fuzzsvc.ir.pipelines import DEFAULT_PIPELINES, LEGACY, PIR
from fuzzsvc.ir.reading import from_json
from fuzzsvc.ir.writing import to_json
from fuzzsvc.models.diagnosis.check import ModelCheck
from fuzzsvc.models.model import Model
from fuzzsvc.models.reading import read_model
from fuzzsvc.ops.validity import admit
from fuzzsvc.runner.idle_passes import idle_passes
from fuzzsvc.search import events
from fuzzsvc.search.plan import Plan
from fuzzsvc.triage.experiment import Experiments
from fuzzsvc.triage.investigation import CHECKING, Investigator
from tests.fixtures.engine import Memory, case

PLACEMENT = "onednn_placement_pass"


def model_in(folder, shapes=()):
    return read_model(folder, sorted(folder.glob("run*.npz")), shapes)


def before_triage(sandbox, model, pipelines=(LEGACY, PIR)):
    """Verdicts, places, workarounds and growth."""
    investigator = Investigator(Experiments(sandbox), None, None, None, CHECKING)
    check = ModelCheck("net", model, pipelines, investigator)
    with closing(check.run()) as steps:
        next((step for step in steps if "cutting down" in step.text), None)
    return check.report


def checked(memory, model, pipelines=DEFAULT_PIPELINES, stop=lambda: False, **more):
    result = memory.fuzz(Plan(models=(("net", model),), pipelines=pipelines), stop, **more)
    return result, result.of(events.ModelChecked)[-1].report


def counts(result):
    return {key[1]: n for key, n in result.tally.items() if key[0] == "counts" and n}


def ops_of(pipeline):
    return [" ".join(each.op for each in fault.places) for fault in pipeline.faults]


def deleting(*passes):
    return {f'config.delete_pass("{name}")' for name in passes}


@pytest.mark.parametrize(
    ("layer", "symptom", "ops", "passes"),
    [
        ("adaptive-pool-on-two-sizes", "wrong-value", ["pool2d"], [PLACEMENT]),
        ("channels-first-norm", "wrong-value", ["subtract pow subtract"], ["inplace_pass"]),
        ("nms-finds-nothing", "error", ["scale", "concat"], [PLACEMENT]),
    ],
)
def test_a_fault_is_located_and_cured(released_sandbox, exported, layer, symptom, ops, passes):
    (pir,) = before_triage(released_sandbox, model_in(exported(layer))).pipelines
    assert (pir.result, pir.symptom, ops_of(pir)) == ("faulty", symptom, ops)
    assert set(pir.workaround.lines) == deleting(*passes)
    assert pir.workaround.seconds_per_run > 0 < pir.workaround.seconds_per_run_without_onednn
    if symptom == "wrong-value":
        first_wrong = next(each for each in pir.growth if each.error > 1e-4)
        assert first_wrong.position == pir.faults[0].places[-1].position


def test_a_fault_behind_a_crash_is_found_too(released_sandbox, exported):
    report = before_triage(released_sandbox, model_in(exported("TwoFaults")))
    (pir,) = report.pipelines
    assert len({tuple(run["x"]) for run in report.runs}) == 3
    assert ops_of(pir) == ["conv2d add leaky_relu", "nearest_interp"]
    assert [each.symptom for each in pir.faults] == ["crash", "error"]
    assert "conv2d_8.w_0" in pir.faults[0].where
    assert "Sequential_5/LeakyReLU" in pir.faults[0].where
    assert set(pir.workaround.lines) == deleting(PLACEMENT, "conv_activation_onednn_fuse_pass")
    assert pir.workaround.keeps_onednn


@pytest.mark.parametrize("name", ["SqueezeNet", "Chaotic", "NearTies"])
def test_rounding_is_no_fault(sandbox, exported, name):
    result, report = checked(Memory(sandbox), model_in(exported(name)))
    assert report.result == "sound"
    assert bool(report.pipelines[0].detail) == (name != "SqueezeNet")  # The outputs do differ.
    assert counts(result) == {"generated": 1, "checked": 1}


def test_rounding_hides_no_fault(released_sandbox, exported):
    (pir,) = before_triage(released_sandbox, model_in(exported("ChaoticWithFault"))).pipelines
    assert ops_of(pir) == ["matmul add sigmoid gelu"]
    assert set(pir.workaround.lines) == deleting("fc_activation_fuse_pass")


def test_drawn_inputs_are_such_as_the_model_takes(sandbox, exported):
    report = before_triage(sandbox, model_in(exported("Text")))
    assert report.result == "sound"
    assert [run["ids"] for run in report.runs] == [[1, 16], [1, 4], [1, 1]]
    assert "random numbers" in report.remarks[0]


def test_rejected_guesses_name_the_option_to_give(sandbox, exported):
    result, report = checked(Memory(sandbox), model_in(exported("Picky")))
    assert report.result == "undecided"
    assert "--shape x=?x?" in report.pipelines[0].detail
    assert counts(result) == {"generated": 1, "invalid": 1}
    assert checked(Memory(sandbox), model_in(exported("Picky"), ["x=11x7"]))[1].result == "sound"


def test_a_json_model_has_no_verdict_on_legacy_alone(sandbox, exported):
    result, report = checked(Memory(sandbox), model_in(exported("Picky")), ("legacy",))
    assert report.result == "undecided"
    assert result.tally["unjudged", "net", "only the pir pipeline can load a .json model"] == 1


def test_ops_that_no_program_can_say_give_a_private_finding(released_sandbox, exported):
    model, memory = model_in(exported("UndeclaredLoop")), Memory(released_sandbox)
    result, report = checked(memory, model)
    (fault,) = report.pipelines[0].faults
    diagnosis = memory.diagnoses[fault.variant_id]
    assert "secret_weight" in fault.places[-1].weights
    assert counts(result) == {"generated": 1, "checked": 1, "failed": 1}
    assert (diagnosis.reach, diagnosis.values_from, fault.own_data) == ("default", "", False)
    assert diagnosis.cause.site.kind == "executor"  # Not the kernel that counts the trips.
    assert "secret" not in diagnosis.model_dump_json()
    stored = json.loads(diagnosis.model_dump_json())["program"]
    program = from_json(stored)
    assert json.loads(json.dumps(to_json(program))) == stored
    assert Experiments(released_sandbox).run(program, PIR).symptom == "wrong-value"
    assert not idle_passes(program, ["conv2d_bias_fuse_pass"])  # It matches within the loop.
    for name, tensor in program.weights.items():
        assert not np.isin(tensor.values(name), model.weights["secret_weight"]).any()
    with pytest.raises(InvalidProgram, match="a model's own op"):
        admit(stored)


def test_triage_gets_the_ops_within_a_loop_whose_trips_are_open(
    released_sandbox, exported, monkeypatch
):
    given = []
    monkeypatch.setattr(Investigator, "investigate", lambda _, *all: given.append(all[0]) or ())
    checked(Memory(released_sandbox), model_in(exported("OpenLoop")))
    (program,) = given
    assert not program.has_verbatim_ops
    assert "conv2d" in [op.type for op in program.ops if op.within]


def test_both_formats_meet_in_one_finding(released_sandbox, exported):
    memory = Memory(released_sandbox)
    _, old = checked(memory, model_in(exported("legacy_loop")))
    _, new = checked(memory, model_in(exported("interpolate")))
    assert [(each.pipeline, each.result) for each in old.pipelines] == [
        ("legacy", "sound"),
        ("pir", "faulty"),
    ]
    assert "while" in old.pipelines[1].faults[0].where
    assert old.pipelines[1].faults[0].variant_id == new.pipelines[0].faults[0].variant_id == 1


def test_on_legacy_only_the_faulty_kernel_leaves_onednn(released_sandbox):
    files = released_sandbox.model(case("div-broadcast-numerator"))
    model = Model(dict(zip(("model.pdmodel", "model.pdiparams"), files, strict=True)))
    (legacy,) = before_triage(released_sandbox, model, [LEGACY]).pipelines
    (line,) = legacy.workaround.lines
    assert line.startswith("config.set_onednn_op(")
    assert line.endswith('- {"elementwise_div"})')


def test_a_check_that_is_stopped_counts_what_it_has_seen(released_sandbox, exported):
    seen = []
    result, report = checked(
        Memory(released_sandbox),
        model_in(exported("interpolate")),
        stop=lambda: any("cutting down" in getattr(each, "text", "") for each in seen),
        watch=seen.append,
    )
    assert report.pipelines[0].workaround
    assert counts(result) == {"generated": 1, "checked": 1, "failed": 1, "untriaged": 1}
