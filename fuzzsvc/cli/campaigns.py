"""`campaigns`. A running server starts their runs."""

from typing import TYPE_CHECKING, Annotated, Any

import typer
from typer import Argument, Option

from fuzzsvc.cli import options

if TYPE_CHECKING:
    from fuzzsvc.jobs.service import Service
    from fuzzsvc.store.views import CampaignView

app = typer.Typer(help="Jobs that run on a schedule.")

Which = Annotated[str, Argument(metavar="CAMPAIGN", help="Its name or id.")]
CRON = Option(help='Five fields, such as "0 2 * * *".')
TIMEZONE = Option(help="Such as Asia/Shanghai.")
Targets = Annotated[
    list[str] | None, Option("--target", metavar="NAME", help="May be repeated. Default: all.")
]
Priority = Annotated[int | None, Option(metavar="N", help="From -100 to 100; higher goes first.")]


@app.command()
def create(
    name: str,
    cron: Annotated[str, CRON],
    timezone: Annotated[str, TIMEZONE] = "UTC",
    targets: Targets = None,
    ops: options.Ops = None,
    passes: options.Passes = None,
    duration: options.Duration = None,
    max_programs: options.MaxPrograms = None,
    seed: options.Seed = None,
    pipelines: options.Pipelines = None,
    build: options.Build = None,
    priority: Priority = None,
    as_json: options.Json = False,
) -> None:
    """Create a campaign."""
    job = _job_fields(locals())
    from fuzzsvc.store.requests import CampaignRequest

    fields = {"name": name, "cron": cron, "timezone": timezone, "job": job}
    request = CampaignRequest.model_validate(fields)
    _show(_service().create_campaign(request), as_json)


@app.command()
def edit(
    campaign: Which,
    name: Annotated[str | None, Option(help="A new name.")] = None,
    cron: Annotated[str | None, CRON] = None,
    timezone: Annotated[str | None, TIMEZONE] = None,
    targets: Targets = None,
    ops: options.Ops = None,
    passes: options.Passes = None,
    duration: options.Duration = None,
    max_programs: options.MaxPrograms = None,
    seed: options.Seed = None,
    pipelines: options.Pipelines = None,
    build: options.Build = None,
    priority: Priority = None,
    reset_job: Annotated[
        bool, Option("--reset-job", help="Put the job's other options back to their defaults.")
    ] = False,
    as_json: options.Json = False,
) -> None:
    """Change what is given, and keep the rest."""
    given = _job_fields(locals())
    job = ({} if reset_job else _view(campaign).job.model_dump()) | given
    fields = {"name": name, "cron": cron, "timezone": timezone}
    _show(_change(campaign, **fields, job=job if given or reset_job else None), as_json)


@app.command("list")
def list_campaigns(as_json: options.Json = False) -> None:
    """List the campaigns."""
    from fuzzsvc.cli import printing, stored
    from fuzzsvc.store.jobs import campaigns
    from fuzzsvc.store.views import json_text

    with stored.reading() as session:
        listed = campaigns.every(session)
    if as_json:
        print(json_text(listed, indent=2))
        return
    rows = [(c.id, c.name, c.schedule, c.timezone, c.runs, _next_runs(c)[0]) for c in listed]
    printing.table(["Id", "Name", "Schedule", "Time zone", "Runs", "Next run"], rows)


@app.command()
def show(campaign: Which, as_json: options.Json = False) -> None:
    """Show a campaign and its next runs."""
    _show(_view(campaign), as_json)


@app.command()
def history(
    campaign: Which,
    limit: Annotated[int, Option(metavar="N")] = 50,
    as_json: options.Json = False,
) -> None:
    """List a campaign's runs, latest first."""
    from fuzzsvc.cli import printing, stored
    from fuzzsvc.store.jobs import campaigns, jobs
    from fuzzsvc.store.requests import JobQuery
    from fuzzsvc.store.views import json_text

    with stored.reading() as session:
        query = JobQuery(campaign=campaigns.find(session, campaign), limit=limit)
        runs = jobs.search(session, query).items
    if as_json:
        print(json_text(runs, indent=2))
        return
    printing.table(
        ["Job", "Created", "State", "Checked", "Findings", "New", "Regressed", "Fixed", "Note"],
        [
            (
                *(run.id, run.created_at, run.state, run.counts.checked, run.finding_count),
                *(run.new_count, run.regressed_count, run.fixed_count, run.error or run.waiting),
            )
            for run in runs
        ],
    )


@app.command()
def pause(campaign: Which) -> None:
    """Start no more runs. One that has begun goes on."""
    _change(campaign, paused=True)


@app.command()
def resume(campaign: Which) -> None:
    """Run again from the next tick on."""
    _show(_change(campaign, paused=False), as_json=False)


@app.command()
def run(campaign: Which, as_json: options.Json = False) -> None:
    """Queue a run now."""
    from fuzzsvc.store.views import json_text

    job = _service().run_campaign(_view(campaign).id)
    state = f"waits: {job.waiting}" if job.waiting else f"is {job.state}"
    print(json_text(job, indent=2) if as_json else f"Job {job.id} {state}.")


@app.command()
def delete(campaign: Which) -> None:
    """Delete a campaign. Its runs and their findings stay."""
    from fuzzsvc.cli import stored
    from fuzzsvc.store.jobs import campaigns

    with stored.writing() as session:
        campaigns.delete(session, campaigns.find(session, campaign))


def _job_fields(arguments: dict[str, Any]) -> dict[str, Any]:
    from fuzzsvc.store.requests import JobTemplate

    given = {name: arguments.get(name) for name in JobTemplate.model_fields}
    return {name: value for name, value in given.items() if value not in (None, [])}


def _service() -> "Service":
    from fuzzsvc.jobs.service import Service
    from fuzzsvc.settings import Settings

    return Service(Settings())


def _view(campaign: str) -> "CampaignView":
    from fuzzsvc.cli import stored
    from fuzzsvc.store.jobs import campaigns

    with stored.reading() as session:
        return campaigns.view(session, campaigns.find(session, campaign))


def _change(campaign: str, **fields: Any) -> "CampaignView":
    from fuzzsvc.store.requests import CampaignChange

    return _service().change_campaign(_view(campaign).id, CampaignChange(**fields))


def _next_runs(campaign: "CampaignView") -> list[object]:
    from zoneinfo import ZoneInfo

    zone = ZoneInfo(campaign.timezone)
    return [moment.astimezone(zone) for moment in campaign.next_runs] or [
        "paused" if campaign.paused else "none"
    ]


def _show(campaign: "CampaignView", as_json: bool) -> None:
    from fuzzsvc.cli import printing
    from fuzzsvc.store.views import json_text

    if as_json:
        print(json_text(campaign, indent=2))
        return
    printing.table(
        [f"Campaign {campaign.id}", ""],
        [
            ("name", campaign.name),
            ("schedule", f"{campaign.schedule} ({campaign.cron}), {campaign.timezone}"),
            *campaign.job.model_dump(exclude_defaults=True).items(),
            ("runs so far", campaign.runs),
            ("next runs", _next_runs(campaign)),
        ],
    )
