"""The base classes of Paddle's test/ir/inference. They hand programs over and run none."""

import enum
import functools
import unittest
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from typing import Any

from fuzzsvc.autoscan.child import predictor_config
from fuzzsvc.autoscan.child.conversion import Unrepresentable
from fuzzsvc.autoscan.child.dialect.program_config import OpConfig, ProgramConfig
from fuzzsvc.autoscan.child.predictor_config import PredictorConfig, noted
from fuzzsvc.autoscan.child.turns import NO_CPU, Draw, Unusable, running_test
from fuzzsvc.ir import program as ir
from fuzzsvc.ir.case import Case, OwnConfiguration, Pruned

Teller = Callable[[ProgramConfig, Any], bool]


class IgnoreReasons(enum.Enum):
    TRT_NOT_IMPLEMENTED = enum.auto()
    TRT_NOT_SUPPORT = enum.auto()
    PASS_ACCURACY_ERROR = enum.auto()
    ONEDNN_ACCURACY_ERROR = MKLDNN_ACCURACY_ERROR = enum.auto()
    CUTLASS_ACCURACY_ERROR = enum.auto()


class AutoScanTest(unittest.TestCase):
    # A test file defines these.
    sample_program_configs: Callable[..., Iterable[ProgramConfig]]
    # Each item is a configuration, the ops after fusion (in pass tests only), and (atol, rtol).
    sample_predictor_configs: Callable[[ProgramConfig], Iterable[Sequence[Any]]]

    def __init__(self, *arguments: Any, **keywords: Any) -> None:
        super().__init__(*arguments, **keywords)
        self.ignore_cases: list[tuple[Teller, IgnoreReasons, str]] = []
        self.passes: Sequence[str] = []  # Expected ops are those right after the last of these.

    def is_program_valid(self, program_config: ProgramConfig) -> bool:
        return True

    def add_ignore_check_case(self, teller: Teller, reason: IgnoreReasons, note: str) -> None:
        self.ignore_cases.append((teller, reason, note))

    def generate_op_config(self, ops_config: list[dict[str, Any]]) -> list[OpConfig]:
        return [
            OpConfig(
                op["op_type"],
                op["op_inputs"],
                op["op_outputs"],
                op["op_attrs"],
                outputs_dtype=op.get("outputs_dtype"),
            )
            for op in ops_config
        ]

    def create_inference_config(
        self,
        passes: Sequence[str] | None = None,
        use_gpu: bool = False,
        use_onednn: bool = False,
        use_xpu: bool = False,
        ir_optim: bool | None = None,
        use_mkldnn: bool = False,
    ) -> PredictorConfig:
        config = PredictorConfig()
        config.device = "GPU" if use_gpu else "XPU" if use_xpu else None
        if not (use_onednn or use_mkldnn):
            config.disable_onednn()
        if ir_optim is not None:
            config.switch_ir_optim(ir_optim)
        if passes is not None:
            config.pass_builder().set_passes(passes)
            self.passes = passes
        return config

    def create_trt_inference_config(self) -> PredictorConfig:
        config = PredictorConfig()
        config.enable_use_gpu()
        return config

    def run_test(self, quant: bool = False, *arguments: Any, **keywords: Any) -> None:
        self._hand_over(self.sample_program_configs(*arguments, **keywords), quant)

    def _hand_over(self, sources: Iterable[ProgramConfig], quant: bool) -> None:
        if quant:
            self.skipTest("quant=True needs a GPU")
        for source in sources:
            try:
                draw = self._case(source)
            except Unrepresentable as error:
                draw = error.draw
            running_test().hand_over(draw)

    def _case(self, source: ProgramConfig) -> Draw:
        if not self.is_program_valid(source):
            return Pruned("is_program_valid")
        converted = functools.cache(source.converted)  # Only if the CPU has a use for it.
        own, skipped, ignored = [], [], []
        for config, *expected, (absolute, relative) in self.sample_predictor_configs(source):
            if obstacle := _obstacle(config):
                skipped.append(obstacle)
                continue
            dropped = predictor_config.dropped_passes(config)
            skipped += [f"{name}, a pass that Paddle drops with oneDNN off" for name in dropped]
            notes = [note for teller, _, note in self.ignore_cases if teller(source, config)]
            ignored += notes
            tolerant = replace(
                converted(), tolerance=ir.Tolerance(float(absolute), float(relative))
            )
            expected_ops = expected[0] if expected and not notes else None
            own.append(self._configuration(tolerant, config, expected_ops))
        if not own:
            needs = " or ".join(dict.fromkeys(skipped)) or "no predictor"
            return Unusable(NO_CPU, f"its configurations need {needs}")
        program, own = _shared_program(converted(), own)
        reason = " ".join(ignored[0].split()) or "no note" if ignored else None
        return Case(program, False, tuple(own), reason, tuple(skipped))

    def _configuration(
        self, program: ir.ProgramConfig, config: Any, expected_ops: Sequence[str] | None
    ) -> OwnConfiguration:
        settings = predictor_config.settings_of(config)
        program = replace(program, settings=settings, precision=noted(config, "precision"))
        pipeline = predictor_config.pipeline_of(config)
        if expected_ops is None or not self.passes:
            return OwnConfiguration(pipeline, program)
        last_pass = predictor_config.current_name(self.passes[-1])
        return OwnConfiguration(pipeline, program, tuple(expected_ops), last_pass)


def _obstacle(config: Any) -> str | None:
    """What a configuration needs and this build lacks."""
    if device := noted(config, "device"):
        return str(device)
    names = predictor_config.passes_of(config)
    missing = (name for name in names if not predictor_config.is_registered(name))
    return next((f"{name}, a pass that this Paddle lacks" for name in missing), None)


def _shared_program(
    program: ir.ProgramConfig, configurations: list[OwnConfiguration]
) -> tuple[ir.ProgramConfig, list[OwnConfiguration]]:
    """The program for the job's pipelines, under the loosest tolerance that the file declares.

    A configuration that adds nothing gets the very same object, which spares the loop a run.
    """
    tolerances = [own.program.tolerance for own in configurations]
    loosest = ir.Tolerance(
        max(each.absolute for each in tolerances), max(each.relative for each in tolerances)
    )
    shared = replace(program, tolerance=loosest)
    usual = (shared.settings, shared.precision, loosest)
    return shared, [
        replace(own, program=shared)
        if (own.program.settings, own.program.precision, own.program.tolerance) == usual
        else own
        for own in configurations
    ]


class OnednnAutoScanTest(AutoScanTest):
    pass


class PirOnednnAutoScanTest(OnednnAutoScanTest):
    def _configuration(
        self, program: ir.ProgramConfig, config: Any, expected_ops: Sequence[str] | None
    ) -> OwnConfiguration:
        config.enable_new_ir(True)
        return super()._configuration(program, config, expected_ops)


class PassAutoScanTest(AutoScanTest):
    sample_program_config: Callable[[Any], ProgramConfig]

    def add_ignore_pass_case(self) -> None:
        """A test file calls `add_ignore_check_case` from here."""

    def run_and_statistics(
        self, quant: bool = False, *budget: Any, passes: Sequence[str] = (), **_budget: Any
    ) -> None:
        """The job's budget replaces the file's."""
        self.passes = passes or next(iter(budget[4:]), ())
        self.add_ignore_pass_case()
        running_test().for_each_example(
            self.sample_program_config, lambda source: self.run_test(quant, prog_configs=[source])
        )

    run_and_statis = run_and_statistics

    def run_test(self, quant: bool = False, prog_configs: Any = (), *_: Any, **__: Any) -> None:
        self._hand_over(prog_configs, quant)


@unittest.skip("it needs TensorRT")
class TrtLayerAutoScanTest(AutoScanTest):
    pass


@unittest.skip("it needs CUTLASS")
class CutlassAutoScanTest(AutoScanTest):
    pass
