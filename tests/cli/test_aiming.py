"""`--op` and `--pass`."""


def test_a_run_reaches_the_op_that_it_names(command):
    report = command("run", "--op", "atanh", "--max-programs", 1, "--seed", 1, "--json").json
    assert list(report["targets"]) == ["op:atanh"]
    assert report["coverage"]["ops"]["atanh"] == 1
    assert report["verdict"]["doubts"] == []


def test_a_run_that_cannot_reach_a_pass_has_no_verdict_and_says_why(command):
    name = "repeated_fc_relu_fuse_pass"
    ending = command("run", "--pass", name, "--pipeline", "pir", "--max-programs", 1, "--seed", 1)
    assert ending.status == 2
    assert f"{name} was not reached: pir does not list it" in ending.err


def test_an_unknown_op_is_refused(command):
    for words in (["run"], ["campaigns", "create", "nightly", "--cron", "0 2 * * *"]):
        ending = command(*words, "--op", "cumsun")
        assert (ending.status, "did you mean cumsum" in ending.err) == (2, True)


def test_a_campaign_keeps_its_ops_and_passes(command):
    aims = "--op", "cumsum", "--pass", "fc_fuse_pass"
    command("campaigns", "create", "nightly", "--cron", "0 2 * * *", *aims)
    job = command("campaigns", "run", "nightly", "--json").json
    assert (job["request"]["ops"], job["request"]["passes"]) == (["cumsum"], ["fc_fuse_pass"])
