"""Checks each request's token and size before any route, and adds headers to every response."""

import base64
import hashlib
import re
from pathlib import Path

from cachetools import TTLCache
from fastapi import HTTPException, Request, Response
from fastapi.concurrency import run_in_threadpool
from fastapi.responses import HTMLResponse, JSONResponse
from sqlalchemy.exc import OperationalError
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from mucosa.libs.review.tables import User
from mucosa.libs.review.users import holder_of
from mucosa.serve.context import ServerContext

PAGES = Path(__file__).parents[1] / "pages"
COOKIE = "mucosa"
OPEN_PATHS = {"/health", "/health/ready"}
MAX_FORM_BYTES = 64 << 20
MAX_JSON_BYTES = 1 << 20
# Tokens are cached, so a revoked one works this much longer.
TOKEN_CACHE_S = 2

SIGN_IN_PAGE = (PAGES / "sign-in.html").read_text(encoding="utf-8")
_script_hash = hashlib.sha256(re.split("</?script>", SIGN_IN_PAGE)[1].encode()).digest()
CONTENT_POLICY = (
    "default-src 'self'; img-src 'self' data:; style-src 'self' 'unsafe-inline'; "
    "frame-ancestors 'none'"
)
SCRIPT_POLICY = f"; script-src 'self' 'sha256-{base64.b64encode(_script_hash).decode()}'"


def token_of(request: Request) -> str:
    """Returns the request's bearer token or its cookie's token, or an empty string.

    Except for a GET, the cookie counts only if the request comes from this server's own pages.
    """
    scheme, _, token = request.headers.get("authorization", "").partition(" ")
    if scheme.lower() == "bearer":
        return token.strip()
    # Browsers also send the cookie for a page on another port of this host, so check the origin.
    host = request.headers.get("host", "")
    origin = request.headers.get("origin", "")
    fetch_site = request.headers.get("sec-fetch-site")
    same_origin = fetch_site == "same-origin" or origin.endswith(f"//{host}")
    return request.cookies.get(COOKIE, "") if request.method == "GET" or same_origin else ""


class AuthMiddleware:
    """Refuses requests with no valid token or too large a body, and sets security headers."""

    def __init__(self, app: ASGIApp, context: ServerContext) -> None:
        self._app = app
        self._context = context
        self._users: TTLCache[str, User] = TTLCache(1024, TOKEN_CACHE_S)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        """Refuses an HTTP request, or passes it on with its body limited."""
        if scope["type"] != "http":
            return await self._app(scope, receive, send)
        request = Request(scope)
        received = 0
        limit = self._body_limit(request)
        too_large = f"this request may hold {limit / 1e6:,.0f} MB"

        async def receive_within_limit() -> Message:
            nonlocal received
            message = await receive()
            received += len(message.get("body", b""))
            if received > limit:
                raise HTTPException(413, too_large)
            return message

        async def send_with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                scripts = (
                    "; script-src 'self' 'unsafe-inline'"
                    if scope["path"] == "/docs"
                    else SCRIPT_POLICY
                )
                defaults = {
                    b"content-security-policy": (CONTENT_POLICY + scripts).encode(),
                    b"x-content-type-options": b"nosniff",
                    b"cache-control": b"no-store",
                }
                message["headers"] = list((defaults | dict(message.get("headers", []))).items())
            await send(message)

        refusal: ASGIApp | None = (
            None if scope["path"] in OPEN_PATHS else await self._authenticate(request)
        )
        if not refusal and int(request.headers.get("content-length", 0)) > limit:
            refusal = JSONResponse({"detail": too_large}, 413)
        return await (refusal or self._app)(scope, receive_within_limit, send_with_headers)

    async def _authenticate(self, request: Request) -> Response | None:
        """Puts the token's user into the request's scope, or else returns the refusal."""
        token = token_of(request)
        user = self._users.get(token)
        if token and not user:
            try:
                user = await run_in_threadpool(self._look_up, token)
                if user:
                    self._users[token] = user
            except OperationalError:
                return JSONResponse({"detail": "the database cannot be reached"}, 503)
        if user:
            # Tabs share the cookie, and one may still show the last reader's case.
            if request.headers.get("x-mucosa-user", str(user.id)) != str(user.id):
                return JSONResponse({"detail": "someone else has signed in; reload the page"}, 409)
            request.scope["user"] = user
            return None
        challenge = {"www-authenticate": "Bearer"}
        if "text/html" in request.headers.get("accept", ""):
            return HTMLResponse(SIGN_IN_PAGE, 401, challenge)
        return JSONResponse(
            {"detail": "send a valid token: Authorization: Bearer …"}, 401, challenge
        )

    def _look_up(self, token: str) -> User | None:
        with self._context.database.session() as session:
            return holder_of(session, token)

    def _body_limit(self, request: Request) -> int:
        if request.scope["path"].startswith("/uploads/"):
            return self._context.largest_slide_bytes
        is_form = request.headers.get("content-type", "").startswith("multipart/form-data")
        takes_form = request.scope["path"].startswith(("/eoe/", "/eos/", "/mrna/"))
        return MAX_FORM_BYTES if is_form and takes_form else MAX_JSON_BYTES
