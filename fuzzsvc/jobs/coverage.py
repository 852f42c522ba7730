"""The coverage report over all jobs on a build."""

from fuzzsvc.search.coverage.report import CoverageReport, coverage_report
from fuzzsvc.search.targets import Catalog
from fuzzsvc.store import builds
from fuzzsvc.store.database import Database
from fuzzsvc.store.jobs import tallies


def coverage_of(database: Database, catalog: Catalog, build: str | None) -> CoverageReport:
    with database.read() as session:
        totals = builds.coverage(session, build)
    tally = dict(tallies.flat(totals.coverage.model_dump(), ("coverage",)))
    return coverage_report(totals.passes, totals.kernels, tally, catalog.targets.values())
