import contextlib
import textwrap
from pathlib import Path

import pytest

from fuzzsvc.autoscan.files import AutoScanFile
from fuzzsvc.ir.case import Case

# A sound pass test. A test's own source goes below it, and usually derives from it.
PREAMBLE = """\
import os, random, time, unittest
import hypothesis, hypothesis.strategies as st, numpy as np, paddle
from auto_scan_test import *
from program_config import *

class Relu(PassAutoScanTest):
    def data(self, draw):
        return np.random.random([draw(st.integers(2, 9)), 8]).astype("float32")

    def sample_program_config(self, draw):
        x = TensorConfig(data_gen=lambda: self.data(draw))
        return ProgramConfig([OpConfig("relu", {"X": ["x"]}, {"Out": ["y"]})], {}, {"x": x}, ["y"])

    def sample_predictor_configs(self, program_config):
        yield self.create_inference_config(use_onednn=True), ["relu"], (1e-5, 1e-5)

    def go(self):
        self.run_and_statistics(passes=["onednn_placement_pass"])

"""


@pytest.fixture
def samples():
    return Path(__file__).parent / "samples"


@pytest.fixture
def write(tmp_path):
    def write(source="class Test(Relu):\n    test = Relu.go\n", name="test_sample.py"):
        path = tmp_path / name
        path.write_text(PREAMBLE + textwrap.dedent(source))
        return path

    return write


@pytest.fixture
def draw():
    def draw(path, count, seed=0, **options):
        """What a file gives up to its `count`th case, or to its end."""
        draws = []
        with contextlib.closing(AutoScanFile(path).cases(seed, **options)) as stream:
            for each in stream:
                draws.append(each)
                count -= isinstance(each, Case)
                if not count:
                    break
        return draws

    return draw


@pytest.fixture
def cases(draw):
    return lambda *arguments, **options: [
        each for each in draw(*arguments, **options) if isinstance(each, Case)
    ]
