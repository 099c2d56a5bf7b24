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
from mucosa.libs.manifest import read_entries
from mucosa.libs.review.case_store import add_run
from mucosa.libs.review.tables import JobRow, now
from mucosa.ray_jobs.runtime.lock import BusyError
from mucosa.serve.context import ServerContext
from mucosa.serve.job_workers import Cancelled, ReplicaWorkers

COMMANDS = {"hca": "hca_search", "eos": "eos_count", "eoe": "eoe_predict"}
MANIFEST, OUT = "manifest.csv", "out"
JOBS_AT_ONCE, MOST_STARTS = 2, 6
BEAT_S, GIVEN_UP_AFTER = 0.5, timedelta(seconds=15)


class State(StrEnum):
    QUEUED = "queued"
    RUNNING = "running"
    DONE = "done"
    FAILED = "failed"
    CANCELLED = "cancelled"


class JobRunner:
    async def __init__(  # type: ignore[misc]
        self, context: ServerContext, models: Mapping[str, Any], served: Mapping[str, Served]
    ) -> None:
        await asyncio.to_thread(context.require_shared)
        self._site, self._models, self._served = context, models, served
        self._lanes = [asyncio.create_task(self._take_jobs()) for _ in range(JOBS_AT_ONCE)]

    async def _take_jobs(self) -> None:
        while True:
            try:
                if job := await asyncio.to_thread(self._claim):
                    await self._see_through(job)
                    continue
            except Exception:  # the database is away; the job is taken up again when it is back
                logging.getLogger("ray.serve").exception("A job was interrupted")
            await asyncio.sleep(BEAT_S)

    def _claim(self) -> JobRow | None:
        silent = (JobRow.state == State.RUNNING) & (JobRow.heard_at < now() - GIVEN_UP_AFTER)
        free = (JobRow.state == State.QUEUED) | silent
        with self._site.database.session() as session:
            if (first := session.scalar(select(JobRow.id).where(free).order_by(JobRow.id))) is None:
                return None
            taken = {"state": State.RUNNING, "starts": JobRow.starts + 1, "heard_at": now()}
            claim = update(JobRow).where(JobRow.id == first, free).values(taken)
            return session.scalar(claim.returning(JobRow))

    async def _see_through(self, job: JobRow) -> None:
        if job.starts > MOST_STARTS or job.task not in self._models:
            cause = (
                (job.error or "it was interrupted too often")
                if job.task in self._models
                else "its model is gone"
            )
            await asyncio.to_thread(self._record, job, state=State.FAILED, error=cause)
            return
        loop = asyncio.get_running_loop()
        workers = ReplicaWorkers(self._models[job.task], self._served[job.task], loop)
        ending = asyncio.create_task(asyncio.to_thread(self._run, job, workers))
        try:
            while not (await asyncio.wait([ending], timeout=BEAT_S))[0]:
                if not await asyncio.to_thread(self._record, job, progress=workers.progress.state):
                    return
            await asyncio.to_thread(
                self._record, job, progress=workers.progress.state, **ending.result()
            )
        finally:
            workers.cancelled = True
            await ending

    def _run(self, job: JobRow, workers: ReplicaWorkers) -> dict[str, Any]:
        """The very command, with replicas for its workers. It resumes as the command does."""
        folder, command = self._site.job_folder(job.folder), COMMANDS[job.task]
        keys = {
            "data": str(folder / MANIFEST),
            "out": str(folder / OUT),
            "model": self._served[job.task].model,
            "compute": workers.compute,
        }
        try:
            # A link may have taken a slide's place while the job waited.
            for entry in read_entries(str(folder / MANIFEST)):
                self._site.find(str(entry.path))
            config = JOBS[command].model_validate(job.settings | keys)
            module = importlib.import_module(f"mucosa.ray_jobs.{command}")
            module.run(config, lambda *_: contextlib.nullcontext(workers))
            name, is_reviewed = f"job {job.id}", job.task != "eoe"
            cases = add_run(self._site.database, folder / OUT, name) if is_reviewed else []
        except Cancelled:
            return {"state": State.CANCELLED}
        except Exception as error:
            # Left running, it falls silent and is taken up again.
            passing = isinstance(error, BusyError | OperationalError) or is_storage_failure(error)
            ended = {} if passing else {"state": State.FAILED}
            return {"error": explain(error, "the job"), **ended}
        return {"state": State.DONE, "cases": cases, "error": None}

    def _record(self, job: JobRow, **values: object) -> bool:
        """False if the job was cancelled, or is another runner's by now."""
        ours = update(JobRow).filter_by(id=job.id, starts=job.starts, state=State.RUNNING)
        with self._site.database.session() as session:
            return bool(session.scalar(ours.values(heard_at=now(), **values).returning(JobRow.id)))
