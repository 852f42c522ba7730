"""Times Paddle's own auto-scan harness, from a checkout, in a child that has imported Paddle."""

import importlib
import os
import runpy
import sys
import time
import unittest
from contextlib import suppress
from pathlib import Path
from unittest.mock import patch


class TimeIsUp(KeyboardInterrupt):
    """Neither unittest nor Hypothesis catches it."""


def load(checkout):
    os.environ.pop("ONEDNN_VERBOSE", None)  # The harness records no coverage.
    os.environ["WITH_XPU"] = "1"  # Else it insists on TensorRT.
    sys.path.insert(0, str(Path(checkout, "test/ir/inference")))
    harness = importlib.import_module("auto_scan_test")
    harness.__file__ = os.path.abspath("auto_scan_test.py")  # It keeps its cache beside itself.
    return harness, importlib.import_module("program_config")


def check(request):
    """The seconds that it takes for one of our programs, given ready-made, right or wrong."""
    harness, configs = load(request["checkout"])

    def tensor(values, lod=None):
        return configs.TensorConfig(lod and list(map(list, lod)), lambda: values)

    def slots(names):
        return {slot: list(each) for slot, each in names.items()}

    program = configs.ProgramConfig(
        [
            configs.OpConfig(kind, slots(inputs), slots(outputs), attrs)
            for kind, inputs, outputs, attrs in request["ops"]
        ],
        {name: tensor(values) for name, values in request["weights"].items()},
        {name: tensor(*both) for name, both in request["feeds"].items()},
        list(request["outputs"]),
    )

    class Test(getattr(harness, "OnednnAutoScanTest", None) or harness.MkldnnAutoScanTest):
        def sample_program_configs(self):
            yield program

        def sample_predictor_configs(self, _):
            yield self.create_inference_config(None, False, True), (1e-4, 1e-4)

    test, started = Test(), time.monotonic()
    with suppress(AssertionError):
        test.run_test()
    return time.monotonic() - started


def run_file(request):
    """The programs a second of a test file, drawing included, from its first program on."""
    harness, _ = load(request["checkout"])
    moments, create = [], harness.create_fake_model

    def counted(*arguments, **options):
        moments.append(time.monotonic())
        if moments[-1] - moments[0] > request["seconds"]:
            raise TimeIsUp
        return create(*arguments, **options)

    with patch.object(harness, "create_fake_model", counted), suppress(TimeIsUp):
        for each in runpy.run_path(request["path"]).values():
            if isinstance(each, type) and each.__module__ == "<run_path>":
                unittest.defaultTestLoader.loadTestsFromTestCase(each).run(unittest.TestResult())
    return (len(moments) - 1) / (moments[-1] - moments[0])
