"""Finds tissue that is hidden by pen, a fold, a bubble or a black part of the picture."""

from typing import NamedTuple

import cv2
import numpy as np

from mucosa.libs.arrays import Array, Mask, Rgb
from mucosa.libs.slides.colour import DENSITY
from mucosa.libs.slides.raster import Raster, closed, dilate, opened, remove_small_objects

# Optical densities are stored as bytes, in steps of this size.
DENSITY_STEP = 1 / 50
# Haematoxylin and eosin absorb at most this much red, and blue, for each part of green.
MAX_RED_TO_GREEN = 0.95
MAX_BLUE_TO_GREEN = 0.75
# This much density beyond those ratios means that something other than stain lies on the slide.
MIN_FOREIGN_DENSITY = 0.15
# A fold holds at least this much stain, and this many times as much as the slide's usual tissue.
MIN_FOLD_DENSITY = 0.6
FOLD_RATIO = 1.7
# Cells still show through a grey shadow until the density of blue reaches this.
MAX_SHADOW_DENSITY = 1.2
# A thinner artefact hides no group of cells, and is mostly the ink on a surgical margin.
MIN_WIDTH_UM = 64
# A bubble's rim is this dense in blue, and both red and blue have this share of green's density.
MIN_RIM_DENSITY = 0.6
MIN_GREY_RATIO = 0.66
MAX_BUBBLE_MM2 = 10
MIN_HIDDEN_MM2 = 0.05
# In a small photograph, a smaller patch counts too if it is this share of the tissue.
MIN_HIDDEN_SHARE = 0.1
# Red pen and blood are this dense in blue, and have at most this share of green's density in red.
MIN_RED_PATCH_DENSITY = 0.55
MAX_RED_PATCH_RATIO = 0.5


class Artefacts(NamedTuple):
    """Holds masks of what lies over the tissue."""

    hidden: Mask
    # This marks light red pen and blood, which have the same colour. Nuclei show through them, but
    # granules do not.
    red: Mask


def find_artefacts(overview: Rgb, tissue: Raster) -> Artefacts:
    """Finds what lies over a tissue mask, in an overview of twice the mask's resolution."""
    if not tissue.values.any():
        return Artefacts(tissue.values, tissue.values)
    size = tissue.box.width, tissue.box.height
    picture = cv2.resize(overview, size, interpolation=cv2.INTER_AREA)
    density_table = (DENSITY.clip(0) / DENSITY_STEP).astype(np.uint8)
    red, green, blue = cv2.split(cv2.LUT(picture, density_table))
    radius_px = MIN_WIDTH_UM / 2 / tissue.mpp

    excess_red = cv2.addWeighted(red, 1, green, -MAX_RED_TO_GREEN, 0)
    excess_blue = cv2.addWeighted(blue, 1, green, -MAX_BLUE_TO_GREEN, 0)
    foreign = cv2.max(excess_red, excess_blue) > MIN_FOREIGN_DENSITY / DENSITY_STEP
    stain = cv2.subtract(green, blue)
    usual_stain = np.quantile(stain[tissue.values], 0.7)
    fold = stain > max(MIN_FOLD_DENSITY / DENSITY_STEP, FOLD_RATIO * usual_stain)
    shadow = blue > MAX_SHADOW_DENSITY / DENSITY_STEP
    opaque = opened(foreign | fold | shadow, radius_px)
    # Tissue that reaches something opaque may go on under it.
    hidden = opaque & dilate(tissue.values, 2 * radius_px)

    rims = _dark_grey(overview) & ~dilate(opaque, radius_px)
    bubbles = opened(_enclosed(closed(rims, 1), tissue), radius_px)
    hidden |= bubbles & dilate(tissue.values, radius_px)

    usual_blue = np.quantile(blue[tissue.values], 0.7)
    min_blue = max(MIN_RED_PATCH_DENSITY / DENSITY_STEP, FOLD_RATIO * usual_blue)
    reddened = opened((blue > min_blue) & (red < MAX_RED_PATCH_RATIO * green), radius_px)
    smallest_px = min(MIN_HIDDEN_MM2 / tissue.pixel_mm2, MIN_HIDDEN_SHARE * tissue.values.sum())
    return Artefacts(
        remove_small_objects(hidden, smallest_px), remove_small_objects(reddened, smallest_px)
    )


def _dark_grey(overview: Rgb) -> Mask:
    """Marks the mask's pixels that cover a dark grey overview pixel, as on a bubble's thin rim."""
    rows, columns = np.nonzero(overview[..., 2] < np.argmax(DENSITY < MIN_RIM_DENSITY))
    red, green, blue = DENSITY[overview[rows, columns]].T
    is_grey = np.minimum(red, blue) > MIN_GREY_RATIO * green
    marked = np.zeros((len(overview) // 2, overview.shape[1] // 2), bool)
    marked[rows[is_grey] // 2, columns[is_grey] // 2] = True
    return marked


def _enclosed(lines: Mask, grid: Raster) -> Mask:
    """Marks the inside of each closed line that is small enough to be a bubble's rim."""
    contours, _ = cv2.findContours(lines.view(np.uint8), cv2.RETR_LIST, cv2.CHAIN_APPROX_SIMPLE)
    inside: Array = np.zeros(lines.shape, np.uint8)
    for contour in contours:
        # The outline of a hole has a positive signed area, unlike that of a patch of dark nuclei.
        mm2 = cv2.contourArea(contour, oriented=True) * grid.pixel_mm2
        if MIN_HIDDEN_MM2 < mm2 < MAX_BUBBLE_MM2:
            cv2.fillPoly(inside, [contour], 1)
    return inside.view(bool)
