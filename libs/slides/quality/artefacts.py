"""Finds tissue that is hidden by pen, a fold, a bubble or a black part of the picture."""

from typing import NamedTuple

import cv2
import numpy as np

from mucosa.libs.arrays import Array, Mask, Rgb
from mucosa.libs.slides.colour import DENSITY
from mucosa.libs.slides.raster import Raster, closed, dilate, opened, without_specks

# Densities are kept as bytes, in units of this.
UNIT = 1 / 50
# Haematoxylin and eosin absorb at most this much red, and blue, for each part of green.
MOST_RED, MOST_BLUE = 0.95, 0.75
# The density beyond those shares from which something else lies on the slide.
LEAST_FOREIGN = 0.15
# A fold holds this much stain, and this many times as much as the slide's usual tissue.
LEAST_FOLD, FOLD_RATIO = 0.6, 1.7
# Cells still show through a grey shadow until the density of blue reaches this.
DARKEST_SHADOW = 1.2
# What is thinner hides no group of cells, and is mostly the ink on a surgical margin.
THINNEST_UM = 64
# A rim is this dense in blue, and both red and blue have this share of the density of green.
LEAST_RIM, LEAST_GREY_SHARE = 0.6, 0.66
LARGEST_BUBBLE_MM2 = 10
SMALLEST_HIDDEN_MM2 = 0.05
# Red pen and blood are this dense in blue, and have at most this share of green's density in red.
LEAST_RED_PATCH, MOST_RED_SHARE = 0.55, 0.5


class Artefacts(NamedTuple):
    """Masks of what lies over the tissue."""

    hidden: Mask
    # Light red pen, or blood, which has the same colour. Nuclei show through it, but granules not.
    red: Mask


def find_artefacts(overview: Rgb, tissue: Raster) -> Artefacts:
    """Finds what lies over a tissue mask. The overview has two pixels for each of the mask's."""
    if not tissue.values.any():
        return Artefacts(tissue.values, tissue.values)
    picture = cv2.resize(overview, tissue.box[2:], interpolation=cv2.INTER_AREA)
    red, green, blue = cv2.split(cv2.LUT(picture, (DENSITY.clip(0) / UNIT).astype(np.uint8)))
    excess = cv2.max(
        cv2.addWeighted(red, 1, green, -MOST_RED, 0), cv2.addWeighted(blue, 1, green, -MOST_BLUE, 0)
    )
    foreign, radius_px = excess > LEAST_FOREIGN / UNIT, THINNEST_UM / 2 / tissue.mpp
    stain = cv2.subtract(green, blue)
    fold = stain > max(LEAST_FOLD / UNIT, FOLD_RATIO * np.quantile(stain[tissue.values], 0.7))
    opaque = opened(foreign | fold | (blue > DARKEST_SHADOW / UNIT), radius_px)
    # Tissue that reaches something opaque may go on under it.
    hidden = opaque & dilate(tissue.values, 2 * radius_px)
    rims = _dark_grey(overview) & ~dilate(opaque, radius_px)
    hidden |= opened(_enclosed(closed(rims, 1), tissue), radius_px) & dilate(
        tissue.values, radius_px
    )
    least_blue = max(LEAST_RED_PATCH / UNIT, FOLD_RATIO * np.quantile(blue[tissue.values], 0.7))
    reddened = opened((blue > least_blue) & (red < MOST_RED_SHARE * green), radius_px)
    smallest_px = SMALLEST_HIDDEN_MM2 / tissue.pixel_mm2
    return Artefacts(without_specks(hidden, smallest_px), without_specks(reddened, smallest_px))


def _dark_grey(overview: Rgb) -> Mask:
    """Marks the mask's pixels that hold a dark grey one, such as of a bubble's thin rim."""
    rows, columns = np.nonzero(overview[..., 2] < np.argmax(DENSITY < LEAST_RIM))
    red, green, blue = DENSITY[overview[rows, columns]].T
    is_grey = np.minimum(red, blue) > LEAST_GREY_SHARE * green
    marked = np.zeros((len(overview) // 2, overview.shape[1] // 2), bool)
    marked[rows[is_grey] // 2, columns[is_grey] // 2] = True
    return marked


def _enclosed(lines: Mask, grid: Raster) -> Mask:
    """Marks the inside of each closed line that is small enough to be a bubble's rim."""
    contours, _ = cv2.findContours(lines.view(np.uint8), cv2.RETR_LIST, cv2.CHAIN_APPROX_SIMPLE)
    inside: Array = np.zeros(lines.shape, np.uint8)
    for contour in contours:
        # The outline of a hole has a positive area, and that of a patch of dark nuclei has not.
        mm2 = cv2.contourArea(contour, oriented=True) * grid.pixel_mm2
        if SMALLEST_HIDDEN_MM2 < mm2 < LARGEST_BUBBLE_MM2:
            cv2.fillPoly(inside, [contour], 1)
    return inside.view(bool)
