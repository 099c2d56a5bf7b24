"""Aligns serial sections of one block of tissue, by their outline and shading."""

from collections.abc import Iterable

import cv2
import numpy as np
from pydantic import BaseModel

from mucosa.libs.arrays import Array
from mucosa.libs.io.packed import PackedArray
from mucosa.libs.slides.raster import Raster
from mucosa.libs.slides.tissue import Tissue

MIN_SECTION_MM2 = 0.25
MAX_PICTURE_PX = 256
# The rotation is searched for on small pictures, and then refined on larger ones.
COARSE_PX = 64
FINE_PX = 192
MAX_AREA_RATIO = 1.3
MIN_CORRELATION = 0.7


class Section(BaseModel, frozen=True):
    """Holds a small picture of one piece of tissue: its darkness, alone on a black background."""

    number: int
    area_mm2: float
    corner_um: tuple[float, float]
    mpp: float
    picture: PackedArray


def sections_of(tissue: Tissue, numbers: Iterable[int]) -> list[Section]:
    """Returns a `Section` for each numbered piece, except those too small or too pale to align."""
    grid = tissue.sections
    sections = []
    for number in sorted(numbers):
        mask = grid.with_values(grid.values == number)
        area_mm2 = grid.mm2(mask.values)
        if area_mm2 < MIN_SECTION_MM2:
            continue
        box = mask.bounding_box()
        scale = min(1.0, MAX_PICTURE_PX / max(box.width, box.height))
        picture = np.where(mask.crop(box).values, tissue.darkness.crop(box).values, 0)
        picture = cv2.resize(picture, None, fx=scale, fy=scale, interpolation=cv2.INTER_AREA)
        # A piece that is as pale as glass has no centre of mass to align.
        if not picture.any():
            continue
        sections.append(
            Section(
                number=number,
                area_mm2=area_mm2,
                corner_um=(box.x * grid.mpp, box.y * grid.mpp),
                mpp=grid.mpp / scale,
                picture=picture,
            )
        )
    return sections


def align(moving: Section, fixed: Section) -> Array | None:
    """Returns the rigid transform that maps `moving` onto `fixed`, as a 3×3 matrix in microns.

    It returns None if the two differ too much to be sections of the same tissue.
    """
    areas = moving.area_mm2, fixed.area_mm2
    if max(areas) > MAX_AREA_RATIO * min(areas):
        return None
    source, target = (Raster(section.picture, section.mpp) for section in (moving, fixed))
    span_um = 1.3 * max(max(picture.values.shape) * picture.mpp for picture in (source, target))

    def view(picture: Raster, side: int, degrees: float = 0) -> tuple[Array, Array]:
        """Returns the picture rotated about its centre of mass and centred in a square.

        It also returns the matrix from the picture's microns to the square's pixels.
        """
        zoom = picture.mpp * side / span_um
        moments = cv2.moments(picture.values)
        centre = np.array([moments["m10"], moments["m01"]]) / moments["m00"]
        warp = cv2.getRotationMatrix2D(tuple(centre), degrees, zoom)
        warp[:, 2] += side / 2 - centre
        smooth = cv2.GaussianBlur(picture.values.astype(np.float32), (0, 0), 0.8 / zoom)
        to_pixels = np.array([[1 / picture.mpp, 0, -0.5], [0, 1 / picture.mpp, -0.5], [0, 0, 1]])
        return cv2.warpAffine(smooth, warp, (side, side)), _homogeneous(warp) @ to_pixels

    coarse_target, _ = view(target, COARSE_PX)

    def agreement(degrees: int) -> float:
        coarse_source, _ = view(source, COARSE_PX, degrees)
        return float((coarse_source * coarse_target).sum())

    best_degrees = max(range(0, 360, 10), key=agreement)
    fine_source, from_source = view(source, FINE_PX, best_degrees)
    fine_target, from_target = view(target, FINE_PX)
    try:
        criteria = (cv2.TERM_CRITERIA_COUNT | cv2.TERM_CRITERIA_EPS, 40, 1e-4)
        _, target_to_source = cv2.findTransformECC(
            fine_target, fine_source, np.eye(2, 3, dtype=np.float32), cv2.MOTION_EUCLIDEAN, criteria
        )
    except cv2.error:  # The refinement did not converge.
        return None
    flags = cv2.WARP_INVERSE_MAP | cv2.INTER_LINEAR
    aligned = cv2.warpAffine(fine_source, target_to_source, fine_target.shape, flags=flags)
    # Any two blobs agree on their outline. Serial sections agree on their detail too.
    source_detail, target_detail = (
        picture - cv2.GaussianBlur(picture, (0, 0), FINE_PX / 32)
        for picture in (aligned, fine_target)
    )
    correlation = cv2.matchTemplate(source_detail, target_detail, cv2.TM_CCOEFF_NORMED).item()
    if correlation < MIN_CORRELATION:
        return None
    between = np.linalg.inv(_homogeneous(target_to_source) @ from_target) @ from_source
    transform: Array = (
        _translation(*fixed.corner_um) @ between @ np.linalg.inv(_translation(*moving.corner_um))
    )
    return transform


def _homogeneous(affine: Array) -> Array:
    return np.vstack([affine, (0, 0, 1)])


def _translation(x: float, y: float) -> Array:
    return np.array([[1, 0, x], [0, 1, y], [0, 0, 1]])
