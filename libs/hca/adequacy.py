"""Measures what makes a section fit to be called negative: submucosa that lies under its mucosa."""

from dataclasses import dataclass

import cv2
import numpy as np

from mucosa.libs.arrays import Array, Mask
from mucosa.libs.cells.layers import Layers
from mucosa.libs.hca.anatomy import MUCOSA, SQUAMOUS, SUBMUCOSA
from mucosa.libs.slides.raster import (
    Raster,
    components_touching,
    dilate,
    opened,
    remove_small_objects,
)
from mucosa.libs.slides.sections import MIN_SECTION_MM2

# Anything thinner is the rim of the tissue, a gap between villi or an error of the map.
THINNEST_LAYER_UM = 96
MIN_MUCOSA_MM2 = 0.1
MIN_SQUAMOUS_MM2 = 0.04
# Where less of a section's mucosa is convincing, it is more likely another organ or a tumour.
MIN_CONVINCING_SHARE = 0.75
# Submucosa begins this near the mucosa, even behind a slanting cut of the muscularis mucosae.
WIDEST_GAP_UM = 320
# A scrap of mucosa does not make a lobe of fat into a biopsy.
MAX_SUBMUCOSA_PER_MUCOSA = 5
# From this share of a section's lining, squamous epithelium is not an error of the map.
MIN_SQUAMOUS_SHARE = 0.02
# From this size, a patch at the surface counts even if the net is unsure of it, as when inflamed.
MIN_UNSURE_SQUAMOUS_MM2 = 0.15


@dataclass(frozen=True)
class Adequacy:
    """Holds the areas that decide whether a slide can support a negative finding."""

    # Each section of at least `MIN_SECTION_MM2` has one entry, and the largest comes first.
    submucosa_mm2: list[float]
    squamous_mm2: float


def measure_adequacy(layers: Layers, sections: Raster, searched: Mask) -> Adequacy:
    """Measures each section's submucosa under mucosa, and the slide's squamous epithelium.

    Only submucosa that was searched counts. `sections` numbers the sections from 1.
    """
    numbers = sections.values
    pixel_mm2 = sections.pixel_mm2

    def solid(mask: Mask, smallest_mm2: float = 0) -> Mask:
        thick = opened(mask, THINNEST_LAYER_UM / 2 / sections.mpp)
        return remove_small_objects(thick, smallest_mm2 / pixel_mm2) & (numbers > 0)

    def mm2_by_section(mask: Mask) -> Array:
        return np.bincount(numbers[mask], minlength=numbers.max() + 1) * pixel_mm2

    mucosa = solid(layers.convincing(MUCOSA), MIN_MUCOSA_MM2)
    mucosa_mm2 = mm2_by_section(mucosa)
    mucosa_mm2[mucosa_mm2 < MIN_CONVINCING_SHARE * mm2_by_section(layers.mask(MUCOSA))] = 0
    submucosa = _submucosa_under(mucosa, solid(layers.mask(SUBMUCOSA)), sections)
    submucosa_mm2 = np.minimum(
        mm2_by_section(submucosa & searched), MAX_SUBMUCOSA_PER_MUCOSA * mucosa_mm2
    )
    unsure = solid(layers.mask(SQUAMOUS), MIN_UNSURE_SQUAMOUS_MM2)
    sure = solid(layers.convincing(SQUAMOUS), MIN_SQUAMOUS_MM2)
    surface = dilate(numbers == 0, 2)
    squamous_mm2 = mm2_by_section(sure | components_touching(unsure, surface))
    has_squamous = squamous_mm2 >= MIN_SQUAMOUS_SHARE * (squamous_mm2 + mucosa_mm2)
    is_section = mm2_by_section(numbers > 0) >= MIN_SECTION_MM2
    return Adequacy(
        submucosa_mm2=sorted(submucosa_mm2[is_section].tolist(), reverse=True),
        squamous_mm2=float(squamous_mm2[has_squamous].sum()),
    )


def _submucosa_under(mucosa: Mask, submucosa: Mask, sections: Raster) -> Mask:
    """Keeps each connected stretch of submucosa that borders on mucosa of its own section."""
    kernel = np.ones((1 + 2 * round(WIDEST_GAP_UM / sections.mpp),) * 2, np.uint8)
    nearby_section = cv2.dilate((sections.values * mucosa).astype(np.float32), kernel)
    return components_touching(submucosa, nearby_section == sections.values)
