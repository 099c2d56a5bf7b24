"""Finds every eosinophil on a slide, and the layer that it lies in."""

from dataclasses import dataclass, field

import numpy as np
import pandas as pd

from mucosa.libs.arrays import Mask, Points, sigmoid
from mucosa.libs.cells.layers import Layers
from mucosa.libs.cells.record import load_record, save_record
from mucosa.libs.cells.slide_scan import HIDDEN_REACH_UM, SlideScan
from mucosa.libs.eos.anatomy import EPITHELIUM, OTHER, STROMA
from mucosa.libs.eos.model import DETECTOR, EosModel
from mucosa.libs.io.files import Location
from mucosa.libs.io.packed import PackedArray, PackedRgb
from mucosa.libs.parallel import MapFn, thread_map
from mucosa.libs.slides import SlideFile
from mucosa.libs.slides.raster import Raster, components_touching, dilate, opened
from mucosa.libs.slides.tissue import MASK_MPP
from mucosa.libs.status import SlideCoverage

# `sure` says that the net is sure of the cell, and `layer_sure` of the layer that it lies in.
COLUMNS = {"x": float, "y": float, "score": float, "layer": str, "sure": bool, "layer_sure": bool}
# Slivers and doubtful patches of other tissue must not add up to an adequate biopsy.
THINNEST_EPITHELIUM_UM = 96
SURELY_EPITHELIUM = 0.9
# A cell counts from this probability of epithelium, and is left out from this one of stroma.
LIKELY_EPITHELIUM = 0.7
SURELY_STROMA = 0.8
# The net must be sure of this share of a patch of epithelium. In another lab's stain, it is sure
# of little more.
MIN_SURE_SHARE = 0.15
# A slide that could not be read has no maps.
NO_MAP = np.zeros((0, 0), bool)
NO_PREVIEW = np.zeros((1, 1, 3), np.uint8)


class CountCoverage(SlideCoverage, frozen=True):
    """Holds everything that detection learns of a slide, other than its cells."""

    fingerprint: str = ""
    mpp: float = 1.0
    origin: tuple[int, int] = (0, 0)
    size: tuple[int, int] = (0, 0)
    best_section_mm2: float = 0.0  # of epithelium
    # Both masks are on the tissue mask's grid. Only epithelium that was searched is marked.
    epithelium_mask: PackedArray = NO_MAP
    unsearched: PackedArray = NO_MAP
    # This is an RGB picture of the same area.
    preview: PackedRgb = NO_PREVIEW

    @property
    def epithelium(self) -> Raster:
        """Returns the mask of the epithelium that was searched."""
        return Raster(self.epithelium_mask, MASK_MPP)


@dataclass(frozen=True)
class Detections:
    """Holds the eosinophils that were found on one slide, and how much of it was searched."""

    coverage: CountCoverage
    # The cells are sorted best first, and `x` and `y` are in level-0 pixels.
    cells: pd.DataFrame = field(
        default_factory=lambda: pd.DataFrame(columns=list(COLUMNS)).astype(COLUMNS)
    )

    @property
    def retry(self) -> bool:
        """Returns whether another try might read what this one could not."""
        return self.coverage.retry

    @property
    def points_um(self) -> Points:
        """Returns the position of every cell, in microns."""
        points_um: Points = self.cells[["x", "y"]].to_numpy() * self.coverage.mpp
        return points_um

    def is_counted(self, *, doubtful: bool) -> Mask:
        """Marks the sure cells in sure epithelium, or with `doubtful` every cell that may count.

        Badly inflamed epithelium can pass for other tissue, so `doubtful` leaves out only the cells
        in sure stroma.
        """
        cells = self.cells
        if doubtful:
            return (~((cells["layer"] == STROMA) & cells["layer_sure"])).to_numpy()
        return ((cells["layer"] == EPITHELIUM) & cells["layer_sure"] & cells["sure"]).to_numpy()

    def counted(self, *, doubtful: bool) -> Points:
        """Returns the positions, in microns, of the cells that `is_counted` marks."""
        return self.points_um[self.is_counted(doubtful=doubtful)]

    @classmethod
    def failed(cls, problem: str) -> "Detections":
        """Returns the result for a slide that could not be processed."""
        return cls(CountCoverage.failed(problem))

    @classmethod
    def load(cls, path: Location) -> "Detections":
        """Reads the detections that `save` wrote."""
        return cls(*load_record(path, CountCoverage))

    def save(self, path: Location) -> None:
        """Writes the cells and the coverage to one Parquet file."""
        save_record(path, self.coverage, self.cells)


def detect(file: SlideFile, model: EosModel, spread: MapFn = thread_map) -> Detections:
    """Finds the eosinophils of a slide, and the layer that each lies in.

    Raises if the slide cannot be searched at all. Any part that could not be searched is listed in
    the coverage's `problems`.
    """
    thresholds = model.card.thresholds
    scan = SlideScan.start(file, model, spread)
    layers = scan.layers()
    grid = layers.tissue
    peaks = scan.peaks(DETECTOR, grid, thresholds.doubtful, thresholds.apart_um)
    # No eosinophil shows against red, and the layer under it may be epithelium if any borders it.
    red = components_touching(
        scan.tissue.red, dilate(layers.mask(EPITHELIUM), HIDDEN_REACH_UM / grid.mpp)
    )
    # Blurred tissue has no layer that can be trusted, so all blur counts as a gap.
    unsearched, gaps = scan.gaps(grid, scan.tissue.hidden | red)
    epithelium = layers.mask(EPITHELIUM) & ~unsearched
    scores = sigmoid(peaks.logits)
    x_px, y_px = (peaks.points_um / scan.mpp).T
    layer_sure = layers.convincing(EPITHELIUM, MIN_SURE_SHARE)
    layer_sure &= layers.probability(EPITHELIUM) >= 255 * LIKELY_EPITHELIUM
    layer_sure &= ~_mostly_other(layers, scan.tissue.sections)
    layer_sure |= layers.probability(STROMA) >= 255 * SURELY_STROMA
    cells = pd.DataFrame(
        {
            "x": x_px,
            "y": y_px,
            "score": scores,
            "layer": np.array(layers.names)[grid.with_values(layers.likeliest).at(peaks.points_um)],
            "sure": scores >= thresholds.sure,
            "layer_sure": grid.with_values(layer_sure).at(peaks.points_um),
        }
    )
    coverage = CountCoverage(
        **dict(gaps),
        fingerprint=file.fingerprint,
        mpp=scan.mpp,
        origin=scan.origin,
        size=scan.tissue.slide_size,
        best_section_mm2=best_section_mm2(layers, epithelium, scan.tissue.sections),
        epithelium_mask=epithelium,
        unsearched=unsearched,
        preview=scan.tissue.preview,
    )
    return Detections(coverage, cells)


def best_section_mm2(layers: Layers, epithelium: Mask, sections: Raster) -> float:
    """Returns the largest area of sure, thick epithelium that any one section shows."""
    thick = _sure_and_thick(layers, epithelium) & ~_mostly_other(layers, sections)
    return float(np.bincount(sections.values[thick], minlength=1).max()) * sections.pixel_mm2


def _sure_and_thick(layers: Layers, epithelium: Mask) -> Mask:
    sure = epithelium & (layers.probability(EPITHELIUM) >= 255 * SURELY_EPITHELIUM)
    thick: Mask = opened(sure, THINNEST_EPITHELIUM_UM / 2 / layers.tissue.mpp) & sure
    return thick


def _mostly_other(layers: Layers, sections: Raster) -> Mask:
    """Marks the sections that have more other tissue than sure epithelium.

    In a section that is mostly stomach or bowel, what passes for epithelium is its muscle.
    """
    epithelium, other = (
        np.bincount(sections.values[mask], minlength=sections.values.max() + 1)
        for mask in (_sure_and_thick(layers, layers.mask(EPITHELIUM)), layers.mask(OTHER))
    )
    marked: Mask = (epithelium < other)[sections.values]
    return marked
