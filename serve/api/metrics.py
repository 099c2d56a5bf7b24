"""Collects Prometheus metrics: requests by route, and jobs by state."""

import time

from prometheus_client import CollectorRegistry, Gauge, Histogram, generate_latest
from sqlalchemy import func, select
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from mucosa.libs.review.database import Database
from mucosa.libs.review.tables import JobRow
from mucosa.serve.jobs import State

_registry = CollectorRegistry()
_requests = Histogram(
    "mucosa_request_seconds", "Until the answer starts", ["route", "status"], registry=_registry
)
_jobs = Gauge("mucosa_jobs", "Slide jobs", ["state"], registry=_registry)


class MetricsMiddleware:
    """Times each request until its response starts, by route and status."""

    def __init__(self, app: ASGIApp) -> None:
        self._app = app

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        """Passes the request on, and records its time."""
        started = time.perf_counter()

        async def send_timed(message: Message) -> None:
            if message["type"] == "http.response.start":
                # The label is the route's pattern, since a path could hold a patient's name.
                route = getattr(scope.get("route"), "path", "other")
                _requests.labels(route, message["status"]).observe(time.perf_counter() - started)
            await send(message)

        await self._app(scope, receive, send_timed)


def metrics_text(database: Database) -> bytes:
    """Returns the metrics in Prometheus's text format, with the current counts of jobs."""
    with database.session() as session:
        rows = session.execute(select(JobRow.state, func.count()).group_by(JobRow.state))
        counts = dict(rows.all())
    for state in State:
        _jobs.labels(state).set(counts.get(state, 0))
    return generate_latest(_registry)
