from xml.etree import ElementTree

import pytest

from fuzzsvc.cli.junit import write_junit
from fuzzsvc.store.views import NoticeView, Report, ReportedFinding
from fuzzsvc.triage.diagnosis import Blame


def finding(number, target, title="wrong value", new=False, regressed=False):
    return ReportedFinding.model_construct(
        id=number,
        title=title,
        symptoms=["wrong-value"],
        pipelines=["pir"],
        blame=Blame(passes=["a_fuse_pass"], ops=[]),
        new=new,
        regressed=regressed,
        targets={target: 1},
    )


@pytest.fixture
def written(tmp_path):
    def written(fail_on="any", **fields):
        path = tmp_path / "new folder" / "report.xml"
        write_junit(Report(job_id=1, seed=5, **fields), path, fail_on)
        return ElementTree.parse(path).find("testsuite")

    return written


def verdicts(suite):
    return {
        case.get("name"): [part.tag for part in case if part.tag != "system-out"]
        for case in suite.iter("testcase")
    }


@pytest.mark.parametrize(("fail_on", "known"), [("any", ["failure"]), ("new", [])])
def test_each_target_gets_one_verdict(written, fail_on, known):
    suite = written(
        fail_on,
        targets={name: {"checked": 9} for name in ("sound", "new", "known", "back")},
        findings=[
            finding(1, "new", new=True),
            finding(2, "known"),
            finding(3, "back", regressed=True),
        ],
        notices=[
            NoticeView(level="error", target="broken", text="it hung"),
            NoticeView(level="warning", target="gpu", text="nothing to run"),
        ],
    )

    assert verdicts(suite) == {
        "sound": [],
        "new": ["failure"],
        "known": known,
        "back": ["failure"],
        "broken": ["error"],
        "gpu": ["skipped"],
    }
    totals = [int(suite.get(name)) for name in ("tests", "failures", "errors", "skipped")]
    assert totals == [6, 2 + len(known), 1, 1]
    assert "finding 2" in "".join(suite.find("testcase[@name='known']").itertext())


def test_what_was_ignored_skipped_or_not_fused_is_shown(written):
    suite = written(
        targets={"file": {"checked": 3}},
        ignored={"file": {"NHWC is wrong": 2}},
        skipped={"file": {"GPU": 3}},
        missed_fusions={"file": {"conv2d stayed": 1}},
    )
    assert suite.findtext("testcase/system-out").splitlines()[1:] == [
        "ignored mismatch (2x): NHWC is wrong",
        "skipped configuration (3x): GPU",
        "missed fusion (1x): conv2d stayed",
    ]


def test_any_text_gives_well_formed_xml(written):
    suite = written(findings=[finding(1, "<a&b>", title='"]]> 张量 \x00\x1b\ud800')])
    assert verdicts(suite) == {"<a&b>": ["failure"]}
    assert suite.find("testcase/failure").get("message") == 'finding 1: "]]> 张量 ' + "\ufffd" * 3
