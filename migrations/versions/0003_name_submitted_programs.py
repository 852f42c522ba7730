"""Name submitted programs."""

import sqlalchemy as sa
from alembic import op

revision = "0003"
down_revision = "0002"


def upgrade() -> None:
    op.add_column("job_items", sa.Column("given_names", sa.Text(), nullable=True))
