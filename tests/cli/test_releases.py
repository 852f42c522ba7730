"""A finding is fixed and comes back, by real replays on three builds."""

import shlex
import sys

from fuzzsvc.jobs.installations import RECORD, Installation
from tests.fixtures.engine import CASES

# Stands for a release that has dropped a pass: the real Paddle, which deletes it from every Config.
PATCHED_PADDLE = """
import runpy, sys
import paddle

create_predictor = paddle.inference.create_predictor

def without_the_pass(config):
    config.delete_pass({guilty!r})
    return create_predictor(config)

paddle.inference.create_predictor = without_the_pass
del sys.argv[0]
runpy.run_path(sys.argv[0], run_name="__main__")
"""


def add_build(folder, name, python=None):
    """All have one version, so each is newer than those that were met before it."""
    (folder / name).mkdir(parents=True)
    build = Installation(name=name, version="3.3.1", python=python and str(python))
    (folder / name / RECORD).write_text(build.model_dump_json())


def test_replays_see_a_fix_and_its_undoing(command, released_sandbox, tmp_path):
    program = CASES / "layers/linear-then-two-activations.json"
    [found] = command("check", program, "--pipeline", "pir", "--json").json["findings"]
    patch = PATCHED_PADDLE.format(guilty=found["site"]["name"])
    python = tmp_path / "python"
    python.write_text(f'#!/bin/sh\nexec {shlex.join([sys.executable, "-c", patch])} "$@"\n')
    python.chmod(0o755)

    add_build(tmp_path / "builds", "patched", python)
    ending = command("findings", "retest", "--build", "patched", "--json")
    [finding] = ending.json
    assert (ending.status, finding["state"], finding["fixed_in"]) == (0, "fixed", "patched")
    assert finding["matrix"][1]["cells"]["pir"]["attempts"] > 1

    add_build(tmp_path / "builds", "reverted")
    ending = command("findings", "retest", "--build", "reverted", "--json")
    [finding] = ending.json
    assert (ending.status, finding["state"]) == (1, "regressed")
    assert finding["builds"] == ["3.3.1", "reverted"]
    assert [entry["kind"] for entry in finding["history"]] == ["found", "fixed", "regressed"]
