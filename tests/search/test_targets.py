import re
import subprocess
import sys
from itertools import islice
from pathlib import Path

import pytest

from fuzzsvc.ir.case import Case, Pruned
from fuzzsvc.ir.writing import to_json
from fuzzsvc.search.targets import TargetError, load_targets

GUIDE = Path(__file__).parents[2] / "docs" / "targets.md"
HEADER = "from fuzzsvc.search.targets import target\n"
SOUND = HEADER + "@target\ndef mine(builder):\n    return builder.grow('relu')\n"


def catalog_of(folder, **files):
    for name, text in files.items():
        (folder / f"{name}.py").write_bytes(text.encode())
    return load_targets([folder])


def sample(target, seed=0, count=30):
    cases = islice(target.cases(seed), count)
    return [to_json(case.program) for case in cases if isinstance(case, Case)]


def test_our_own_files_load_and_describe_themselves():
    catalog = load_targets()
    assert catalog.errors == {}
    assert all(each.description for each in catalog.targets.values())


def test_loading_and_drawing_import_neither_paddle_nor_hypothesis():
    script = (
        "import sys; from fuzzsvc.search.targets import load_targets;"
        "[next(each.cases(0)) for each in load_targets().targets.values()];"
        "print({'paddle', 'hypothesis'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", script], text=True) == "set()\n"


def test_a_seed_gives_the_same_programs_in_every_process(monkeypatch):
    script = (
        "from itertools import islice; from fuzzsvc.search.targets import load_targets;"
        "[print(*islice(each.cases(7), 20)) for each in load_targets().targets.values()]"
    )
    printed = set()
    for hash_seed in ("1", "2"):
        monkeypatch.setenv("PYTHONHASHSEED", hash_seed)
        printed.add(subprocess.check_output([sys.executable, "-c", script]))
    assert len(printed) == 1
    graph = load_targets().targets["graph"]
    assert sample(graph, 1) != sample(graph, 2)


@pytest.mark.parametrize("source", re.findall(r"```python\n(.*?)```", GUIDE.read_text(), re.DOTALL))
def test_the_examples_in_the_guide_work(tmp_path, source):
    catalog = catalog_of(tmp_path, example=source)
    (name,) = catalog.targets.keys() - load_targets().targets.keys()
    assert len(source.splitlines()) <= 20
    programs = sample(catalog.targets[name], count=120)
    assert len(programs) > 100
    assert programs == sample(catalog.targets[name], count=120)
    assert programs != sample(catalog.targets[name], seed=1, count=120)


@pytest.mark.parametrize(
    ("text", "why"),
    [
        ("def broken(:\n", r"SyntaxError.*bad\.py, line 1"),
        ("\nimport no_such_module\n", r"no_such_module.*bad\.py, line 2"),
        ("raise SystemExit(0)\n", "it calls exit"),
        ("print('hello')\n", "defines no target"),
        (SOUND.replace("mine", "graph"), "another target is named 'graph'"),
    ],
)
def test_a_broken_file_says_why_and_stops_nothing_else(tmp_path, capsys, text, why):
    catalog = catalog_of(tmp_path, bad=text, good=SOUND)
    assert re.search(why, catalog.errors[str(tmp_path / "bad.py")])
    assert sample(catalog.targets["mine"])
    assert catalog.targets["graph"] is load_targets().targets["graph"]
    assert capsys.readouterr().out == ""


@pytest.mark.parametrize(
    ("body", "why"),
    [
        ("1 / 0", r"ZeroDivisionError.*bad\.py, line 4"),
        ("raise SystemExit", "it calls exit"),
        ("builder.grow('rellu')", "draws no valid program.*did you mean relu"),
        ("pass", "draws no valid program.*0 ops"),
    ],
)
def test_a_target_that_breaks_while_drawing_says_why(tmp_path, body, why):
    catalog = catalog_of(tmp_path, bad=f"{HEADER}@target\ndef bad(builder):\n    {body}\n")
    with pytest.raises(TargetError, match=why):
        list(catalog.targets["bad"].cases(0))


def test_a_draw_that_breaks_a_rule_is_pruned_under_its_name(tmp_path):
    clash = "builder.add('elementwise_add', X=builder.input([2]), Y=builder.input([3]))"
    catalog = catalog_of(tmp_path, clash=SOUND.replace("builder.grow('relu')", clash))
    assert next(catalog.targets["mine"].cases(0)) == Pruned("broadcast")


def test_files_load_as_windows_saves_them_and_may_share_helpers(tmp_path):
    text = "from ._shared import OP\n" + SOUND.replace("'relu'", "OP")
    catalog = catalog_of(
        tmp_path, mine="\ufeff" + text.replace("\n", "\r\n"), _shared="OP = 'tanh'"
    )
    assert catalog.errors == {}
    assert sample(catalog.targets["mine"])[0]["ops"][0]["type"] == "tanh"


def test_an_edit_is_seen_by_the_next_load(tmp_path):
    catalog_of(tmp_path, file=SOUND)
    assert "renamed" in catalog_of(tmp_path, file=SOUND.replace("mine", "renamed")).targets


def test_a_missing_folder_is_an_error(tmp_path):
    assert load_targets([tmp_path / "gone"]).errors == {
        str(tmp_path / "gone"): "it is not a folder"
    }


def test_a_test_file_becomes_a_target_without_running(tmp_path):
    test_file = "import auto_scan_test\nclass TestRelu: raise SystemExit\n"
    catalog = catalog_of(
        tmp_path, test_relu=test_file, its_helper="import paddle\nraise SystemExit"
    )
    assert catalog.errors == {}
    assert [each.name for each in catalog.select(["test_relu"])] == ["test_relu"]
    assert [each.name for each in load_targets().select([str(tmp_path)])] == ["test_relu"]


def test_select_takes_names_and_files_and_defaults_to_all(tmp_path):
    catalog = load_targets()
    (tmp_path / "file.py").write_text(SOUND)
    chosen = catalog.select(["scatter", str(tmp_path / "file.py"), "scatter"])
    assert [each.name for each in chosen] == ["scatter", "mine"]
    assert catalog.select([]) == list(catalog.targets.values())
    with pytest.raises(TargetError, match="did you mean matmul"):
        catalog.select(["MatMull"])
    with pytest.raises(TargetError, match=r"gone\.py"):
        catalog.select(["gone.py"])


def test_checking_names_never_opens_a_path(tmp_path):
    (tmp_path / "file.py").write_text(SOUND)
    with pytest.raises(TargetError, match="there is no target"):
        load_targets().check_names([str(tmp_path / "file.py")])
