"""Puts the API together, and turns each kind of failure into its status."""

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

# Without words here, the error's own are the answer.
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
    description = "Reads gut biopsies. Research software, not a medical device."
    api = FastAPIOffline(title="Mucosa", version=VERSION, description=description, redoc_url=None)
    api.state.context, api.state.models = context, models
    api.add_middleware(AuthMiddleware, context)
    api.add_middleware(MetricsMiddleware)
    for kind in FAILURES:
        api.add_exception_handler(kind, _refusal)
    api.add_exception_handler(RequestValidationError, _invalid)

    @api.get("/health", tags=["Health"])
    async def alive() -> dict[str, str]:
        return {"mucosa": VERSION}

    @api.get("/health/ready", tags=["Health"])
    def ready() -> dict[str, list[str]]:
        """The database and the server's folder can be reached. A model starts when it is asked."""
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


async def _refusal(_: Request, error: Exception) -> JSONResponse:
    status, words = next(FAILURES[kind] for kind in type(error).__mro__ if kind in FAILURES)
    return JSONResponse({"detail": words or str(error)}, status)


async def _invalid(_: Request, error: Any) -> JSONResponse:
    """FastAPI's own answer repeats the input, which may be no JSON or a whole file."""
    faults = [{key: each[key] for key in ("loc", "msg", "type")} for each in error.errors()]
    return JSONResponse({"detail": faults}, 422)
