"""Aligns serial sections of one block of tissue, by their outline and shading."""

from collections.abc import Iterable

import cv2
import numpy as np
from pydantic import BaseModel

from mucosa.libs.arrays import Array
from mucosa.libs.slides.raster import Raster
from mucosa.libs.slides.tissue import Tissue

SMALLEST_SECTION_MM2 = 0.25
LARGEST_PICTURE_PX = 256
ROUGH_PX, FINE_PX = 64, 192
MOST_AREA_RATIO = 1.3
LEAST_LIKENESS = 0.7


class Section(BaseModel, frozen=True, ser_json_bytes="base64", val_json_bytes="base64"):
    """One piece of tissue, alone on a black ground."""

    number: int
    area_mm2: float
    corner_um: tuple[float, float]
    mpp: float
    png: bytes


def sections_of(tissue: Tissue, numbers: Iterable[int]) -> list[Section]:
    grid, sections = tissue.sections, []
    for number in sorted(numbers):
        mask = grid.like(grid.values == number)
        area_mm2 = grid.mm2(mask.values)
        if area_mm2 < SMALLEST_SECTION_MM2:
            continue
        box = mask.occupied()
        scale = min(1.0, LARGEST_PICTURE_PX / max(box.width, box.height))
        picture = tissue.darkness.crop(box).values * mask.crop(box).values
        picture = cv2.resize(picture, None, fx=scale, fy=scale, interpolation=cv2.INTER_AREA)
        if not picture.any():  # it is as pale as glass, so it has no centre to align
            continue
        sections.append(
            Section(
                number=number,
                area_mm2=area_mm2,
                corner_um=(box.x * grid.mpp, box.y * grid.mpp),
                mpp=grid.mpp / scale,
                png=mask.like(picture).png(),
            )
        )
    return sections


def align(moving: Section, fixed: Section) -> Array | None:
    """The 3×3 turn and shift, in microns, that lays `moving` on `fixed`; None if they differ."""
    areas = moving.area_mm2, fixed.area_mm2
    if max(areas) > MOST_AREA_RATIO * min(areas):
        return None
    source, target = (Raster.from_png(each.png, each.mpp) for each in (moving, fixed))
    span_um = 1.3 * max(max(each.values.shape) * each.mpp for each in (source, target))

    def view(picture: Raster, side: int, degrees: float = 0) -> tuple[Array, Array]:
        """The picture about its centre of mass, and the map to that from the picture's microns."""
        zoom = picture.mpp * side / span_um
        moments = cv2.moments(picture.values)
        centre = np.array([moments["m10"], moments["m01"]]) / moments["m00"]
        warp = cv2.getRotationMatrix2D(tuple(centre), degrees, zoom)
        warp[:, 2] += side / 2 - centre
        smooth = cv2.GaussianBlur(picture.values.astype(np.float32), (0, 0), 0.8 / zoom)
        to_pixels = np.array([[1 / picture.mpp, 0, -0.5], [0, 1 / picture.mpp, -0.5], [0, 0, 1]])
        return cv2.warpAffine(smooth, warp, (side, side)), _square(warp) @ to_pixels

    rough, _ = view(target, ROUGH_PX)
    degrees = max(
        range(0, 360, 10), key=lambda each: float((view(source, ROUGH_PX, each)[0] * rough).sum())
    )
    (turned, from_source), (goal, from_target) = (
        view(source, FINE_PX, degrees),
        view(target, FINE_PX),
    )
    try:
        stop = (cv2.TERM_CRITERIA_COUNT | cv2.TERM_CRITERIA_EPS, 40, 1e-4)
        _, back = cv2.findTransformECC(
            goal, turned, np.eye(2, 3, dtype=np.float32), cv2.MOTION_EUCLIDEAN, stop
        )
    except cv2.error:  # did not converge
        return None
    laid = cv2.warpAffine(turned, back, goal.shape, flags=cv2.WARP_INVERSE_MAP | cv2.INTER_LINEAR)
    # Any two blobs agree on their outline. Serial sections agree on their detail too.
    details = [each - cv2.GaussianBlur(each, (0, 0), FINE_PX / 32) for each in (laid, goal)]
    if cv2.matchTemplate(details[0], details[1], cv2.TM_CCOEFF_NORMED).item() < LEAST_LIKENESS:
        return None
    between = np.linalg.inv(_square(back) @ from_target) @ from_source
    transform: Array = _shift(*fixed.corner_um) @ between @ np.linalg.inv(_shift(*moving.corner_um))
    return transform


def _square(affine: Array) -> Array:
    return np.vstack([affine, (0, 0, 1)])


def _shift(x: float, y: float) -> Array:
    return np.array([[1, 0, x], [0, 1, y], [0, 0, 1]])
