"""Defines `Raster`, a coarse map of part of a slide, and morphology on masks."""

from collections import defaultdict
from dataclasses import dataclass

import cv2
import numpy as np
import shapely

from mucosa.libs.arrays import Array, Mask, Points
from mucosa.libs.slides.geometry import Box


@dataclass(frozen=True)
class Raster:
    """Holds a coarse map of part of a slide, which can be looked up in microns.

    Its pixels are `mpp` microns wide, and `x` and `y` place its top-left corner in such pixels.
    """

    values: Array
    mpp: float
    x: int = 0
    y: int = 0

    @property
    def box(self) -> Box:
        """Returns the map's position and size, in its own pixels."""
        return Box(self.x, self.y, self.values.shape[1], self.values.shape[0])

    @property
    def pixel_mm2(self) -> float:
        """Returns the area of one pixel, in mm²."""
        return (self.mpp / 1000) ** 2

    def mm2(self, mask: Mask) -> float:
        """Returns the area, in mm², of a mask that has this map's pixel size."""
        return int(np.count_nonzero(mask)) * self.pixel_mm2

    def with_values(self, values: Array) -> "Raster":
        """Returns a map of other values on the same grid."""
        return Raster(values, self.mpp, self.x, self.y)

    def crop(self, box: Box) -> "Raster":
        """Returns a copy of the part in `box`, with zeros where the box reaches beyond this map."""
        values = np.zeros((box.height, box.width, *self.values.shape[2:]), self.values.dtype)
        shared = box.intersection(self.box)
        if shared.area:
            values[shared.within(box)] = self.values[shared.within(self.box)]
        return Raster(values, self.mpp, box.x, box.y)

    def add(self, other: "Raster") -> None:
        """Adds, in place, the part of another map on the same grid that lies within this one."""
        shared = other.box.intersection(self.box)
        self.values[shared.within(self.box)] += other.values[shared.within(other.box)]

    def bounding_box(self) -> Box:
        """Returns the bounding box of the non-zero values."""
        x, y, width, height = cv2.boundingRect((self.values != 0).view(np.uint8))
        return Box(self.x + x, self.y + y, width, height)

    def under(self, box: Box, mpp: float) -> Array:
        """Returns the values that `box` touches, where `box` is in pixels of `mpp` microns."""
        return self.crop(box.scaled(mpp / self.mpp)).values

    def centres(self) -> Array:
        """Returns the (x, y) centre of every pixel in microns, with shape (height, width, 2)."""
        columns, rows = np.meshgrid(np.arange(self.box.width), np.arange(self.box.height))
        return (np.stack([columns + self.x, rows + self.y], axis=-1) + 0.5) * self.mpp

    def outlines(self, smallest_mm2: float) -> list[shapely.Polygon]:
        """Returns the outlines of a mask as polygons, in microns.

        Pieces and holes under `smallest_mm2` are left out.
        """
        contours, hierarchy = cv2.findContours(
            self.values.view(np.uint8), cv2.RETR_CCOMP, cv2.CHAIN_APPROX_SIMPLE
        )
        rings = {
            index: (contour[:, 0] + (self.x + 0.5, self.y + 0.5)) * self.mpp
            for index, contour in enumerate(contours)
            if cv2.contourArea(contour) * self.pixel_mm2 > smallest_mm2
        }
        # OpenCV lists each contour's parent last, and gives -1 for an outer contour.
        parents = {index: hierarchy[0, index, -1] for index in rings}
        holes = defaultdict(list)
        for index, ring in rings.items():
            holes[parents[index]].append(ring)
        pieces = (
            shapely.Polygon(ring, holes[index])
            for index, ring in rings.items()
            if parents[index] < 0
        )
        # A contour runs through the middle of the outermost pixels, so it grows by half a pixel.
        grown = (piece.simplify(0.75 * self.mpp).buffer(self.mpp / 2, 1) for piece in pieces)
        return list(shapely.get_parts(list(grown)))

    def at(self, points_um: Points) -> Array:
        """Returns the value at each point, or at the nearest edge for a point beyond the map."""
        pixels = np.floor(points_um / self.mpp).astype(int) - (self.x, self.y)
        pixels = np.clip(pixels, 0, (self.box.width - 1, self.box.height - 1))
        values: Array = self.values[pixels[..., 1], pixels[..., 0]]
        return values


def disc(radius_px: float) -> Array:
    """Returns a disc-shaped structuring element."""
    return cv2.getStructuringElement(cv2.MORPH_ELLIPSE, (2 * round(radius_px) + 1,) * 2)


def dilate(mask: Mask, radius_px: float) -> Mask:
    """Returns the mask grown by the radius in every direction."""
    grown = mask.astype(np.uint8)
    # The mask grows in small steps, since a kernel's cost rises with its area.
    for step in np.diff(np.rint(np.linspace(0, radius_px, 2 + int(radius_px) // 6))):
        cv2.dilate(grown, disc(step), grown)
    return grown.view(bool)


def closed(mask: Mask, radius_px: float) -> Mask:
    """Returns the morphological closing, which fills gaps up to twice the radius wide."""
    return ~dilate(~dilate(mask, radius_px), radius_px)


def opened(mask: Mask, radius_px: float) -> Mask:
    """Returns the morphological opening, which removes parts thinner than twice the radius."""
    return ~closed(~mask, radius_px)


def remove_small_objects(mask: Mask, smallest_px: float) -> Mask:
    """Returns the mask without its connected components of fewer than `smallest_px` pixels."""
    if not mask.any():
        return mask
    _, labels, stats, _ = cv2.connectedComponentsWithStats(mask.astype(np.uint8))
    is_large: Mask = stats[:, cv2.CC_STAT_AREA] >= smallest_px
    kept = mask.copy()
    kept[mask] = is_large[labels[mask].astype(int)]
    return kept


def components_touching(mask: Mask, place: Mask) -> Mask:
    """Returns the connected components of `mask` that overlap `place`."""
    labels: Array = cv2.connectedComponents(mask.view(np.uint8))[1]
    return np.isin(labels, np.unique(labels[mask & place]))
