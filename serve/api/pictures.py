"""Serves a case's pictures and the tiles of its slides.

A scanner's label and macro images are never read.
"""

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
CACHE_HEADERS = {"cache-control": "private, max-age=600"}

router = APIRouter(prefix="/cases/{case_id}", tags=["Review"], default_response_class=Response)


@router.get("/pictures/{name}")
def picture(
    case_id: Number,
    name: Annotated[str, Path(pattern=r"^[\w.-]+$")],
    context: ContextDep,
    user: Viewer,
) -> Response:
    """Returns one of the pictures that are stored with a case.

    A search has image-1.jpg to image-36.jpg, and a count has field.jpg. Each slide has its own
    overview-0.jpg and, in a search, layers-0.png, which a reviewer gets only after signing.
    """
    is_overlay = name.endswith(".png")
    if is_overlay:
        require_unblinded(context, case_id, user)
    with context.database.session() as session:
        content = session.scalars(
            select(Picture.content).filter_by(case_id=case_id, name=name)
        ).one()
    if is_overlay:
        return Response(content, media_type="image/png")
    return Response(content, headers=CACHE_HEADERS, media_type="image/jpeg")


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
    """Returns a 512 px tile of a slide at a downsample of 2 to the power of `halvings`.

    Parts that cannot be read are painted red.
    """
    slide = _open_slide(context, case_id, index)
    downsample = 1 << halvings
    level = slide.bounds().scaled(1 / downsample)
    box = Box(column * TILE_PX, row * TILE_PX, TILE_PX, TILE_PX).intersection(level)
    if not box.area or (halvings and max(level) * 2 <= TILE_PX):
        raise HTTPException(404, "the slide has no such tile")
    pixels, damage = slide.read_downsampled(box, downsample)
    for damaged in damage:
        # A damaged part that was left white would be mistaken for glass.
        in_level = damaged.box.scaled(1 / downsample)
        in_tile = in_level._replace(x=in_level.x - box.x, y=in_level.y - box.y)
        pixels = cv2.rectangle(np.array(pixels), in_tile, UNSEARCHED_COLOUR, cv2.FILLED)
    return Response(jpeg(pixels, 88), headers=CACHE_HEADERS, media_type="image/jpeg")


@ttl_cache(maxsize=64, ttl=30)
def _open_slide(context: ServerContext, case_id: int, index: int) -> Slide:
    slides = load_case(context.database, case_id).slides
    if index >= len(slides) or not slides[index].size:
        raise HTTPException(404, "the case has no such slide")
    # This refuses a slide that lies outside the server's roots.
    context.find(slides[index].path)
    return slides[index].file().open()
