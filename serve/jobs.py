"""Runs slide jobs. The database is the queue, so an accepted job outlives any process."""

import asyncio
import contextlib
import importlib
import logging
from collections.abc import Mapping
from datetime import timedelta
from enum import StrEnum
from typing import Any

from sqlalchemy import select, update
from sqlalchemy.exc import OperationalError

from mucosa.conf.schema import JOBS
from mucosa.conf.server import Served
from mucosa.libs.errors import explain, is_storage_failure
from mucosa.libs.manifest import read_manifest
from mucosa.libs.review.case_store import add_run
from mucosa.libs.review.tables import JobRow, now
from mucosa.ray_jobs.runtime.console import log_to_stderr
from mucosa.ray_jobs.runtime.lock import BusyError
from mucosa.serve.context import ServerContext
from mucosa.serve.job_workers import Cancelled, ReplicaWorkers

COMMANDS = {"hca": "hca_search", "eos": "eos_count", "eoe": "eoe_predict"}
MANIFEST = "manifest.csv"
OUT = "out"
JOBS_AT_ONCE = 2
MAX_STARTS = 6
HEARTBEAT_S = 0.5
# A running job with no heartbeat for this long is claimed again.
HEARTBEAT_TIMEOUT = timedelta(seconds=15)


class State(StrEnum):
    """Lists the states of a job, as the database and the API name them."""

    QUEUED = "queued"
    RUNNING = "running"
    DONE = "done"
    FAILED = "failed"
    CANCELLED = "cancelled"


class JobRunner:
    """Takes jobs from the database, and runs a few at a time on the models' replicas."""

    async def __init__(  # type: ignore[misc]
        self, context: ServerContext, models: Mapping[str, Any], served: Mapping[str, Served]
    ) -> None:
        log_to_stderr()
        await asyncio.to_thread(context.require_shared)
        self._context = context
        self._models = models
        self._served = served
        self._loops = [asyncio.create_task(self._take_jobs()) for _ in range(JOBS_AT_ONCE)]

    async def _take_jobs(self) -> None:
        while True:
            try:
                if job := await asyncio.to_thread(self._claim):
                    await self._supervise(job)
                    continue
            except Exception:  # The job is claimed again once the database can be reached.
                logging.getLogger("ray.serve").exception("A job was interrupted")
            await asyncio.sleep(HEARTBEAT_S)

    def _claim(self) -> JobRow | None:
        """Marks the oldest queued or abandoned job as running, and returns it if there is one."""
        abandoned = (JobRow.state == State.RUNNING) & (JobRow.heard_at < now() - HEARTBEAT_TIMEOUT)
        claimable = (JobRow.state == State.QUEUED) | abandoned
        with self._context.database.session() as session:
            oldest = session.scalar(select(JobRow.id).where(claimable).order_by(JobRow.id))
            if oldest is None:
                return None
            taken = {"state": State.RUNNING, "starts": JobRow.starts + 1, "heard_at": now()}
            claim = update(JobRow).where(JobRow.id == oldest, claimable).values(taken)
            return session.scalar(claim.returning(JobRow))

    async def _supervise(self, job: JobRow) -> None:
        """Runs a job on a thread, and records its heartbeat, its progress and how it ends."""
        if job.starts > MAX_STARTS or job.task not in self._models:
            cause = (
                (job.error or "it was interrupted too often")
                if job.task in self._models
                else "its model is gone"
            )
            await asyncio.to_thread(self._update_job, job, state=State.FAILED, error=cause)
            return
        loop = asyncio.get_running_loop()
        workers = ReplicaWorkers(self._models[job.task], self._served[job.task], loop)
        outcome = asyncio.create_task(asyncio.to_thread(self._run, job, workers))
        try:
            while True:
                finished, _ = await asyncio.wait([outcome], timeout=HEARTBEAT_S)
                if finished:
                    break
                if not await asyncio.to_thread(
                    self._update_job, job, progress=workers.progress.state
                ):
                    return
            await asyncio.to_thread(
                self._update_job, job, progress=workers.progress.state, **outcome.result()
            )
        finally:
            workers.cancelled = True
            await outcome

    def _run(self, job: JobRow, workers: ReplicaWorkers) -> dict[str, Any]:
        """Runs the job's command with replicas as its workers, and returns the columns to update.

        An interrupted job resumes just as the command does.
        """
        folder = self._context.job_folder(job.folder)
        command = COMMANDS[job.task]
        keys = {
            "data": str(folder / MANIFEST),
            "out": str(folder / OUT),
            "model": self._served[job.task].model,
            "compute": workers.compute,
        }
        try:
            # A link may have taken a slide's place while the job waited.
            for entry in read_manifest(str(folder / MANIFEST)):
                self._context.find(str(entry.path))
            config = JOBS[command].model_validate(job.settings | keys)
            module = importlib.import_module(f"mucosa.ray_jobs.{command}")
            module.run(config, lambda *_: contextlib.nullcontext(workers))
            name = f"job {job.id}"
            is_reviewed = job.task != "eoe"
            cases = add_run(self._context.database, folder / OUT, name) if is_reviewed else []
        except Cancelled:
            return {"state": State.CANCELLED}
        except Exception as error:
            reason = explain(error, "the job")
            if isinstance(error, BusyError | OperationalError) or is_storage_failure(error):
                # This may pass. The job stays running with no heartbeat, so it is claimed again.
                return {"error": reason}
            return {"error": reason, "state": State.FAILED}
        return {"state": State.DONE, "cases": cases, "error": None}

    def _update_job(self, job: JobRow, **values: object) -> bool:
        """Writes a heartbeat and `values`, and returns whether the job is still this runner's.

        It is not if it was cancelled, or if another runner has claimed it since.
        """
        ours = update(JobRow).filter_by(id=job.id, starts=job.starts, state=State.RUNNING)
        with self._context.database.session() as session:
            return bool(session.scalar(ours.values(heard_at=now(), **values).returning(JobRow.id)))
