"""Stands in for `auto_scan_test`, a name that both Paddle and Paddle2ONNX use."""

from fuzzsvc.autoscan.child.dialect.convert_tests import BaseNet, OPConvertAutoScanTest
from fuzzsvc.autoscan.child.dialect.inference_tests import (
    AutoScanTest,
    CutlassAutoScanTest,
    IgnoreReasons,
    OnednnAutoScanTest,
    PassAutoScanTest,
    PirOnednnAutoScanTest,
    TrtLayerAutoScanTest,
)

MkldnnAutoScanTest = OnednnAutoScanTest
PirMkldnnAutoScanTest = PirOnednnAutoScanTest
SkipReasons = IgnoreReasons

__all__ = [
    "AutoScanTest",
    "BaseNet",
    "CutlassAutoScanTest",
    "IgnoreReasons",
    "MkldnnAutoScanTest",
    "OPConvertAutoScanTest",
    "OnednnAutoScanTest",
    "PassAutoScanTest",
    "PirMkldnnAutoScanTest",
    "PirOnednnAutoScanTest",
    "SkipReasons",
    "TrtLayerAutoScanTest",
]
