"""Photographs and RCC files, which are answered at once."""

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
from mucosa.serve.lanes import MOST_LANES, LaneRequest
from mucosa.serve.replica import call_with_retry
from mucosa.serve.schemas import ClassifyResponse, CountResponse, ScoreResponse, WorkupResponse
from mucosa.serve.uploads import Upload
from mucosa.serve.workup import work_up

MOST_IMAGES = 32
FORM = Form(media_type="multipart/form-data")


class Images(BaseModel, frozen=True, extra="forbid"):
    images: list[UploadFile] = Field([], max_length=MOST_IMAGES, description="JPEG, PNG or TIFF")
    mpp: float | None = Field(None, ge=FINEST_MPP, le=COARSEST_MPP, description="µm per pixel")

    async def photographs(self, *, required: bool = True) -> list[Upload]:
        if required and not self.images:
            raise InputError("send one or more images")
        uploads = [await _read(each) for each in self.images]
        for each in uploads:
            await run_in_threadpool(each.require_photograph)
        return uploads


class Lanes(BaseModel, frozen=True, extra="forbid"):
    lanes: list[UploadFile] = Field([], max_length=MOST_LANES, description="RCC files, or zips")
    sites: list[Line] = Field([], description="of each of one patient's files, in their order")
    patient: Line = ""
    visit: Line = ""
    extras: list[Line] = Field([], description="numbers that the model needs, as name=value")

    async def request(self, manifest: UploadFile | None = None) -> LaneRequest:
        pairs = [each.split("=", 1) for each in self.extras if each]
        if any(len(pair) < 2 for pair in pairs):
            raise InputError("write each of the extras as name=value")
        columns = {column_key(name): value.strip() for name, value in pairs}
        columns |= {"patient": self.patient, "visit": self.visit}
        return LaneRequest(
            files=[await _read(each) for each in self.lanes],
            sites=self.sites,
            columns={name: value for name, value in columns.items() if value},
            manifest=await _read(manifest) if manifest else None,
        )


class ToClassify(Vote, Images, frozen=True):
    pass


class ToCount(Counting, Images, frozen=True):
    pass


class ToScore(Lanes, frozen=True):
    manifest: UploadFile | None = Field(None, description="for several patients: CSV or TSV")


class ToWorkUp(Lanes, Images, frozen=True):
    patient: Line = Field("the patient", min_length=1)


def router_for(models: Mapping[str, Any]) -> APIRouter:
    router = APIRouter(tags=["At once"], dependencies=[allowed(Role.ADMIN, Role.CLIENT)])

    async def classify(form: Annotated[ToClassify, FORM]) -> Any:
        """As `mucosa eoe predict`."""
        vote = Vote(**form.model_dump(include=set(Vote.model_fields)))
        return await call_with_retry(
            models["eoe"].classify, await form.photographs(), form.mpp, vote
        )

    async def count(form: Annotated[ToCount, FORM]) -> Any:
        """As `mucosa eos count`."""
        rule = Counting(**form.model_dump(include=set(Counting.model_fields)))
        return await call_with_retry(models["eos"].count, await form.photographs(), form.mpp, rule)

    async def score(form: Annotated[ToScore, FORM]) -> Any:
        """As `mucosa mrna score`."""
        if not form.lanes:
            raise InputError("send one or more lanes")
        return await call_with_retry(models["mrna"].score, await form.request(form.manifest))

    @router.post("/eoe/workup")
    async def eoe_workup(form: Annotated[ToWorkUp, FORM]) -> WorkupResponse:
        """One patient's images and lanes, by every model that is served. Nothing is fused."""
        images = await form.photographs(required=not form.lanes)
        return await work_up(models, images, form.mpp, await form.request())

    routes: dict[str, tuple[str, Any, type]] = {
        "eoe": ("predict", classify, ClassifyResponse),
        "eos": ("count", count, CountResponse),
        "mrna": ("score", score, ScoreResponse),
    }
    for task, (verb, endpoint, answer) in routes.items():
        if task in models:
            router.post(f"/{task}/{verb}", response_model=answer)(endpoint)
    return router


async def _read(file: UploadFile) -> Upload:
    return Upload(file.filename or "unnamed", await file.read())
