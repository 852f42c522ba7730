"""Finding test files, and what a broken one costs."""

import os
import sys

import pytest

from fuzzsvc.autoscan import files
from fuzzsvc.autoscan.files import (
    AutoScanError,
    AutoScanFile,
    NothingToRun,
    auto_scan_files,
    is_auto_scan_file,
)
from fuzzsvc.ir.writing import to_json


def test_a_folder_gives_its_test_files_without_running_any(write, tmp_path):
    (tmp_path / "below").mkdir()
    write(f"open({str(tmp_path / 'ran')!r}, 'w')", "test_b.py")
    write("this is no Python", "below/test_a.py")
    (tmp_path / "helper.py").write_text("class Helper: pass  # not from auto_scan_test")
    (tmp_path / "forwarder.py").write_text("from auto_scan_test import SkipReasons")

    found = auto_scan_files(tmp_path)

    assert [file.name for file in found] == ["below/test_a", "test_b"]
    assert all(file.path.name in file.description for file in found)
    assert not (tmp_path / "ran").exists()


def test_the_source_shows_what_a_file_aims_at(samples):
    fusion, net, single = auto_scan_files(samples)
    assert (fusion.ops, fusion.passes) == (
        ("conv2d", "relu"),
        ("conv_activation_mkldnn_fuse_pass",),
    )
    assert (net.ops, single.ops) == (("matmul_v2",), ("softmax",))


@pytest.mark.parametrize(
    ("name", "message"),
    [("missing.py", "no such file"), ("plain.py", "is no auto-scan"), (".", "holds no auto-scan")],
)
def test_other_paths_are_refused(tmp_path, name, message):
    (tmp_path / "plain.py").write_text("import unittest")
    with pytest.raises(AutoScanError, match=message):
        auto_scan_files(tmp_path / name)


def test_a_file_saved_on_windows_gives_the_same_programs(samples, tmp_path, cases):
    clean = samples / "conv_relu_pass.py"
    saved = tmp_path / "My Test.PY"
    saved.write_text(clean.read_text(), encoding="utf-8-sig", newline="\r\n")

    assert is_auto_scan_file(saved)
    first, second = ([to_json(case.program) for case in cases(each, 3)] for each in (clean, saved))
    assert first == second


def test_our_modules_win_but_other_neighbours_load_and_the_folder_stays_clean(
    write, tmp_path, cases
):
    for name in ("auto_scan_test", "program_config", "onnxbase"):
        (tmp_path / f"{name}.py").write_text("raise RuntimeError('the neighbour was loaded')")
    (tmp_path / "sizes.py").write_text("WIDTH = 13")
    path = write("""
        import onnxbase, sizes
        from op_test import OpTestTool
        print("chatter" * 100_000)

        @OpTestTool.skip_if_not_cpu()
        class Test(Relu):
            test = Relu.go
            def data(self, draw):
                return np.random.random(sizes.WIDTH)
    """)
    before = sorted(tmp_path.iterdir())

    (case,) = cases(path, 1)

    assert case.program.inputs["x"].shape == (13,)
    assert sorted(tmp_path.iterdir()) == before
    assert not {"auto_scan_test", "program_config", "sizes"} & sys.modules.keys()


def in_a_test(statement):
    return f"class Test(Relu):\n    test = Relu.go\n    def data(self, draw):\n        {statement}"


@pytest.mark.parametrize(
    ("source", "message"),
    [
        ("def (", r"loading it raised SyntaxError.*line 20"),
        ("import no_such_module", "ModuleNotFoundError at line 20.*no_such_module"),
        ("raise SystemExit(3)", "loading it raised SystemExit"),
        ("print('last words', flush=True); os.abort()", "ended with SIGABRT.*last words"),
        ("", "no test method"),
        ("Relu().go()", "ran on import"),
        (in_a_test("{}['key']"), "Test.test raised KeyError at line 23: 'key'"),
        (in_a_test("os._exit(7)"), "exit status 7"),
        (in_a_test("raise SystemExit"), "Test.test raised SystemExit"),
        (in_a_test("bytearray(2**33)"), "MemoryError"),
    ],
)
def test_a_broken_file_gets_a_clear_error(write, draw, source, message):
    with pytest.raises(AutoScanError, match=f"^test_sample.py: .*{message}") as raised:
        draw(write(source), 1)
    assert not isinstance(raised.value, NothingToRun)


def test_a_hang_costs_only_that_file(write, cases, monkeypatch):
    sound = write()
    assert cases(sound, 1)
    with monkeypatch.context() as patch:
        patch.setattr(files, "TIME_LIMIT_SECONDS", 1)
        with pytest.raises(AutoScanError, match="hung"):
            cases(write("time.sleep(600)", "test_hang.py"), 1)
    assert cases(sound, 1)


def test_closing_the_stream_ends_the_process(write):
    stream = AutoScanFile(write(in_a_test("return np.array([os.getpid()])"))).cases(0)
    pid = int(next(stream).program.inputs["x"].data[0])
    assert pid != os.getpid()
    os.kill(pid, 0)

    stream.close()

    with pytest.raises(ProcessLookupError):
        os.kill(pid, 0)
