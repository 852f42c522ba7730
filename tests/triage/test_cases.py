"""The known faults of Paddle 3.3.1, from program to finding."""

import io
import json
import subprocess
import sys
import zipfile
from dataclasses import replace

import numpy as np
import pytest

from fuzzsvc.ir.names import renamed
from fuzzsvc.ir.pipelines import BY_NAME, LEGACY, PIR, REFERENCE
from fuzzsvc.ir.reading import from_json
from fuzzsvc.ops.validity import admit
from fuzzsvc.report import exports, wording
from fuzzsvc.search import events
from fuzzsvc.search.screen import batch
from fuzzsvc.transform.edits import with_attribute
from fuzzsvc.transform.reshaping import with_shapes
from fuzzsvc.triage.experiment import Experiments
from fuzzsvc.triage.known.replay import replay
from tests.benchmarks.reduction import bury
from tests.fixtures.engine import CASES, Memory, case

BOTH = ["legacy", "pir"]
# The cases of each finding, with its pipelines and its site.
FINDINGS = {
    ("matvec-then-add",): (BOTH, "matmul_elementwise_add_fuse_pass"),
    ("add-axis-then-leaky-relu",): (["legacy"], "fused_elementwise_add"),
    ("depthwise-one-group-then-leaky-relu",): (["pir"], "conv_activation_onednn_fuse_pass"),
    ("nhwc-conv-then-log-softmax", "nhwc-conv-then-matmul", "nhwc-conv-then-reshape"): (
        BOTH,
        "executor",
    ),
    ("nearest-interp-double-size",): (["pir"], "executor"),
    ("div-broadcast-numerator",): (["legacy"], "divide"),
    ("adaptive-pool-then-smaller-input", "adaptive-pool-then-larger-input"): (BOTH, "pool2d"),
    ("two-predictors-in-short-lived-threads",): (BOTH, "executor"),
    ("concat-of-empty-tensors",): (BOTH, "concat"),
    ("fetched-product-then-div",): (["pir"], "inplace_pass"),
    ("nhwc-conv-then-batch-norm",): (["legacy-cpu"], "conv_bn_fuse_pass"),
}
NAMES = [name for names in FINDINGS for name in names]
NEEDING_AVX512 = ["matmul-inner-one-trans-y", "bf16-two-convs-into-concat"]


@pytest.fixture(scope="module")
def checked(released_sandbox):
    memory = Memory(released_sandbox)
    return memory, {name: memory.check(case(name)) for name in NAMES}


@pytest.fixture
def diagnosis_of(checked):
    memory, results = checked
    return lambda name: memory.diagnoses[min(results[name].variants)]


def diagnose(sandbox, name):
    memory = Memory(sandbox)
    memory.check(case(name))
    (diagnosis,) = memory.diagnoses.values()
    return diagnosis


@pytest.mark.parametrize("name", NAMES + NEEDING_AVX512)
def test_the_reference_gives_the_right_values(sandbox, name):
    program, right = case(name), json.loads((CASES / "right-outputs.json").read_text())[name]
    calls = sandbox.run(program, REFERENCE).calls
    outputs = [each for call in calls for _ in range(program.predictors) for each in call]
    assert [list(each.shape) for each in outputs] == [each["shape"] for each in right]
    for actual, expected in zip(outputs, right, strict=True):
        np.testing.assert_allclose(actual.ravel(), expected["data"], atol=1e-4, rtol=1e-4)


def test_there_is_one_finding_for_each_cause(checked):
    memory, results = checked
    assert {*NAMES, *NEEDING_AVX512} == {path.stem for path in CASES.glob("faulty/*.json")}
    assert len(memory.groups()) == len(FINDINGS)
    for names in FINDINGS:
        assert len(set.union(*(results[name].findings for name in names))) == 1


@pytest.mark.parametrize("names", FINDINGS, ids=lambda names: names[0])
def test_each_is_rightly_blamed_and_has_a_workaround(released_sandbox, diagnosis_of, names):
    diagnosis = diagnosis_of(names[0])
    assert (diagnosis.pipelines, diagnosis.cause.site.name) == FINDINGS[names]
    assert diagnosis.blame.onednn_innocent == (diagnosis.pipelines == ["legacy-cpu"])
    experiments, program = Experiments(released_sandbox), admit(diagnosis.program)
    for evidence in diagnosis.evidence:
        pipeline = BY_NAME[evidence.pipeline]
        assert experiments.run(program, pipeline, fresh=True).wrong
        cured = experiments.run(program, pipeline.with_statement(evidence.workaround))
        assert cured.status == "right"
        assert bool(evidence.graph_before) == bool(evidence.passes)


def test_an_error_that_is_also_silently_wrong_is_filed_under_that(diagnosis_of):
    assert diagnosis_of("adaptive-pool-then-smaller-input").symptoms == ["wrong-value", "error"]


def test_a_conversion_that_fails_is_blamed_on_its_pass(avx512_sandbox):
    diagnosis = diagnose(avx512_sandbox, "bf16-two-convs-into-concat")
    assert (diagnosis.pipelines, diagnosis.blame.passes) == (["legacy"], ["cpu_bfloat16_pass"])


def test_sound_programs_give_no_finding(sandbox):
    result = Memory(sandbox).check(*(case(path.stem) for path in CASES.glob("sound/*.json")))
    assert (result.tally["counts", "checked"], result.findings) == (3, set())


def test_the_trigger_is_put_into_words_beside_a_passing_program(released_sandbox, diagnosis_of):
    diagnosis = diagnosis_of("div-broadcast-numerator")
    assert diagnosis.title == "elementwise_div gives wrong values when X is broadcast"
    assert wording.frequency(diagnosis.cause).startswith("It always failed: in all 8 fresh")
    nearest = admit(diagnosis.nearest_passing)
    assert Experiments(released_sandbox).run(nearest, LEGACY).status == "right"


def test_a_fault_of_one_instruction_set_says_which_is_right(avx512_sandbox):
    diagnosis = diagnose(avx512_sandbox, "matmul-inner-one-trans-y")
    assert "trans_y is set" in diagnosis.trigger
    assert diagnosis.curing_instruction_set == "AVX2"


def test_a_crash_keeps_its_signal(diagnosis_of):
    (evidence,) = diagnosis_of("depthwise-one-group-then-leaky-relu").evidence
    assert evidence.signal == "SIGSEGV"


def test_the_pass_that_brings_in_a_faulty_kernel_shares_the_blame(diagnosis_of):
    blame = diagnosis_of("add-axis-then-leaky-relu").blame
    assert blame.passes == ["elementwise_act_onednn_fuse_pass"]


def test_one_experiment_does_not_sway_the_next(avx512_sandbox):
    """oneDNN's cache takes these two for the same product."""
    faulty, experiments = case("matmul-inner-one-trans-y"), Experiments(avx512_sandbox)
    sound = with_shapes(
        with_attribute(faulty, 0, "trans_y", False), ["y"], lambda shape: shape[::-1]
    )
    verdicts = [experiments.run(each, LEGACY).wrong for each in (faulty, sound, replace(faulty))]
    assert verdicts == [True, False, True]


def test_a_known_cause_is_recognised_in_a_few_runs(checked, monkeypatch):
    memory, results = checked
    runs, run = [], memory.sandbox.run
    monkeypatch.setattr(
        memory.sandbox, "run", lambda *given, **more: runs.append(1) or run(*given, **more)
    )
    for name in NAMES:
        runs.clear()
        result = memory.check(case(name))
        assert (result.findings, result.of(events.Diagnosed)) == (results[name].findings, [])
        assert len(runs) <= 30, name


def test_a_second_cause_is_found_behind_a_known_one(checked):
    memory, results = checked
    names = ("add-axis-then-leaky-relu", "div-broadcast-numerator")
    both = batch.merge([batch.apart(case(name), position) for position, name in enumerate(names)])
    assert memory.check(both).findings == results[names[0]].findings | results[names[1]].findings


@pytest.mark.parametrize("name", ["matvec-then-add", "adaptive-pool-then-larger-input"])
def test_a_buried_fault_comes_back_as_small_as_it_was(released_sandbox, name):
    buried, pipeline = bury(case(name), Experiments(released_sandbox), seed=1)
    assert len(buried.ops) >= len(case(name).ops) + 20
    memory = Memory(released_sandbox)
    memory.check(buried, pipelines=(pipeline,))
    kinds = [[op["type"] for op in each.program["ops"]] for each in memory.diagnoses.values()]
    assert [op.type for op in case(name).ops] in kinds


def run_python(tmp_path, source, *arguments):
    (tmp_path / "test_fault.py").write_text(source)
    command = [sys.executable, *arguments, "test_fault.py"]
    return subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)


def test_a_script_fails_while_the_fault_shows_and_passes_once_it_is_gone(diagnosis_of, tmp_path):
    script = diagnosis_of("div-broadcast-numerator").script
    assert "fuzzsvc" not in script
    failed = run_python(tmp_path, script)
    assert (failed.returncode, "FAULT: wrong-value" in failed.stdout.splitlines()) == (1, True)
    mended = script.replace("config.enable_mkldnn()", "config.disable_mkldnn()")
    assert run_python(tmp_path, mended).returncode == 0
    assert run_python(tmp_path, script, "-S").returncode == 2  # No Paddle, so no verdict.


def test_the_regression_test_survives_a_crash(diagnosis_of, tmp_path):
    source = exports.regression_test(diagnosis_of("concat-of-empty-tensors"))
    collected = run_python(tmp_path, source, "-m", "unittest")
    assert "FAULT: crash" in collected.stdout
    assert "FAILED (failures=1)" in collected.stderr
    finished = run_python(tmp_path, source, "-m", "pytest", "-q")
    assert "FAULT: crash" in finished.stdout
    assert "1 failed" in finished.stdout


def test_names_stay_text_in_a_script(released_sandbox):
    program = renamed(
        case("div-broadcast-numerator"), {"x": '"""\nraise SystemExit(7)#', "y": "\\"}
    )
    memory = Memory(released_sandbox)
    assert memory.check(program).findings == {1}
    assert released_sandbox.run_script(memory.diagnoses[1].script, 60)[0] == 1


def test_exports_hold_the_model_and_the_whole_story(released_sandbox, diagnosis_of):
    diagnosis = diagnosis_of("matvec-then-add")
    with zipfile.ZipFile(io.BytesIO(exports.saved_model(diagnosis))) as archive:
        weights = {"model.pdiparams"}.intersection(archive.namelist())
        files = [archive.read("model.json"), *map(archive.read, weights)]
        assert "run1/x1.npy" in archive.namelist()
    assert files == [*filter(None, released_sandbox.model(from_json(diagnosis.program), PIR))]
    assert b'"1.matmul"' in files[0]
    markdown = exports.issue_markdown(diagnosis)
    for part in (diagnosis.script.strip(), diagnosis.evidence[0].workaround, "Paddle 3.3.1"):
        assert part in markdown


def test_a_finding_replays_from_its_stored_program(released_sandbox, diagnosis_of):
    diagnosis = diagnosis_of("div-broadcast-numerator")
    results = {each.pipeline: each.result for each in replay(diagnosis, released_sandbox)}
    assert results == {"legacy": "fails", "pir": "passes"}


def test_a_failure_that_never_repeats_is_kept_apart(sandbox, monkeypatch):
    run, sabotaged = sandbox.run, []

    def once(program, pipeline, **options):
        if pipeline.name == "legacy" and not sabotaged:
            sabotaged.append(pipeline := pipeline.with_statement("import os; os.abort()"))
        return run(program, pipeline, **options)

    monkeypatch.setattr(sandbox, "run", once)
    result = Memory(sandbox).check(case("conv-bias-relu"))
    assert result.findings == set()
    assert [each.occurrence.symptom for each in result.of(events.Unconfirmed)] == ["crash"]


def test_an_earlier_program_that_fails_by_itself_takes_the_blame(released_sandbox):
    sound = case("conv-bias-relu")
    sequence = replace(sound, earlier=(sound, case("concat-of-empty-tensors"), sound))
    memory = Memory(released_sandbox)
    memory.check(sequence, pipelines=("legacy",))
    (diagnosis,) = memory.diagnoses.values()
    assert [op["type"] for op in diagnosis.program["ops"]] == ["concat"]
    assert "earlier" not in diagnosis.program
