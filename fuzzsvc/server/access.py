"""Who may ask what.

A request made on this machine to a loopback server needs no token. Its Host is checked, which
stops DNS rebinding. Every other request needs a token. No request may come from another web page.
"""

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
PROXY_HEADERS = ("forwarded", "x-forwarded-for", "x-real-ip")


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
    """Refuse to serve where nobody could get in."""
    with database.read() as session:
        if not is_loopback(settings.host) and not tokens.listed(session):
            raise Conflict(
                f"on {settings.host} every request needs a token, and there is none yet: "
                "make one with `fuzzsvc tokens create NAME`"
            )


async def admit(request: Request, settings: Settings, database: Database) -> Visitor:
    is_local = _is_local(request, settings)
    _check_origin(request, None if is_local else settings.public_url)
    path = request.scope["path"]
    if path in PUBLIC_PATHS or path.startswith("/static/"):
        return Visitor()
    scheme, _, bearer = request.headers.get("authorization", "").partition(" ")
    if scheme.lower() == "bearer":
        secret = bearer
    elif is_local:
        return Visitor()
    else:
        secret = request.cookies.get(COOKIE, "")
    visitor = await run_in_threadpool(identify, database, secret)
    if visitor is None:
        reason = "this token is unknown or revoked" if secret else "a token is required"
        raise HTTPException(
            401, f"{reason}: send `Authorization: Bearer TOKEN`", {"WWW-Authenticate": "Bearer"}
        )
    if visitor.read_only and request.method not in SAFE_METHODS:
        raise HTTPException(403, f"the token {visitor.name!r} is read-only")
    return visitor


def identify(database: Database, secret: str) -> Visitor | None:
    with database.read() as session:
        token = tokens.authenticate(session, secret.strip())
    return Visitor(token.name, token.read_only) if token else None


def _is_local(request: Request, settings: Settings) -> bool:
    if not is_loopback(settings.host):
        return False
    host = _host_name(f"//{request.headers.get('host', '')}")
    if is_loopback(host):
        is_proxied = any(name in request.headers for name in PROXY_HEADERS)
        return not is_proxied and is_loopback(request.client.host if request.client else "")
    if settings.public_url and host == _host_name(settings.public_url):
        return False
    raise HTTPException(403, "this server answers only to the Host localhost, 127.0.0.1 or [::1]")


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
        raise HTTPException(403, "requests from another web page (Origin) are refused")
