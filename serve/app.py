"""Builds the whole application. A Serve config file names it as `mucosa.serve.app:build`."""

from collections.abc import Mapping
from typing import Any

from fastapi import FastAPI
from ray import serve

from mucosa.conf.server import Served, ServerSettings
from mucosa.libs.bundle import resolve_source
from mucosa.serve.api.routes import make_api
from mucosa.serve.context import ServerContext
from mucosa.serve.jobs import JobRunner
from mucosa.serve.models import NO_ACCESS_LOG, bind

NAME = "mucosa"
# The API and the job runner mostly wait, so they reserve none of the cores that a model needs.
NO_CPU_OPTIONS: dict[str, Any] = {
    "ray_actor_options": {"num_cpus": 0},
    "logging_config": NO_ACCESS_LOG,
}


@serve.deployment(name="api", max_ongoing_requests=512, max_queued_requests=512, **NO_CPU_OPTIONS)
@serve.ingress()
class Ingress:
    """Serves the HTTP API, which calls the models through their handles."""

    def __init__(self, context: ServerContext, models: Mapping[str, Any], runner: object) -> None:
        """Takes `runner` only to put it in the graph; it gets its work from the database."""
        context.require_shared()
        self._context = context
        self._models = models

    def __serve_build_asgi_app__(self) -> FastAPI:
        return make_api(self._context, self._models)


def build(settings: ServerSettings) -> serve.Application:
    """Prepares the server's folder and database, and binds the models, job runner and API."""
    served = {task: value for task, value in settings if isinstance(value, Served) and value.model}
    models = {task: bind(task, options) for task, options in served.items()}
    context = ServerContext.prepare(settings)
    # Replicas start in another folder, so they need each bundle's full path.
    served = {
        task: options.model_copy(update={"model": resolve_source(str(options.model))})
        for task, options in served.items()
    }
    runner = serve.deployment(JobRunner, name="jobs", **NO_CPU_OPTIONS).bind(
        context, models, served
    )
    return Ingress.bind(context, models, runner)  # type: ignore[attr-defined, no-any-return]
