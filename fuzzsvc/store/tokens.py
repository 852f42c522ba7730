"""Access tokens. Only their hashes are stored.

A revoked token keeps its row, or revoking the last one would open the server to everybody.
"""

import hashlib
import secrets

from sqlalchemy import select
from sqlalchemy.orm import Session

from fuzzsvc.store.database import Lock, lock, now
from fuzzsvc.store.errors import Conflict, Invalid, NotFound
from fuzzsvc.store.models import Token
from fuzzsvc.store.views import TokenView

VALID = select(Token).where(Token.revoked_at.is_(None))


def create(session: Session, name: str, read_only: bool = False) -> str:
    """The secret, which cannot be had again."""
    if not (name.strip() and name.isprintable() and len(name) <= 200):
        raise Invalid("name", "give 1 to 200 printable characters")
    lock(session, Lock.NAMES)
    if session.scalar(VALID.filter_by(name=name)):
        raise Conflict(f"there is already a token {name!r}")
    secret = f"fuzzsvc_{secrets.token_urlsafe(32)}"
    token = Token(name=name, digest=_digest(secret), read_only=read_only, created_at=now(session))
    session.merge(token).revoked_at = None  # It may take a revoked one's name.
    return secret


def revoke(session: Session, name: str) -> None:
    token = session.scalar(VALID.filter_by(name=name))
    if token is None:
        raise NotFound(f"there is no token {name!r}")
    token.revoked_at = now(session)


def were_made(session: Session) -> bool:
    return session.scalar(select(Token.name).limit(1)) is not None


def authenticate(session: Session, secret: str) -> TokenView | None:
    token = session.scalar(VALID.filter_by(digest=_digest(secret)))
    return TokenView.model_validate(token) if token else None


def listed(session: Session) -> list[TokenView]:
    return list(map(TokenView.model_validate, session.scalars(VALID.order_by(Token.name))))


def _digest(secret: str) -> str:
    # A fast hash will do: 256 random bits cannot be guessed.
    return hashlib.sha256(secret.encode(errors="backslashreplace")).hexdigest()
