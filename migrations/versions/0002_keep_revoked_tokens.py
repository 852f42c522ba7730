"""Keep revoked tokens."""

import sqlalchemy as sa
from alembic import op

revision = "0002"
down_revision = "0001"


def upgrade() -> None:
    op.add_column("tokens", sa.Column("revoked_at", sa.DateTime(), nullable=True))
