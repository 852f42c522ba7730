"""Queue the shards, and share what searches learn."""

import sqlalchemy as sa
from alembic import op

revision = "0006"
down_revision = "0005"


def upgrade() -> None:
    op.drop_column("jobs", "served_at")
    op.add_column("shards", sa.Column("queued_at", sa.DateTime(), nullable=True))
    op.add_column("shards", sa.Column("promised_at", sa.DateTime(), nullable=True))
    op.add_column("shards", sa.Column("claim", sa.Text(), nullable=True))
    op.add_column("shards", sa.Column("attempt", sa.Integer(), server_default="1", nullable=False))
    op.create_index("ix_shards_worker_id", "shards", ["worker_id"])
    # Those of workers that were killed come back once their silence is noticed.
    op.execute("UPDATE shards SET queued_at = given_at WHERE worker_id IS NOT NULL")
    op.create_table(
        "trigger_records",
        sa.Column("build", sa.Text(), nullable=False),
        sa.Column("variant_id", sa.Integer(), nullable=False),
        sa.Column("pipeline", sa.Text(), nullable=False),
        sa.Column("kinds", sa.Text(), nullable=False),
        sa.Column("visits", sa.BigInteger(), nullable=False),
        sa.Column("failures", sa.BigInteger(), nullable=False),
        sa.ForeignKeyConstraint(
            ["variant_id"], ["variants.id"], name="fk_trigger_records_variant_id"
        ),
        sa.PrimaryKeyConstraint(
            "build", "variant_id", "pipeline", "kinds", name="pk_trigger_records"
        ),
    )
