from xml.etree import ElementTree

import pytest

from fuzzsvc.cli.junit import write_junit
from fuzzsvc.store.views import Doubt, JobVerdict, NoticeView, Report, ReportedFinding
from fuzzsvc.triage.records.diagnosis import Blame


def finding(number, target, title="wrong value", new=False, regressed=False):
    return ReportedFinding.model_construct(
        id=number,
        title=title,
        state="new",
        reach="default",
        symptoms=["wrong-value"],
        pipelines=["pir"],
        blame=Blame(passes=["a_fuse_pass"], ops=[]),
        new=new,
        regressed=regressed,
        targets={target: 1},
    )


@pytest.fixture
def written(tmp_path):
    def written(counted=(), doubts=(), **fields):
        verdict = JobVerdict(result="failed", headline="", findings=counted, doubts=doubts)
        path = tmp_path / "new folder" / "report.xml"
        write_junit(Report(job_id=1, seed=5, verdict=verdict, **fields), path)
        return ElementTree.parse(path).find("testsuite")

    return written


def verdicts(suite):
    return {
        case.get("name"): [part.tag for part in case if part.tag != "system-out"]
        for case in suite.iter("testcase")
    }


@pytest.mark.parametrize(("counted", "known"), [([1, 2, 3], ["failure"]), ([1, 3], [])])
def test_each_target_gets_one_verdict(written, counted, known):
    suite = written(
        counted,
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


def test_what_has_no_verdict_is_an_error_of_its_file_and_of_the_job(written):
    suite = written(
        doubts=[Doubt(kind="unjudged", text="1 of 3 programs could not be judged")],
        targets={"sound": {"checked": 1}, "bf16": {"unsupported": 1}, "slow": {"checked": 1}},
        unjudged={"bf16": {"bf16 needs a CPU with AVX-512": 1}},
        untriaged={"slow": {"fails on pir (error)": 1}},
    )
    assert verdicts(suite) == {"job": ["error"], "sound": [], "bf16": ["error"], "slow": ["error"]}
    message = suite.find("testcase[@name='slow']/error").get("message")
    assert message == "fails on pir (error), not yet reduced"


def test_any_text_gives_well_formed_xml(written):
    suite = written([1], findings=[finding(1, "<a&b>", title='"]]> 张量 \x00\x1b\ud800')])
    assert verdicts(suite) == {"<a&b>": ["failure"]}
    assert suite.find("testcase/failure").get("message") == 'finding 1: "]]> 张量 ' + "\ufffd" * 3
