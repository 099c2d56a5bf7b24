"""Defines the routes for photographs and RCC files, which answer directly and need no job."""

from collections.abc import Mapping
from typing import Annotated, Any

from fastapi import APIRouter, Form, UploadFile
from fastapi.concurrency import run_in_threadpool
from pydantic import BaseModel, Field

from mucosa.libs.eoe.settings import Vote
from mucosa.libs.eos.settings import Counting
from mucosa.libs.errors import InputError
from mucosa.libs.io.columns import column_key
from mucosa.libs.review.users import Role
from mucosa.libs.slides.scale import COARSEST_MPP, FINEST_MPP
from mucosa.serve.api.types import Line, allowed
from mucosa.serve.lanes import MAX_LANES, LaneRequest
from mucosa.serve.replica import call_with_retry
from mucosa.serve.schemas import ClassifyResponse, CountResponse, ScoreResponse, WorkupResponse
from mucosa.serve.uploads import Upload
from mucosa.serve.workup import work_up

MAX_IMAGES = 32
FORM = Form(media_type="multipart/form-data")


class ImagesForm(BaseModel, frozen=True, extra="forbid"):
    """Holds the photographs of a request, and their scale."""

    images: list[UploadFile] = Field([], max_length=MAX_IMAGES, description="JPEG, PNG or TIFF")
    mpp: float | None = Field(None, ge=FINEST_MPP, le=COARSEST_MPP, description="µm per pixel")

    async def photographs(self, *, required: bool = True) -> list[Upload]:
        """Reads and checks each image, and refuses an empty list if images are `required`."""
        if required and not self.images:
            raise InputError("send one or more images")
        uploads = [await _read(image) for image in self.images]
        for upload in uploads:
            await run_in_threadpool(upload.require_photograph)
        return uploads


class LanesForm(BaseModel, frozen=True, extra="forbid"):
    """Holds the RCC files of a request, and what is known about their patient."""

    lanes: list[UploadFile] = Field([], max_length=MAX_LANES, description="RCC files, or zips")
    sites: list[Line] = Field([], description="for one patient: each file's site, in order")
    patient: Line = ""
    visit: Line = ""
    extras: list[Line] = Field([], description="numbers that the model needs, as name=value")

    async def request(self, manifest: UploadFile | None = None) -> LaneRequest:
        """Reads the files, and returns them in the form that the mRNA deployment takes."""
        pairs = [extra.split("=", 1) for extra in self.extras if extra]
        if any(len(pair) < 2 for pair in pairs):
            raise InputError("write each of the extras as name=value")
        columns = {column_key(name): value.strip() for name, value in pairs}
        columns |= {"patient": self.patient, "visit": self.visit}
        return LaneRequest(
            files=[await _read(lane) for lane in self.lanes],
            sites=self.sites,
            columns={name: value for name, value in columns.items() if value},
            manifest=await _read(manifest) if manifest else None,
        )


class ClassifyForm(Vote, ImagesForm, frozen=True):
    """Holds photographs to classify, and the rule that turns patch scores into a call."""


class CountForm(Counting, ImagesForm, frozen=True):
    """Holds photographs to count eosinophils in, and the counting rule."""


class ScoreForm(LanesForm, frozen=True):
    """Holds RCC files to score, with one patient's details or a manifest."""

    manifest: UploadFile | None = Field(None, description="for several patients: CSV or TSV")


class WorkupForm(LanesForm, ImagesForm, frozen=True):
    """Holds one patient's photographs and RCC files."""

    patient: Line = Field("the patient", min_length=1)


def router_for(models: Mapping[str, Any]) -> APIRouter:
    """Returns a router with the work-up, and a prediction route for each served model with one."""
    router = APIRouter(tags=["Predictions"], dependencies=[allowed(Role.ADMIN, Role.CLIENT)])

    async def classify(form: Annotated[ClassifyForm, FORM]) -> Any:
        """Classifies each photograph, as `mucosa eoe predict` does."""
        vote = Vote(**form.model_dump(include=set(Vote.model_fields)))
        return await call_with_retry(
            models["eoe"].classify, await form.photographs(), form.mpp, vote
        )

    async def count(form: Annotated[CountForm, FORM]) -> Any:
        """Gives the peak eosinophil count of each photograph, as `mucosa eos count` does."""
        rule = Counting(**form.model_dump(include=set(Counting.model_fields)))
        return await call_with_retry(models["eos"].count, await form.photographs(), form.mpp, rule)

    async def score(form: Annotated[ScoreForm, FORM]) -> Any:
        """Gives each patient's mRNA scores and call, as `mucosa mrna score` does."""
        if not form.lanes:
            raise InputError("send one or more lanes")
        return await call_with_retry(models["mrna"].score, await form.request(form.manifest))

    @router.post("/eoe/workup")
    async def eoe_workup(form: Annotated[WorkupForm, FORM]) -> WorkupResponse:
        """Runs every served EoE model on one patient's images and lanes.

        The findings are compared, and are never combined into one score.
        """
        images = await form.photographs(required=not form.lanes)
        return await work_up(models, images, form.mpp, await form.request())

    routes: dict[str, tuple[str, Any, type]] = {
        "eoe": ("predict", classify, ClassifyResponse),
        "eos": ("count", count, CountResponse),
        "mrna": ("score", score, ScoreResponse),
    }
    for task, (verb, endpoint, response_model) in routes.items():
        if task in models:
            router.post(f"/{task}/{verb}", response_model=response_model)(endpoint)
    return router


async def _read(file: UploadFile) -> Upload:
    return Upload(file.filename or "unnamed", await file.read())
