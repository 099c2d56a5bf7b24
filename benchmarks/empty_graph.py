"""Serves two deployments that only pass a body on, which is the ceiling of any graph."""

import signal
import sys

from fastapi import FastAPI, Request

from mucosa.ray_jobs.runtime.cluster import ray_cluster

with ray_cluster(None):
    from ray import serve

    api = FastAPI()
    options = {"max_ongoing_requests": 64, "logging_config": {"enable_access_log": False}}

    @serve.deployment(**options)
    class Empty:
        """Stands in for a model, and does no work."""

        async def take(self, body: bytes) -> int:
            """Returns the length of the body."""
            return len(body)

    @serve.deployment(**options)
    @serve.ingress(api)
    class Front:
        """Stands in for the ingress."""

        def __init__(self, empty: serve.handle.DeploymentHandle) -> None:
            self._empty = empty

        @api.post("/")
        async def pass_on(self, request: Request) -> int:
            """Sends the request's body to the other deployment, and returns its answer."""
            return await self._empty.take.remote(await request.body())

    serve.start(http_options={"host": "127.0.0.1", "port": int(sys.argv[1])})
    serve.run(Front.bind(Empty.bind()))
    print("ready", flush=True)
    signal.pause()
