"""Writes tests that Paddle's own runner collects. Each fails while the fault shows."""

import re
from collections.abc import Sequence

import numpy as np

from fuzzsvc.formats.python_source import to_source
from fuzzsvc.ir.program import ProgramConfig
from fuzzsvc.report.reproduction.rendering import render
from fuzzsvc.report.reproduction.scripts import MAIN_GUARD, PREAMBLE, Claim

BASE_IMPORT = "from pass_test import PassTest"
USUAL_TOLERANCE = 1e-5  # PassTest's own.
CASE = f"""class TestPredictor(unittest.TestCase):
    def test_the_fault_is_gone(self):
        status = main()
        if status == 2:
            self.skipTest("this build or CPU cannot run it")
        self.assertEqual(status, 0, "the predictor fails: see the FAULT line of the output")

{MAIN_GUARD}
    unittest.main()
"""


def unit_test(script: str) -> str:
    """Any script will do, since all have a `main` that returns their status."""
    body = script.rpartition(MAIN_GUARD)[0].replace(f"{PREAMBLE}\n", "", 1)
    return re.sub(r"(?m)^import .*", r"\g<0>, unittest", body, count=1) + CASE


def pass_test(program: ProgramConfig, passes: Sequence[str], claim: Claim) -> str:
    """Raises NoNativeForm."""
    source = to_source(program)
    allowed = [float(np.max(each, initial=0)) for run in claim.allowed for each in run]
    return render(
        "pass_test",
        claim=claim,
        source=source,
        # An export makes parameters of these, and passes match nothing else as a weight.
        layer=source.layer.replace("paddle.to_tensor(", "parameter("),
        passes=passes,
        tolerance=max([USUAL_TOLERANCE, *allowed]),
        base_import=BASE_IMPORT,
    )


def runnable(pass_test: str) -> str:
    """With a base class of ours, whose last `STAGE:` line says how the test ended."""
    return pass_test.replace(f"\n{BASE_IMPORT}\n", f"\n{render('pass_test_base')}\n", 1)
