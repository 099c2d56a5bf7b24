"""Assembles the API, and turns each kind of failure into its HTTP status."""

from collections.abc import Mapping
from typing import Any

from fastapi import FastAPI, HTTPException, Request
from fastapi.exceptions import RequestValidationError
from fastapi.responses import FileResponse, JSONResponse
from fastapi.staticfiles import StaticFiles
from fastapi_offline import FastAPIOffline
from ray.exceptions import RayActorError
from ray.serve.exceptions import BackPressureError, DeploymentUnavailableError
from sqlalchemy import exc, select
from starlette.requests import ClientDisconnect

from mucosa.libs.errors import InputError
from mucosa.libs.review.tables import User
from mucosa.libs.version import VERSION
from mucosa.serve.api import admin, pictures, predict, review, slide_jobs
from mucosa.serve.api.auth import PAGES, AuthMiddleware
from mucosa.serve.api.metrics import MetricsMiddleware
from mucosa.serve.context import OutOfBoundsError, ServerContext

# Each error maps to an HTTP status and a message. If that is empty, the error's own is sent.
FAILURES: dict[type[Exception], tuple[int, str]] = {
    InputError: (422, ""),
    OutOfBoundsError: (403, ""),
    ClientDisconnect: (400, "the request was cut short"),
    exc.NoResultFound: (404, "there is no such thing"),
    exc.IntegrityError: (409, "that has just been done by another request"),
    exc.OperationalError: (503, "the database cannot be reached"),
    exc.TimeoutError: (503, "the database is busy"),
    OSError: (503, "the server's disk is full or failing"),
    BackPressureError: (503, "the model is overloaded; try again soon"),
    RayActorError: (503, "the model's replicas keep dying"),
    DeploymentUnavailableError: (503, "the model cannot start"),
}


def make_api(context: ServerContext, models: Mapping[str, Any]) -> FastAPI:
    """Returns the FastAPI application, with its routes, middleware and review pages."""
    description = "Reads gut biopsies. Research software, not a medical device."
    api = FastAPIOffline(title="Mucosa", version=VERSION, description=description, redoc_url=None)
    api.state.context = context
    api.state.models = models
    api.add_middleware(AuthMiddleware, context)
    api.add_middleware(MetricsMiddleware)
    for kind in FAILURES:
        api.add_exception_handler(kind, _handle_failure)
    api.add_exception_handler(RequestValidationError, _handle_invalid_request)

    @api.get("/health", tags=["Health"])
    async def alive() -> dict[str, str]:
        """Shows that the server is up, and gives its version."""
        return {"mucosa": VERSION}

    @api.get("/health/ready", tags=["Health"])
    def ready() -> dict[str, list[str]]:
        """Checks the database and the server's folder, and lists the served models.

        The models are not checked, since each starts at its first request.
        """
        with context.database.session() as session:
            if not (session.scalar(select(User.id)) and context.folder.is_dir()):
                raise HTTPException(503, "the server's folder or its database is gone")
        return {"models": list(models)}

    @api.get("/", include_in_schema=False)
    def room() -> FileResponse:
        return FileResponse(PAGES / "index.html")

    api.include_router(predict.router_for(models))
    for module in (slide_jobs, review, pictures, admin):
        api.include_router(module.router)
    api.mount("/pages", StaticFiles(directory=PAGES))
    spec = api.openapi()
    spec["components"]["securitySchemes"] = {"token": {"type": "http", "scheme": "bearer"}}
    spec["security"] = [{"token": []}]
    return api


async def _handle_failure(_: Request, error: Exception) -> JSONResponse:
    status, message = next(FAILURES[kind] for kind in type(error).__mro__ if kind in FAILURES)
    return JSONResponse({"detail": message or str(error)}, status)


async def _handle_invalid_request(_: Request, error: Any) -> JSONResponse:
    """Answers 422 without echoing the input, as FastAPI would.

    The input may be a whole file, or something that JSON cannot hold.
    """
    faults = [{key: fault[key] for key in ("loc", "msg", "type")} for fault in error.errors()]
    return JSONResponse({"detail": faults}, 422)
