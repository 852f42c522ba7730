"""Signing in keeps the token in a cookie that scripts cannot read. Revoking it ends the visit."""

import re
from typing import Annotated

from fastapi import APIRouter, Form, Request, Response
from fastapi.responses import RedirectResponse

from fuzzsvc.server.access import COOKIE, identify
from fuzzsvc.server.rendering import render
from fuzzsvc.server.routing import Route, TheService

router = APIRouter(route_class=Route)

COOKIE_SECONDS = 30 * 86_400
# Browsers take `//host` and `/\host` for another site.
OWN_PATH = re.compile(r"/(?![/\\])[!-~]*")


@router.get("/login")
def sign_in_page(request: Request, service: TheService) -> Response:
    secret = request.cookies.get(COOKIE)
    is_revoked = bool(secret and not identify(service.database, secret))
    return render(request, "sign-in.html", refused=is_revoked)


@router.post("/login")
def sign_in(
    request: Request, service: TheService, token: Annotated[str, Form()] = "", next: str = "/"
) -> Response:
    if not identify(service.database, token):
        page = render(request, "sign-in.html", refused=True)
        page.status_code = 401
        return page
    response = RedirectResponse(next if OWN_PATH.fullmatch(next) else "/", 303)
    is_https = request.headers.get("origin", request.url.scheme).startswith("https")
    response.set_cookie(COOKIE, token.strip(), COOKIE_SECONDS, httponly=True, secure=is_https)
    return response


@router.post("/logout")
def sign_out() -> Response:
    response = RedirectResponse("/login", 303)
    response.delete_cookie(COOKIE)
    return response
