"""One page of a query."""

from collections.abc import Callable, Sequence
from typing import TypeVar

from sqlalchemy import Select, func
from sqlalchemy.orm import Session

from fuzzsvc.store.database import Row
from fuzzsvc.store.requests import Paging
from fuzzsvc.store.views import Page

Item = TypeVar("Item")


def paged(
    session: Session,
    statement: Select[Row],
    paging: Paging,
    show: Callable[[Sequence[Row]], list[Item]],
) -> Page[Item]:
    counting = statement.with_only_columns(func.count(), maintain_column_froms=True).order_by(None)
    rows = session.scalars(statement.limit(paging.limit).offset(paging.offset)).all()
    total = session.execute(counting).scalar_one()
    return Page(items=show(rows), total=total, limit=paging.limit, offset=paging.offset)
