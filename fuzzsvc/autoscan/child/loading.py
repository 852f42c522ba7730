"""Import a test file, with our harness modules in place of any that lie beside it."""

import contextlib
import importlib.machinery
import importlib.util
import sys
import unittest
from pathlib import Path

import paddle

from fuzzsvc.autoscan.child.dialect import (
    auto_scan_test,
    onnxbase,
    op_test,
    pass_test,
    program_config,
)
from fuzzsvc.autoscan.child.failures import FILE_MODULE
from fuzzsvc.autoscan.child.legacy_calls import restore_legacy_calls

Test = tuple[type[unittest.TestCase], str]  # A class and the name of one of its methods.


def load_tests(path: Path) -> list[Test]:
    paddle.disable_signal_handler()  # Its backtrace would bury the file's own last words.
    sys.dont_write_bytecode = True  # The user's folder stays as it is.
    restore_legacy_calls()  # Before the file binds them in turn.
    sys.argv = [str(path)]
    sys.path.insert(0, str(path.parent))
    sys.modules.update(
        auto_scan_test=auto_scan_test,
        trt_layer_auto_scan_test=auto_scan_test,
        program_config=program_config,
        onnxbase=onnxbase,
        pass_test=pass_test,
    )
    if not importlib.util.find_spec("op_test"):
        sys.modules["op_test"] = op_test
    loader = importlib.machinery.SourceFileLoader(FILE_MODULE, str(path))
    spec = importlib.util.spec_from_file_location(loader.name, path, loader=loader)
    assert spec
    module = sys.modules[loader.name] = importlib.util.module_from_spec(spec)
    with contextlib.chdir(path.parent):  # Paddle's files add relative paths to sys.path.
        loader.exec_module(module)
    harness_classes = (
        auto_scan_test.AutoScanTest,
        auto_scan_test.OPConvertAutoScanTest,
        pass_test.PassTest,
    )
    return [
        (member, method)
        for member in vars(module).values()
        if isinstance(member, type)
        and issubclass(member, harness_classes)
        and member.__module__ == module.__name__
        for method in unittest.defaultTestLoader.getTestCaseNames(member)
    ]
