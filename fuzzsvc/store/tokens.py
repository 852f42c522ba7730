"""Access tokens. Only their hashes are stored."""

import hashlib
import secrets

from sqlalchemy import select
from sqlalchemy.orm import Session

from fuzzsvc.store.database import now, require
from fuzzsvc.store.errors import Conflict, Invalid
from fuzzsvc.store.models import Token
from fuzzsvc.store.views import TokenView


def create(session: Session, name: str, read_only: bool = False) -> str:
    """The secret, which cannot be had again."""
    if not (name.strip() and name.isprintable() and len(name) <= 200):
        raise Invalid("name", "give 1 to 200 printable characters")
    if session.get(Token, name):
        raise Conflict(f"there is already a token {name!r}")
    secret = f"fuzzsvc_{secrets.token_urlsafe(32)}"
    token = Token(name=name, digest=_digest(secret), read_only=read_only, created_at=now(session))
    session.add(token)
    return secret


def revoke(session: Session, name: str) -> None:
    session.delete(require(session, Token, name))


def authenticate(session: Session, secret: str) -> TokenView | None:
    token = session.scalar(select(Token).where(Token.digest == _digest(secret)))
    return TokenView.model_validate(token) if token else None


def listed(session: Session) -> list[TokenView]:
    return list(map(TokenView.model_validate, session.scalars(select(Token).order_by(Token.name))))


def _digest(secret: str) -> str:
    # A fast hash will do: 256 random bits cannot be guessed.
    return hashlib.sha256(secret.encode(errors="backslashreplace")).hexdigest()
