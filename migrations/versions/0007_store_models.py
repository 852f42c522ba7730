"""Store users' models, and their checks."""

import sqlalchemy as sa
from alembic import op

revision = "0007"
down_revision = "0006"


def upgrade() -> None:
    op.create_table(
        "chunks",
        sa.Column("digest", sa.Text(), nullable=False),
        sa.Column("data", sa.LargeBinary(), nullable=False),
        sa.PrimaryKeyConstraint("digest", name="pk_chunks"),
    )
    op.create_table(
        "saved_models",
        sa.Column("id", sa.Integer(), nullable=False),
        sa.Column("name", sa.Text(), nullable=True),
        sa.Column("digest", sa.Text(), nullable=True),
        sa.Column("file_name", sa.Text(), nullable=False),
        sa.Column("size", sa.BigInteger(), nullable=False),
        sa.Column("added_at", sa.DateTime(), nullable=False),
        sa.Column("summary", sa.Text(), nullable=False),
        sa.Column("piece_count", sa.Integer(), nullable=False),
        sa.Column("pieces", sa.Text(), nullable=False),
        sa.PrimaryKeyConstraint("id", name="pk_saved_models"),
        sa.UniqueConstraint("digest", name="uq_saved_models_digest"),
        sa.UniqueConstraint("name", name="uq_saved_models_name"),
        sqlite_autoincrement=True,
    )
    op.create_table(
        "file_parts",
        sa.Column("model_id", sa.Integer(), nullable=False),
        sa.Column("file_name", sa.Text(), nullable=False),
        sa.Column("position", sa.Integer(), nullable=False),
        sa.Column("digest", sa.Text(), nullable=False),
        sa.ForeignKeyConstraint(["digest"], ["chunks.digest"], name="fk_file_parts_digest"),
        sa.ForeignKeyConstraint(
            ["model_id"], ["saved_models.id"], name="fk_file_parts_model_id", ondelete="CASCADE"
        ),
        sa.PrimaryKeyConstraint("model_id", "file_name", "position", name="pk_file_parts"),
    )
    op.create_index("ix_file_parts_digest", "file_parts", ["digest"])
    op.create_table(
        "model_checks",
        sa.Column("job_id", sa.Integer(), nullable=False),
        sa.Column("name", sa.Text(), nullable=False),
        sa.Column("model_id", sa.Integer(), nullable=True),
        sa.Column("result", sa.Text(), nullable=True),
        sa.Column("report", sa.Text(), nullable=True),
        sa.ForeignKeyConstraint(["job_id"], ["jobs.id"], name="fk_model_checks_job_id"),
        sa.ForeignKeyConstraint(
            ["model_id"], ["saved_models.id"], name="fk_model_checks_model_id", ondelete="SET NULL"
        ),
        sa.PrimaryKeyConstraint("job_id", "name", name="pk_model_checks"),
    )
    op.create_index("ix_model_checks_model_id", "model_checks", ["model_id"])
    op.create_table(
        "model_hits",
        sa.Column("model_id", sa.Integer(), nullable=False),
        sa.Column("variant_id", sa.Integer(), nullable=False),
        sa.ForeignKeyConstraint(
            ["model_id"], ["saved_models.id"], name="fk_model_hits_model_id", ondelete="CASCADE"
        ),
        sa.ForeignKeyConstraint(["variant_id"], ["variants.id"], name="fk_model_hits_variant_id"),
        sa.PrimaryKeyConstraint("model_id", "variant_id", name="pk_model_hits"),
    )
    op.create_index("ix_model_hits_variant_id", "model_hits", ["variant_id"])
    op.add_column("jobs", sa.Column("activity", sa.Text(), nullable=True))
    op.add_column("jobs", sa.Column("activity_share", sa.Double(), nullable=True))
    op.add_column("variants", sa.Column("values_from", sa.Text(), nullable=True))
