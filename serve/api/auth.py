"""Before any route: the token, the size of the body, and the headers that every answer gets."""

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
LARGEST_FORM_BYTES, LARGEST_JSON_BYTES = 64 << 20, 1 << 20
# A revoked token works this much longer.
REMEMBERED_S = 2

SIGN_IN = (PAGES / "sign-in.html").read_text(encoding="utf-8")
_script = hashlib.sha256(re.split("</?script>", SIGN_IN)[1].encode()).digest()
POLICY = (
    "default-src 'self'; img-src 'self' data:; style-src 'self' 'unsafe-inline'; "
    "frame-ancestors 'none'"
)
SCRIPTS = f"; script-src 'self' 'sha256-{base64.b64encode(_script).decode()}'"


def token_of(request: Request) -> str:
    scheme, _, token = request.headers.get("authorization", "").partition(" ")
    if scheme.lower() == "bearer":
        return token.strip()
    # A page on another port of this host gets the cookie sent along too.
    host, origin = (request.headers.get(name, "") for name in ("host", "origin"))
    is_own = request.headers.get("sec-fetch-site") == "same-origin" or origin.endswith(f"//{host}")
    return request.cookies.get(COOKIE, "") if request.method == "GET" or is_own else ""


class AuthMiddleware:
    def __init__(self, app: ASGIApp, context: ServerContext) -> None:
        self._app, self._site = app, context
        self._users: TTLCache[str, User] = TTLCache(1024, REMEMBERED_S)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return await self._app(scope, receive, send)
        request, received = Request(scope), 0
        limit = self._limit(request)
        too_large = f"this request may hold {limit / 1e6:,.0f} MB"

        async def receive_within_limit() -> Message:
            nonlocal received
            message = await receive()
            if (received := received + len(message.get("body", b""))) > limit:
                raise HTTPException(413, too_large)
            return message

        async def send_guarded(message: Message) -> None:
            if message["type"] == "http.response.start":
                scripts = (
                    "; script-src 'self' 'unsafe-inline'" if scope["path"] == "/docs" else SCRIPTS
                )
                guards = {
                    b"content-security-policy": (POLICY + scripts).encode(),
                    b"x-content-type-options": b"nosniff",
                    b"cache-control": b"no-store",
                }
                message["headers"] = list((guards | dict(message.get("headers", []))).items())
            await send(message)

        answer: ASGIApp | None = None if scope["path"] in OPEN_PATHS else await self._admit(request)
        if not answer and int(request.headers.get("content-length", 0)) > limit:
            answer = JSONResponse({"detail": too_large}, 413)
        return await (answer or self._app)(scope, receive_within_limit, send_guarded)

    async def _admit(self, request: Request) -> Response | None:
        """The refusal, if there is one."""
        token = token_of(request)
        if token and not (user := self._users.get(token)):
            try:
                if user := await run_in_threadpool(self._look_up, token):
                    self._users[token] = user
            except OperationalError:
                return JSONResponse({"detail": "the database cannot be reached"}, 503)
        if token and user:
            # Tabs share the cookie, and one may still show the last reader's case.
            if request.headers.get("x-mucosa-user", str(user.id)) != str(user.id):
                return JSONResponse({"detail": "someone else has signed in; reload the page"}, 409)
            request.scope["user"] = user
            return None
        challenge = {"www-authenticate": "Bearer"}
        if "text/html" in request.headers.get("accept", ""):
            return HTMLResponse(SIGN_IN, 401, challenge)
        return JSONResponse(
            {"detail": "send a valid token: Authorization: Bearer …"}, 401, challenge
        )

    def _look_up(self, token: str) -> User | None:
        with self._site.database.session() as session:
            return holder_of(session, token)

    def _limit(self, request: Request) -> int:
        if request.scope["path"].startswith("/uploads/"):
            return self._site.largest_slide_bytes
        is_form = request.headers.get("content-type", "").startswith("multipart/form-data")
        takes_form = request.scope["path"].startswith(("/eoe/", "/eos/", "/mrna/"))
        return LARGEST_FORM_BYTES if is_form and takes_form else LARGEST_JSON_BYTES
