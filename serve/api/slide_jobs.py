"""Defines the routes that upload whole slides, and that submit, follow and cancel jobs on them."""

import json
import shutil
import uuid
from datetime import datetime
from typing import Annotated, Any, Literal

import pandas as pd
from fastapi import APIRouter, Body, HTTPException, Request
from fastapi.concurrency import run_in_threadpool
from fastapi.responses import FileResponse
from pydantic import BaseModel, Field
from sqlalchemy import select, update

from mucosa.libs.eoe.settings import Vote
from mucosa.libs.eos.settings import Counting
from mucosa.libs.errors import InputError
from mucosa.libs.hca.settings import SearchSettings
from mucosa.libs.io.files import atomic_path, write_atomic
from mucosa.libs.io.tables import csv_text
from mucosa.libs.manifest import read_manifest
from mucosa.libs.review.tables import JobRow
from mucosa.libs.slides.scale import COARSEST_MPP, FINEST_MPP
from mucosa.serve.api.types import Caller, ContextDep, Line, Number, PathText
from mucosa.serve.jobs import MANIFEST, OUT, State
from mucosa.serve.uploads import SIGNATURE_BYTES, require_picture, safe_name

MAX_SLIDES = 2000
MAX_WAITING = 1000
RAW_BODY = {
    "requestBody": {
        "content": {"application/octet-stream": {"schema": {"format": "binary", "type": "string"}}}
    }
}
Mpp = Annotated[float, Field(ge=FINEST_MPP, le=COARSEST_MPP)]
ResultFile = Literal[
    "report.html",
    "cases.csv",
    "candidates.parquet",
    "counts.csv",
    "sites.csv",
    "cells.parquet",
    "predictions.csv",
]

router = APIRouter(tags=["Jobs"])


class SlideRow(BaseModel, frozen=True, extra="forbid"):
    """Describes one slide of a job, as a row of a manifest does."""

    path: PathText = Field(description="under one of the server's roots, or from an upload")
    patient: Line = ""
    case: Line = ""
    specimen: Line = ""
    site: Line = ""
    visit: Line = ""
    mpp: Mpp | None = None
    stain: Line = ""
    scanner: Line = ""
    age: Line = ""
    label: Line = ""


class JobRequest(BaseModel, frozen=True, extra="forbid", allow_inf_nan=False):
    """Holds the slides of a job, and their fallback scale."""

    slides: list[SlideRow] = Field(min_length=1, max_length=MAX_SLIDES)
    mpp: Mpp | None = Field(None, description="µm per pixel, if a file's is missing or absurd")


class SearchRequest(JobRequest, frozen=True):
    """Asks for a search for ganglion cells."""

    task: Literal["hca"]
    min_submucosa_mm2: float = SearchSettings.model_fields["min_submucosa_mm2"]  # type: ignore[assignment]


class CountRequest(Counting, JobRequest, frozen=True):
    """Asks for peak eosinophil counts."""

    task: Literal["eos"]


class ClassifyRequest(Vote, JobRequest, frozen=True):
    """Asks for the image classifier's call on each slide."""

    task: Literal["eoe"]


class JobView(BaseModel, frozen=True, from_attributes=True):
    """Shows a job's state and progress, and any error."""

    id: int
    task: str
    state: State
    at: datetime
    progress: dict[str, Any]
    error: str | None


class JobResult(JobView, frozen=True):
    """Shows a job, and once it is done, its summary and the ids of its cases for review.

    The summary is the command's summary.json, which has the model and each result's status.
    """

    summary: dict[str, Any] | None = None
    cases: list[int] = []


@router.put("/uploads/{name}", status_code=201, openapi_extra=RAW_BODY)
async def upload(name: Line, request: Request, context: ContextDep, _: Caller) -> dict[str, str]:
    """Stores the request's body as a slide, and returns a path to use in a job."""
    path = context.uploads / uuid.uuid4().hex / safe_name(name)
    header = b""
    try:
        with atomic_path(path) as scratch, scratch.open("wb") as file:
            async for chunk in request.stream():
                # A file of the wrong kind is refused as soon as its first bytes have arrived.
                if len(header) < SIGNATURE_BYTES:
                    header = (header + chunk[:SIGNATURE_BYTES])[:SIGNATURE_BYTES]
                    if len(header) == SIGNATURE_BYTES:
                        require_picture(path.name, header)
                await run_in_threadpool(file.write, chunk)
            require_picture(path.name, header)
    except BaseException:
        shutil.rmtree(path.parent, ignore_errors=True)
        raise
    return {"path": str(path.relative_to(context.uploads))}


@router.post("/jobs", status_code=202)
def submit(
    job_request: Annotated[
        SearchRequest | CountRequest | ClassifyRequest, Body(discriminator="task")
    ],
    request: Request,
    context: ContextDep,
    user: Caller,
) -> JobView:
    """Queues a job that runs `mucosa hca search`, `eos count` or `eoe predict` on the slides."""
    if job_request.task not in request.app.state.models:
        raise InputError(f"this server has no {job_request.task} model")
    rows = [dict(row) | {"path": str(context.find(row.path))} for row in job_request.slides]
    settings = job_request.model_dump(exclude={"slides", "task"})
    folder = context.job_folder(uuid.uuid4().hex)
    try:
        write_atomic(folder / MANIFEST, csv_text(pd.DataFrame(rows)))
        read_manifest(str(folder / MANIFEST))
        with context.database.session() as session:
            waiting = select(JobRow.id).filter_by(state=State.QUEUED).offset(MAX_WAITING - 1)
            if session.scalar(waiting):
                raise HTTPException(503, f"{MAX_WAITING} jobs are waiting; try again later")
            job = JobRow(
                user_id=user.id,
                folder=folder.name,
                task=job_request.task,
                settings=settings,
                state=State.QUEUED,
            )
            session.add(job)
    except (InputError, HTTPException):
        shutil.rmtree(folder)
        raise
    return JobView.model_validate(job)


@router.get("/jobs")
def latest_jobs(context: ContextDep, _: Caller) -> list[JobView]:
    """Lists the latest jobs, newest first."""
    with context.database.session() as session:
        latest = select(JobRow).order_by(JobRow.id.desc()).limit(MAX_WAITING)
        return list(map(JobView.model_validate, session.scalars(latest)))


@router.get("/jobs/{job_id}")
def job_result(job_id: Number, context: ContextDep, _: Caller) -> JobResult:
    """Returns a job's state and progress, and its summary once it is done."""
    with context.database.session() as session:
        job = session.get_one(JobRow, job_id)
        result = JobResult.model_validate(job)
        if job.state != State.DONE:
            return result
    summary = json.loads((context.job_folder(job.folder) / OUT / "summary.json").read_bytes())
    return result.model_copy(update={"summary": summary})


@router.get("/jobs/{job_id}/{name}", response_class=FileResponse)
def job_file(job_id: Number, name: ResultFile, context: ContextDep, _: Caller) -> FileResponse:
    """Returns one result file of a job that is done."""
    with context.database.session() as session:
        job = session.get_one(JobRow, job_id)
    path = context.job_folder(job.folder) / OUT / name
    if job.state != State.DONE or not path.exists():
        raise HTTPException(404, f"this job is {job.state}, and has no {name}")
    return FileResponse(path)


@router.delete("/jobs/{job_id}")
def cancel(job_id: Number, context: ContextDep, _: Caller) -> JobView:
    """Cancels a queued or running job. A job that has ended stays as it is."""
    unfinished = JobRow.state.in_([State.QUEUED, State.RUNNING])
    with context.database.session() as session:
        session.execute(
            update(JobRow).where(JobRow.id == job_id, unfinished).values(state=State.CANCELLED)
        )
        return JobView.model_validate(session.get_one(JobRow, job_id))
