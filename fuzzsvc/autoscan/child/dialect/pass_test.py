"""Stands in for `pass_test`, the base of Paddle's test/ir/pir/fused_pass. It runs no pass."""

import unittest
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Any

import paddle

from fuzzsvc.autoscan.child.conversion import Unrepresentable
from fuzzsvc.autoscan.child.failures import describe
from fuzzsvc.autoscan.child.saving import program_of
from fuzzsvc.autoscan.child.turns import NO_CPU, Draw, Unusable, running_test
from fuzzsvc.ir.case import Case, OwnConfiguration
from fuzzsvc.ir.program import ProgramConfig, Settings, Tolerance
from fuzzsvc.runner.child.pir_passes import registered_name

BF16_WORDS = ("bf16", "bfloat16")  # In the name of each pass that lowers the precision.


class PassTest(unittest.TestCase):
    # A test file defines it. Each item is (main, startup), and whether they are of the old IR.
    sample_program: Callable[[], Iterable[tuple[Sequence[Any], bool]]]

    runs_once = True  # Its programs are fixed, and only their data would change.
    feeds: Mapping[str, Any] | None = None
    fetch_list: Sequence[Any] | None = None
    pir_program = None
    skip_accuracy_verification = False
    valid_op_map: dict[str, int]
    pass_attr_list: list[Mapping[str, Mapping[str, Any]]]
    pass_list: list[str] | str  # What older files set.
    places: list[Any]

    @classmethod
    def setUpClass(cls) -> None:
        cls.valid_op_map, cls.pass_attr_list, cls.pass_list, cls.places = {}, [], [], []

    def check_pass_correct(self, atol: float = 1e-5, rtol: float = 1e-5) -> None:
        test = running_test()
        if not any(isinstance(place, paddle.CPUPlace) for place in self.places):
            test.hand_over(Unusable(NO_CPU, "its places hold no CPUPlace"))
            return
        paddle.seed(test.new_seed())  # For the parameters.
        for (main, startup), is_old_ir in self.sample_program():
            if is_old_ir:
                test.hand_over(Unusable("old-ir", "its programs are of the old IR"))
            else:
                test.hand_over(self._draw(main, startup, Tolerance(float(atol), float(rtol))))

    def _draw(self, main: Any, startup: Any, tolerance: Tolerance) -> Draw:
        fetched = self.fetch_list or main.list_vars()[-1:]
        try:
            program = program_of(main, startup, self.feeds or {}, fetched)
        except Unrepresentable as error:
            return error.draw
        except Exception as error:
            return Unusable("not-saved", f"saving its program raised {describe(error)}", True)
        return self._case(replace(program, tolerance=tolerance))

    def _case(self, program: ProgramConfig) -> Case:
        asked = [pair for item in self.pass_attr_list for pair in item.items()]
        older = [self.pass_list] if isinstance(self.pass_list, str) else self.pass_list
        asked += [(name, {}) for name in older]
        obstacles = tuple(filter(None, (_obstacle(*pair) for pair in asked)))
        if obstacles or not asked:
            return Case(program, skipped_configurations=obstacles, is_seed=True)
        passes = tuple(registered_name(name) or name for name, _ in asked)
        in_bf16 = any(word in name for name in passes for word in BF16_WORDS)
        own = OwnConfiguration(
            "pir",
            replace(
                program,
                settings=Settings(pir_passes=passes),
                precision="bf16" if in_bf16 else "fp32",
            ),
            expected_counts=dict(self.valid_op_map),
            expected_after=passes[-1],
            expected_by=type(self).__name__,
            judged=not self.skip_accuracy_verification,
        )
        return Case(program, own_configurations=(own,), is_seed=True)


def _obstacle(name: str, attributes: Mapping[str, Any] | None) -> str | None:
    if not registered_name(name):
        return f"{name}, a pass that this Paddle lacks"
    return f"{name} with attributes, which a predictor cannot give it" if attributes else None
