"""What the commands that run a job have in common: progress, report and exit status."""

import sys
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from fuzzsvc.cli import printing
from fuzzsvc.cli.errors import FindingsExit
from fuzzsvc.cli.model_text import model_lines
from fuzzsvc.cli.subjects import Subjects
from fuzzsvc.jobs import installations, logs, notifications
from fuzzsvc.jobs.local import LocalJob, Watcher
from fuzzsvc.runner.sandbox import Sandbox
from fuzzsvc.settings import Settings
from fuzzsvc.store.database import open_database
from fuzzsvc.store.requests import DEFAULT_MODEL_DURATION, MAX_DURATION, CommandTemplate
from fuzzsvc.store.views import JobDetail, JobSummary, JobVerdict, Report, json_text

REASONS_SHOWN = 5


class Command:
    def __init__(
        self,
        began: float,
        build: str | None,
        as_json: bool,
        junit: Path | None = None,
        owns_process: bool = True,
    ) -> None:
        self.began = began
        self.as_json = as_json
        self.junit = junit
        self.settings = Settings()
        if owns_process:
            logs.configure("DEBUG" if self.settings.log_level == "DEBUG" else "WARNING")
        self.installation = installations.find(self.settings.builds_folder, build)
        notifications.check_destinations(self.settings)
        if junit:  # Better to fail now than after an hour's run.
            junit.parent.mkdir(parents=True, exist_ok=True)
            junit.touch()

    def new_job(self) -> LocalJob:
        self.database = open_database(self.settings.database_url)
        return LocalJob(self.settings, self.database, self.installation, self.began)

    def check(
        self, template: CommandTemplate, subjects: Subjects, sandbox: Sandbox | None = None
    ) -> JobDetail:
        if subjects.models and not template.duration:
            duration = min(DEFAULT_MODEL_DURATION * len(subjects.models), MAX_DURATION)
            template = template.model_copy(update={"duration": duration})
        job = self.new_job()
        job.start(template, "check", programs=subjects.programs, models=subjects.models)
        return self.follow(job, sandbox)

    def follow(self, job: LocalJob, sandbox: Sandbox | None = None) -> JobDetail:
        with _progress_line() as watch:
            detail = job.run(watch, sandbox)
        if detail.new_count or detail.regressed_count:
            notifications.send(self.database, self.settings, detail.id)
        return detail

    def conclude(self, job: JobDetail) -> None:
        report, verdict = job.report, job.verdict
        assert verdict
        if self.junit:
            from fuzzsvc.cli.junit import write_junit

            write_junit(report, self.junit)
        if self.as_json:
            print(json_text(report, indent=None), flush=True)
        else:
            _print_report(job, verdict)
        for words in _complaints(job, verdict):
            print(printing.harmless(": ".join(filter(None, words))), file=sys.stderr)
        if verdict.result == "failed":
            raise FindingsExit
        if verdict.result == "undecided":
            sys.exit(2)


def _complaints(job: JobDetail, verdict: JobVerdict) -> Iterator[tuple[str, str, str]]:
    notices = job.report.notices
    yield from ((each.level, each.target, each.text) for each in notices)
    for label, reasons in job.report.unjudged.items() if job.kind == "check" else ():
        yield from (("warning", label, reason) for reason in reasons)
    for doubt in verdict.doubts:
        if not any(doubt.text.endswith(each.text) for each in notices):
            yield "error", "", doubt.text


@contextmanager
def _progress_line() -> Iterator[Watcher]:
    if not sys.stderr.isatty():
        yield lambda job: None
        return
    from rich.console import Console
    from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn

    # Drawn only when told, since a thread of its own must not exist when workers are forked.
    columns = (BarColumn(20), TaskProgressColumn(), TextColumn("{task.description}", markup=False))
    console = Console(stderr=True)
    options = {"auto_refresh": False, "redirect_stdout": False, "redirect_stderr": False}
    with Progress(*columns, console=console, transient=True, **options) as progress:  # type: ignore[arg-type]
        task = progress.add_task("starting Paddle", total=1)

        def watch(job: JobSummary) -> None:
            text = (
                f"{job.seconds:.0f} s  {job.counts.checked:,} checked  {job.counts.failed:,} failed"
                f"  {job.finding_count} findings ({job.new_count} new)"
            )
            if job.activity:
                text = f"{job.seconds:.0f} s  {printing.harmless(job.activity)}"
            progress.update(task, completed=job.progress, description=text, refresh=True)

        yield watch


def _print_report(job: JobDetail, verdict: JobVerdict) -> None:
    report = job.report
    for model in report.models:
        print(printing.harmless("\n".join(model_lines(model))), end="\n\n")
    for finding in report.findings:
        lines = [
            f"#{finding.id} [{printing.standing(finding)}] {finding.title}",
            f"{', '.join(finding.symptoms)} on {', '.join(finding.pipelines)};"
            f" reach: {finding.reach}; blame: {printing.blame(finding)}",
            f"hit by: {printing.first_few(list(finding.targets))}" if finding.targets else "",
            *(
                f"workaround on {name}: {line}"
                for name, line in finding.workarounds.items()
                if line
            ),
        ]
        print(printing.harmless("\n    ".join(filter(None, lines))))
    for target, failures in report.untriaged.items():
        for how, count in failures.items():
            times = f" ({count:,} programs)" if count > 1 else ""
            print(printing.harmless(f"{target}: {how}, not yet reduced{times}"))
    only_models = report.models and len(report.models) == report.counts.generated
    for line in () if only_models else _totals(report, with_reasons=job.kind == "fuzz"):
        print(printing.harmless(line))
    ending = {"cancelled": ", stopped early", "failed": ", failed"}.get(job.state, "")
    seed = f", seed {report.seed}" if job.kind == "fuzz" else ""
    print(f"{verdict.headline} in {report.seconds:.1f} s. Job {job.id}{seed}{ending}.")
    if report.findings:
        print("See one with `fuzzsvc findings show ID`, or all with `fuzzsvc serve`.")


def _totals(report: Report, with_reasons: bool) -> Iterator[str]:
    if report.findings:
        yield ""
    counts = {name: n for name, n in report.counts if n or name == "checked"}
    yield "Programs: " + ", ".join(f"{n:,} {name}" for name, n in counts.items())
    unjudged = sum(map(Counter, report.unjudged.values()), Counter[str]())
    for reason, n in unjudged.most_common(REASONS_SHOWN) if with_reasons else ():
        yield f"No verdict on some pipeline: {reason} ({n:,})"
    if report.pruned_by:
        rules = sorted(report.pruned_by.items(), key=lambda item: -item[1])
        yield "Pruned by: " + ", ".join(f"{rule} {n:,}" for rule, n in rules)
    if passes := report.coverage.passes:
        fired = ", ".join(f"{len(names)} on {pipeline}" for pipeline, names in passes.items())
        yield f"Reached: {len(report.coverage.ops)} ops; passes: {fired}"
    for heading, by_target in (
        ("Ignored", report.ignored),
        ("Skipped", report.skipped),
        ("Missed fusion", report.missed_fusions),
    ):
        for target, reasons in by_target.items():
            yield from (f"{heading} in {target}: {why} ({n:,})" for why, n in reasons.items())
