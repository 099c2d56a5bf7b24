"""The whole application. A Serve config file names it as `mucosa.serve.app:build`."""

from collections.abc import Mapping
from typing import Any

from fastapi import FastAPI
from ray import serve

from mucosa.conf.server import Served, ServerSettings
from mucosa.libs.bundle import full_source
from mucosa.serve.api.routes import make_api
from mucosa.serve.context import ServerContext
from mucosa.serve.jobs import JobRunner
from mucosa.serve.models import QUIET, bind

NAME = "mucosa"
# They mostly wait, and must not keep a model from a small machine's cores.
LIGHT: dict[str, Any] = {"ray_actor_options": {"num_cpus": 0}, "logging_config": QUIET}


@serve.deployment(name="api", max_ongoing_requests=512, max_queued_requests=512, **LIGHT)
@serve.ingress()
class Ingress:
    def __init__(self, context: ServerContext, models: Mapping[str, Any], runner: object) -> None:
        """`runner` takes its work from the database. It is here to be part of the graph."""
        context.require_shared()
        self._site, self._models = context, models

    def __serve_build_asgi_app__(self) -> FastAPI:
        return make_api(self._site, self._models)


def build(settings: ServerSettings) -> serve.Application:
    served = {task: each for task, each in settings if isinstance(each, Served) and each.model}
    models = {task: bind(task, each) for task, each in served.items()}
    context = ServerContext.prepare(settings)
    # Replicas start in another folder.
    served = {
        task: each.model_copy(update={"model": full_source(str(each.model))})
        for task, each in served.items()
    }
    runner = serve.deployment(JobRunner, name="jobs", **LIGHT).bind(context, models, served)
    return Ingress.bind(context, models, runner)  # type: ignore[attr-defined, no-any-return]
