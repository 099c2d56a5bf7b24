"""A case's pictures, and tiles of its slides. A scanner's label and macro images are never read."""

from typing import Annotated

import cv2
import numpy as np
from cachetools.func import ttl_cache
from fastapi import APIRouter, HTTPException, Path, Response
from sqlalchemy import select

from mucosa.libs.hca.pictures import UNSEARCHED_COLOUR
from mucosa.libs.reports.pictures import jpeg
from mucosa.libs.review.case_store import load_case
from mucosa.libs.review.tables import Picture
from mucosa.libs.slides import Box, Slide
from mucosa.serve.api.review import require_unblinded
from mucosa.serve.api.types import ContextDep, Number, Viewer
from mucosa.serve.context import ServerContext

TILE_PX = 512
KEEP = {"cache-control": "private, max-age=600"}

router = APIRouter(prefix="/cases/{case_id}", tags=["Review"], default_response_class=Response)


@router.get("/pictures/{name}")
def picture(
    case_id: Number,
    name: Annotated[str, Path(pattern=r"^[\w.-]+$")],
    context: ContextDep,
    user: Viewer,
) -> Response:
    """image-1.jpg to image-36.jpg or field.jpg; for each slide, overview-0.jpg and layers-0.png."""
    if is_overlay := name.endswith(".png"):
        require_unblinded(context, case_id, user)
    with context.database.session() as session:
        content = session.scalars(
            select(Picture.content).filter_by(case_id=case_id, name=name)
        ).one()
    return Response(
        content, 200, {} if is_overlay else KEEP, "image/png" if is_overlay else "image/jpeg"
    )


@router.get("/slides/{index}/{halvings}/{column}/{row}.jpg")
def tile(
    case_id: Number,
    index: Number,
    halvings: Annotated[int, Path(ge=0, le=20)],
    column: Number,
    row: Number,
    context: ContextDep,
    _: Viewer,
) -> Response:
    """512 px of the slide, at full size halved so many times."""
    slide, downsample = _open(context, case_id, index), 1 << halvings
    level = slide.bounds().scaled(1 / downsample)
    box = Box(column * TILE_PX, row * TILE_PX, TILE_PX, TILE_PX).overlap(level)
    if not box.area or (halvings and max(level) * 2 <= TILE_PX):
        raise HTTPException(404, "the slide has no such tile")
    pixels, damage = slide.read_downsampled(box, downsample)
    for each in damage:
        # Left white, it would pass for glass.
        part = each.box.scaled(1 / downsample)
        place = part._replace(x=part.x - box.x, y=part.y - box.y)
        pixels = cv2.rectangle(np.array(pixels), place, UNSEARCHED_COLOUR, cv2.FILLED)
    return Response(jpeg(pixels, 88), 200, KEEP, "image/jpeg")


@ttl_cache(64, 30)
def _open(context: ServerContext, case_id: int, index: int) -> Slide:
    sheets = load_case(context.database, case_id).slides
    if index >= len(sheets) or not sheets[index].size:
        raise HTTPException(404, "the case has no such slide")
    context.find(sheets[index].path)
    return sheets[index].file().open()
