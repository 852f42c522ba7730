"""Who may ask what.

A loopback server needs no token of requests made on its machine, until its operator sets a public
address or makes a token: a proxy that adds no header cannot be told from a local client. Every
other request needs a token. No request may come from another web page.
"""

import logging
import re
from dataclasses import dataclass
from ipaddress import ip_address
from urllib.parse import urlsplit

from starlette.concurrency import run_in_threadpool
from starlette.exceptions import HTTPException
from starlette.requests import Request

from fuzzsvc.settings import Settings
from fuzzsvc.store import tokens
from fuzzsvc.store.database import Database
from fuzzsvc.store.errors import Conflict

COOKIE = "fuzzsvc_token"
SAFE_METHODS = ("GET", "HEAD", "OPTIONS")
PUBLIC_PATHS = ("/health", "/login", "/logout")
# Whole families, such as X-Forwarded-Proto, X-Real-IP and CF-Connecting-IP.
FORWARDING_HEADER = re.compile(r".*forwarded.*|via|cdn-loop|.*-ip|x-(original|envoy)-.*")

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Visitor:
    name: str | None = None  # Of the token. None: nobody has signed in.
    read_only: bool = False


def is_loopback(host: str) -> bool:
    try:
        return ip_address(host).is_loopback
    except ValueError:
        return host.lower() == "localhost"


def check_exposure(settings: Settings, database: Database) -> None:
    """Tell the operator if nobody could get in."""
    with database.read() as session:
        if tokens.listed(session):
            return
    problem = (
        "every request needs a token, and there is none: make one with `fuzzsvc tokens create NAME`"
    )
    if not is_loopback(settings.host):
        raise Conflict(f"on {settings.host} {problem}")
    if not _is_private(settings, database):
        log.warning(problem)  # Its campaigns and workers are of use meanwhile.


async def admit(request: Request, settings: Settings, database: Database) -> Visitor:
    _check_host(request, settings)
    _check_origin(request, settings.public_url)
    path = request.scope["path"]
    if path in PUBLIC_PATHS or path.startswith("/static/"):
        return Visitor()
    scheme, _, bearer = request.headers.get("authorization", "").partition(" ")
    if scheme.lower() == "bearer":
        secret, refusal = bearer, "this token is unknown or revoked: ask the operator for a new one"
    elif _is_local(request) and await run_in_threadpool(_is_private, settings, database):
        return Visitor()
    elif secret := request.cookies.get(COOKIE, ""):
        refusal = "your token has been revoked: sign in with a new one"
    elif "referer" in request.headers:  # One of our pages asks.
        refusal = "you are not signed in: reload the page to sign in"
    else:
        refusal = "a token is required: send `Authorization: Bearer TOKEN`"
    visitor = await run_in_threadpool(identify, database, secret)
    if visitor is None:
        raise HTTPException(401, refusal, {"WWW-Authenticate": "Bearer"})
    if visitor.read_only and request.method not in SAFE_METHODS:
        raise HTTPException(403, f"the token {visitor.name!r} is read-only")
    return visitor


def identify(database: Database, secret: str) -> Visitor | None:
    with database.read() as session:
        token = tokens.authenticate(session, secret.strip())
    return Visitor(token.name, token.read_only) if token else None


def _is_private(settings: Settings, database: Database) -> bool:
    """Nothing says that the operator shares this server."""
    if settings.public_url or not is_loopback(settings.host):
        return False
    with database.read() as session:
        return not tokens.were_made(session)


def _is_local(request: Request) -> bool:
    is_proxied = any(map(FORWARDING_HEADER.fullmatch, request.headers))
    return not is_proxied and is_loopback(request.client.host if request.client else "")


def _check_host(request: Request, settings: Settings) -> None:
    """This stops DNS rebinding."""
    host = _host_name(f"//{request.headers.get('host', '')}")
    is_public = settings.public_url and host == _host_name(settings.public_url)
    if is_loopback(settings.host) and not (is_loopback(host) or is_public):
        raise HTTPException(
            403,
            "this server answers only to the Host localhost, 127.0.0.1 or [::1], "
            "and to that of FUZZSVC_PUBLIC_URL",
        )


def _host_name(url: str) -> str:
    try:
        parts = urlsplit(url)
    except ValueError:
        return ""
    return "" if "@" in parts.netloc else parts.hostname or ""


def _check_origin(request: Request, public_url: str | None) -> None:
    host = request.headers.get("host", "").lower()
    own = {f"http://{host}", f"https://{host}"}
    if public_url:
        own.add("/".join(public_url.lower().split("/")[:3]))
    origin = request.headers.get("origin")
    is_foreign = request.headers.get("sec-fetch-site") in ("cross-site", "same-site")
    # Another page may link to the dashboard, and do nothing else.
    is_link = request.method == "GET" and request.headers.get("sec-fetch-dest") == "document"
    if (origin is not None and origin.lower() not in own) or (is_foreign and not is_link):
        raise HTTPException(
            403,
            "requests from another web page (Origin) are refused; "
            "behind a proxy, FUZZSVC_PUBLIC_URL must be the address that people open",
        )
