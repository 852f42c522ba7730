"""Alembic's entry point. `Database.migrate` supplies the connection, with its lock held."""

from typing import Any, Literal

from alembic import context
from sqlalchemy import TypeDecorator

from fuzzsvc.store.models import Base


def is_ours(name: str | None, kind: str, parents: Any) -> bool:
    """On SQLite, DBOS keeps its tables beside ours, and a draft would drop them."""
    return kind != "table" or name in Base.metadata.tables


def plain_type(kind: str, item: Any, draft: Any) -> str | Literal[False]:
    """A revision must not change with our code, so it names only SQLAlchemy's types."""
    return f"sa.{item.impl!r}" if kind == "type" and isinstance(item, TypeDecorator) else False


context.configure(
    connection=context.config.attributes["connection"],
    target_metadata=Base.metadata,
    include_name=is_ours,
    render_item=plain_type,
    render_as_batch=True,
)
with context.begin_transaction():
    context.run_migrations()
