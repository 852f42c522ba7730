"""Give stored findings the reach that their scripts have earned, and rank them by it."""

import sqlalchemy as sa
from alembic import op

from fuzzsvc.ir.pipelines import Reach
from fuzzsvc.report.ordinariness import ordinariness
from fuzzsvc.report.ranking import Impact
from fuzzsvc.store.columns import Json
from fuzzsvc.triage.records.cause import Cause

revision = "0005"
down_revision = "0004"

REACH: Reach = "legacy-model"  # Every script so far has built a .pdmodel.

variants = sa.table("variants", sa.column("id"), sa.column("finding_id"), sa.column("cause", Json))
findings = sa.table(
    "findings",
    *map(sa.column, ("id", "chosen_severity", "severity", "rank")),
    sa.column("summary", Json),
)
tags = sa.table("tags", *map(sa.column, ("kind", "value", "finding_id")))
verdicts = sa.table("verdicts", sa.column("replayed", sa.Boolean))


def upgrade() -> None:
    database = op.get_bind()
    for finding in database.execute(sa.select(findings)).all():
        summary = finding.summary
        own = (variants.c.finding_id == finding.id) | (variants.c.id == summary["variant_id"])
        causes = map(Cause.model_validate, database.scalars(sa.select(variants.c.cause).where(own)))
        impact = Impact(REACH, 0, max(map(ordinariness, causes)), summary["symptoms"][0])
        summary |= {"reach": REACH, "models": [], "ordinariness": impact.ordinariness}
        severity = finding.chosen_severity or impact.severity
        values = {"summary": summary, "severity": severity, "rank": impact.rank(severity)}
        database.execute(findings.update().where(findings.c.id == finding.id).values(values))
        database.execute(tags.insert().values(kind="reach", value=REACH, finding_id=finding.id))
    # So that workers replay each variant again, which tries it as a Paddle 3 model.
    database.execute(verdicts.update().values(replayed=False))
