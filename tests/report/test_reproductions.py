"""From a Paddle 3 user's Layer to a finding, and from that to code that fails without fuzzsvc."""

import io
import subprocess
import sys
import zipfile
from dataclasses import replace

import pytest

from fuzzsvc.formats.pir_import import from_model
from fuzzsvc.ir.pipelines import PIR, REFERENCE
from fuzzsvc.ir.program import Settings
from fuzzsvc.ir.writing import to_json
from fuzzsvc.ops.validity import admit
from fuzzsvc.report import exports
from fuzzsvc.report.finding import with_workarounds
from fuzzsvc.report.reproduction import tests, trial
from fuzzsvc.report.reproduction.scripts import Claim, layer_script, legacy_script
from fuzzsvc.report.retest import retest
from fuzzsvc.triage.experiment import Experiments
from fuzzsvc.triage.fault import fault_of
from tests.fixtures.engine import CASES, Memory, case, case_json, chain

LAYERS = sorted(path.stem for path in CASES.glob("layers/*.json"))
LEGACY_ONLY = sorted(path.stem for path in CASES.glob("legacy-only/*.json"))
# Runs each script as `python script.py` would, but imports Paddle only once for them all.
DRIVER = """
import os, runpy, sys
sys.modules["fuzzsvc"] = None
import paddle
for path in sys.argv[1:]:
    if not os.fork():
        sys.stdout = open(f"{path}.out", "w", buffering=1)
        runpy.run_path(path, run_name="__main__")
    print(os.waitstatus_to_exitcode(os.wait()[1]), flush=True)
"""


@pytest.fixture(scope="module")
def diagnoses(released_sandbox):
    memory = Memory(released_sandbox)
    found = {name: memory.check(case(name), pipelines=("pir",)) for name in LAYERS + LEGACY_ONLY}
    return {name: memory.diagnoses[min(each.variants)] for name, each in found.items()}


def fault_in(sandbox, program, pipeline=PIR):
    experiments = Experiments(sandbox)
    return fault_of(experiments, pipeline, experiments.run(program, pipeline))


def with_statement(script, statement):
    line = "    predictor, names = "
    assert line in script
    return script.replace(line, f"    {statement}\n{line}")


@pytest.mark.parametrize("name", LAYERS)
def test_a_layer_has_the_default_reach_and_a_short_script(diagnoses, name):
    diagnosis = diagnoses[name]
    workarounds = {each.pipeline: each.workaround for each in diagnosis.evidence}
    script = with_workarounds(diagnosis, workarounds).script
    assert diagnosis.reach == "default"
    assert len(script.splitlines()) <= 80
    assert "paddle.jit.save(net" in script
    assert "    config." not in script


@pytest.mark.parametrize("name", LEGACY_ONLY)
def test_what_no_public_call_can_meet_takes_a_legacy_model(diagnoses, name):
    diagnosis = diagnoses[name]
    assert (diagnosis.reach, diagnosis.layer) == ("legacy-model", None)
    assert "model.pdmodel" in diagnosis.saved_model
    with pytest.raises(exports.NotOffered):
        exports.pass_test(diagnosis)


def test_every_script_fails_with_only_paddle_and_numpy(diagnoses, tmp_path):
    assert (len(LAYERS), len(LEGACY_ONLY)) == (9, 2)
    for name, diagnosis in diagnoses.items():
        (tmp_path / name).write_text(diagnosis.script)
    command = [sys.executable, "-I", "-c", DRIVER, *diagnoses]
    bare = {"HOME": str(tmp_path), "PATH": "/usr/bin:/bin"}
    finished = subprocess.run(command, cwd=tmp_path, env=bare, capture_output=True, text=True)
    assert finished.stdout.split() == ["1"] * len(diagnoses), finished.stderr[-2000:]
    for name, diagnosis in diagnoses.items():
        printed = (tmp_path / f"{name}.out").read_text().splitlines()
        assert f"FAULT: {diagnosis.evidence[-1].symptom}" in printed


@pytest.mark.parametrize("name", ["interpolate", "channels-first-norm", "flatten-then-prelu"])
def test_a_script_and_its_test_pass_once_the_fault_is_gone(released_sandbox, diagnoses, name):
    mended = with_statement(diagnoses[name].script, diagnoses[name].evidence[-1].workaround)
    for source in (mended, tests.unit_test(mended)):
        assert released_sandbox.run_script(source, 60)[0] == 0


def test_a_script_that_cannot_export_cannot_judge(released_sandbox, diagnoses):
    broken = diagnoses["interpolate"].script.replace("F.interpolate", "F.no_such_call")
    assert released_sandbox.run_script(broken, 60)[0] == 2


def test_a_pass_test_fails_by_its_pass_alone(released_sandbox, diagnoses):
    diagnosis = diagnoses["linear-then-two-activations"]
    source, guilty = exports.pass_test(diagnosis), diagnosis.cause.site.name
    assert "from pass_test import PassTest" in source
    assert released_sandbox.run_script(tests.runnable(source), 60)[0] == 1
    harmless = source.replace(f'"{guilty}"', '"dead_code_elimination_pass"')
    assert released_sandbox.run_script(tests.runnable(harmless), 60)[0] == 0
    assert diagnoses["conv-norm-leaky-relu"].pass_test


def test_exports_speak_paddle_3(diagnoses):
    diagnosis = diagnoses["flatten-then-prelu"]
    assert diagnosis.title.startswith("flatten → prelu ")
    issue = exports.issue_markdown(diagnosis)
    assert issue.index("class Net(nn.Layer)") < issue.index("**Reach:**")
    assert "contiguous" not in issue
    with zipfile.ZipFile(io.BytesIO(exports.saved_model(diagnosis))) as archive:
        loaded = from_model(archive.read("model.json"), archive.read("model.pdiparams"))
    assert [op.type for op in loaded.ops] == ["flatten_contiguous_range", "prelu"]


def test_a_setting_makes_it_opt_in(released_sandbox):
    program = replace(case("interpolate"), settings=Settings(math_threads=2))
    made = trial.reproduce(program, [fault_in(released_sandbox, program)], "a title")
    assert made.reach == "opt-in"
    assert "    config.set_cpu_math_library_num_threads(2)\n" in made.script


def test_reach_is_not_given_for_a_script_that_passes(released_sandbox, monkeypatch):
    def mended(*given):
        return with_statement(layer_script(*given), "config.disable_mkldnn()")

    monkeypatch.setattr(trial, "layer_script", mended)
    program = case("flatten-then-prelu")
    made = trial.reproduce(program, [fault_in(released_sandbox, program)], "a title")
    assert made.reach == "legacy-model"


def test_threads_and_several_predictors_fit_a_layers_script(released_sandbox):
    program = case("two-predictors-in-short-lived-threads")
    made = trial.reproduce(program, [fault_in(released_sandbox, program)], "a title")
    assert made.reach == "default"


def test_a_wrong_plain_kernel_is_held_to_numpy(released_sandbox):
    program = case("average-pool-same-padding")
    made = trial.reproduce(program, [fault_in(released_sandbox, program, REFERENCE)], "a title")
    assert made.reach == "opt-in"  # oneDNN's kernel is right.
    assert "config.disable_mkldnn()" in made.script


def test_both_kinds_of_script_run_earlier_programs(released_sandbox):
    crashing, claim = case("concat-of-empty-tensors"), Claim("a title", "3", [[1e-3]], None, 1)
    for earlier, status in ((crashing, 1), (chain([2], "tanh"), 0)):
        program = replace(chain([2], "relu"), earlier=(earlier,))
        for script in (layer_script(program, PIR, claim), legacy_script(program, [PIR], claim)):
            assert released_sandbox.run_script(script, 60)[0] == status


def test_a_legacy_program_is_stored_in_its_paddle_3_form(released_sandbox):
    memory = Memory(released_sandbox)
    memory.check(case("3-matmul-leakyrelu"), pipelines=("pir",))  # No call sets its `alpha`.
    (diagnosis,) = memory.diagnoses.values()
    assert diagnosis.reach == "default"
    assert [op["type"] for op in diagnosis.program["ops"]] == ["scale", "matmul", "leaky_relu"]


def test_a_legacy_fault_gains_the_variant_that_its_successor_has_on_pir(released_sandbox):
    document = case_json("conv-then-linear")
    document["ops"][-1] |= {"type": "mul", "attrs": {"x_num_col_dims": 3}}
    memory = Memory(released_sandbox)
    assert len(memory.check(admit(document), pipelines=("legacy",)).findings) == 1
    assert [each.reach for each in memory.diagnoses.values()] == ["legacy-model", "default"]


def test_a_retest_earns_the_reach_of_a_stored_legacy_finding(released_sandbox, diagnoses):
    legacy = to_json(case("nearest-interp-double-size"))
    legacy["ops"][0]["attrs"]["align_corners"] = True  # `F.interpolate` refuses that for it.
    stored = diagnoses["interpolate"].model_copy(
        update={"reach": "legacy-model", "layer": None, "script": "", "program": legacy}
    )
    (widened,) = filter(None, (each.widened for each in retest(stored, released_sandbox)))
    assert (widened.reach, widened.program) == ("default", legacy)
    assert [op["type"] for op in widened.nearby_program["ops"]] == ["nearest_interp_v2"]
    for name in LEGACY_ONLY:
        assert not any(each.widened for each in retest(diagnoses[name], released_sandbox))
