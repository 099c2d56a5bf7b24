"""Measures what makes a section fit to be called negative: submucosa that lies under its mucosa."""

from dataclasses import dataclass

import cv2
import numpy as np

from mucosa.libs.arrays import Array, Mask
from mucosa.libs.cells.layers import Layers
from mucosa.libs.hca.anatomy import MUCOSA, SQUAMOUS, SUBMUCOSA
from mucosa.libs.slides.raster import Raster, dilate, opened, patches_at, without_specks
from mucosa.libs.slides.sections import SMALLEST_SECTION_MM2

# Anything thinner is the rim of the tissue, a gap between villi or an error of the map.
THINNEST_LAYER_UM = 96
SMALLEST_MUCOSA_MM2, SMALLEST_SQUAMOUS_MM2 = 0.1, 0.04
# Where less of a section's mucosa is convincing, it is more likely another organ or a tumour.
LEAST_CONVINCING_SHARE = 0.75
# Submucosa begins this near the mucosa, even behind a slanting cut of the muscularis mucosae.
WIDEST_GAP_UM = 320
# A scrap of mucosa does not make a lobe of fat into a biopsy.
MOST_SUBMUCOSA_PER_MUCOSA = 5
# The share of a section's lining from which squamous epithelium is no error of the map.
LEAST_SQUAMOUS_SHARE = 0.02
# From this size, a patch at the surface counts even if the net is unsure of it, as when inflamed.
SMALLEST_UNSURE_SQUAMOUS_MM2 = 0.15


@dataclass(frozen=True)
class Adequacy:
    # One figure for each section that is more than a crumb, largest first.
    submucosa_mm2: list[float]
    squamous_mm2: float


def measure_adequacy(layers: Layers, sections: Raster, searched: Mask) -> Adequacy:
    """Only submucosa that was searched counts."""
    numbers, pixel_mm2 = sections.values, sections.pixel_mm2

    def solid(mask: Mask, smallest_mm2: float = 0) -> Mask:
        thick = opened(mask, THINNEST_LAYER_UM / 2 / sections.mpp)
        return without_specks(thick, smallest_mm2 / pixel_mm2) & (numbers > 0)

    def mm2_by_section(mask: Mask) -> Array:
        return np.bincount(numbers[mask], minlength=numbers.max() + 1) * pixel_mm2

    mucosa = solid(layers.convincing(MUCOSA), SMALLEST_MUCOSA_MM2)
    mucosa_mm2 = mm2_by_section(mucosa)
    mucosa_mm2[mucosa_mm2 < LEAST_CONVINCING_SHARE * mm2_by_section(layers.mask(MUCOSA))] = 0
    submucosa_mm2 = np.minimum(
        mm2_by_section(_under(mucosa, solid(layers.mask(SUBMUCOSA)), sections) & searched),
        MOST_SUBMUCOSA_PER_MUCOSA * mucosa_mm2,
    )
    unsure = solid(layers.mask(SQUAMOUS), SMALLEST_UNSURE_SQUAMOUS_MM2)
    squamous_mm2 = mm2_by_section(
        solid(layers.convincing(SQUAMOUS), SMALLEST_SQUAMOUS_MM2)
        | patches_at(unsure, dilate(numbers == 0, 2))
    )
    is_low = squamous_mm2 >= LEAST_SQUAMOUS_SHARE * (squamous_mm2 + mucosa_mm2)
    is_section = mm2_by_section(numbers > 0) >= SMALLEST_SECTION_MM2
    return Adequacy(
        sorted(submucosa_mm2[is_section].tolist(), reverse=True), float(squamous_mm2[is_low].sum())
    )


def _under(mucosa: Mask, submucosa: Mask, sections: Raster) -> Mask:
    """Keeps each connected stretch of submucosa that borders on mucosa of its own section."""
    reach = np.ones((1 + 2 * round(WIDEST_GAP_UM / sections.mpp),) * 2, np.uint8)
    nearby_section = cv2.dilate((sections.values * mucosa).astype(np.float32), reach)
    return patches_at(submucosa, nearby_section == sections.values)
