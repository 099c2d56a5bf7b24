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
from mucosa.libs.parallel import MapFn, thread_map
from mucosa.libs.reports.pictures import jpeg, tint
from mucosa.libs.slides import SlideFile
from mucosa.libs.slides.raster import Raster, dilate, opened, patches_at
from mucosa.libs.slides.tissue import MASK_MPP
from mucosa.libs.status import SlideCoverage

# `sure` is of the cell, and `layer_sure` of the layer that it lies in.
COLUMNS = {"x": float, "y": float, "score": float, "layer": str, "sure": bool, "layer_sure": bool}
# Slivers and doubtful patches of other tissue must not add up to an adequate biopsy.
THINNEST_EPITHELIUM_UM, SURELY_EPITHELIUM = 96, 0.9
# The least probability of the layer at a cell that counts, and at one that is left out.
LIKELY_EPITHELIUM, SURELY_STROMA = 0.7, 0.8
# Of a patch of epithelium. In another lab's stain, the net is sure of little more than this.
LEAST_SURE_SHARE = 0.15


class CountCoverage(SlideCoverage, frozen=True):
    """All about a slide but its cells."""

    fingerprint: str = ""
    mpp: float = 1.0
    origin: tuple[int, int] = (0, 0)
    size: tuple[int, int] = (0, 0)
    best_section_mm2: float = 0.0  # of epithelium
    epithelium_png: bytes = b""  # what was searched of it, on the tissue mask's grid
    preview: bytes = b""  # JPEG

    @property
    def epithelium(self) -> Raster:
        stored = Raster.from_png(self.epithelium_png, MASK_MPP)
        return stored.like(stored.values > 0)


@dataclass(frozen=True)
class Detections:
    coverage: CountCoverage
    # Best first, in level-0 pixels.
    cells: pd.DataFrame = field(
        default_factory=lambda: pd.DataFrame(columns=list(COLUMNS)).astype(COLUMNS)
    )

    @property
    def retry(self) -> bool:
        return self.coverage.retry

    @property
    def points_um(self) -> Points:
        points: Points = self.cells[["x", "y"]].to_numpy() * self.coverage.mpp
        return points

    def is_counted(self, *, doubtful: bool) -> Mask:
        """Badly inflamed epithelium can pass for other tissue, so only sure stroma is left out."""
        layer, layer_sure = self.cells["layer"], self.cells["layer_sure"]
        sure = (layer == EPITHELIUM) & layer_sure & self.cells["sure"]
        return (~((layer == STROMA) & layer_sure) if doubtful else sure).to_numpy()

    def counted(self, *, doubtful: bool) -> Points:
        """In microns."""
        return self.points_um[self.is_counted(doubtful=doubtful)]

    @classmethod
    def failed(cls, problem: str) -> "Detections":
        return cls(CountCoverage.failed(problem))

    @classmethod
    def load(cls, path: Location) -> "Detections":
        return cls(*load_record(path, CountCoverage))

    def save(self, path: Location) -> None:
        save_record(path, self.coverage, self.cells)


def detect(file: SlideFile, model: EosModel, spread: MapFn = thread_map) -> Detections:
    """Raises if the slide cannot be searched at all. What was only partly read is in `problems`."""
    scan, thresholds = SlideScan.start(file, model, spread), model.card.thresholds
    layers = scan.layers()
    grid = layers.tissue
    peaks = scan.peaks(DETECTOR, grid, thresholds.doubtful, thresholds.apart_um)
    # No eosinophil shows against red, and the layer under it may be epithelium if any borders it.
    red = patches_at(scan.tissue.red, dilate(layers.mask(EPITHELIUM), HIDDEN_REACH_UM / grid.mpp))
    # Blurred tissue has no layer that can be trusted, so all of it counts.
    unsearched, gaps = scan.gaps(grid, scan.tissue.hidden | red)
    epithelium = layers.mask(EPITHELIUM) & ~unsearched
    scores = sigmoid(peaks[:, 2])
    layer_sure = layers.convincing(EPITHELIUM, LEAST_SURE_SHARE)
    layer_sure &= layers.probability(EPITHELIUM) >= 255 * LIKELY_EPITHELIUM
    layer_sure &= ~_mostly_other(layers, scan.tissue.sections)
    layer_sure |= layers.probability(STROMA) >= 255 * SURELY_STROMA
    cells = pd.DataFrame(
        {
            "x": peaks[:, 0] / scan.mpp,
            "y": peaks[:, 1] / scan.mpp,
            "score": scores,
            "layer": np.array(layers.names)[grid.like(layers.likeliest).at(peaks[:, :2])],
            "sure": scores >= thresholds.sure,
            "layer_sure": grid.like(layer_sure).at(peaks[:, :2]),
        }
    )
    coverage = CountCoverage(
        **dict(gaps),
        fingerprint=file.fingerprint,
        mpp=scan.mpp,
        origin=scan.origin,
        size=scan.tissue.slide_size,
        best_section_mm2=best_section_mm2(layers, epithelium, scan.tissue.sections),
        epithelium_png=grid.like(epithelium).png(),
        preview=jpeg(tint(scan.tissue.preview, unsearched, (0, 0, 0), 0.85)),
    )
    return Detections(coverage, cells)


def best_section_mm2(layers: Layers, epithelium: Mask, sections: Raster) -> float:
    """The most epithelium that one section surely shows."""
    thick = _sure_and_thick(layers, epithelium) & ~_mostly_other(layers, sections)
    return float(np.bincount(sections.values[thick], minlength=1).max()) * sections.pixel_mm2


def _sure_and_thick(layers: Layers, epithelium: Mask) -> Mask:
    sure = epithelium & (layers.probability(EPITHELIUM) >= 255 * SURELY_EPITHELIUM)
    thick: Mask = opened(sure, THINNEST_EPITHELIUM_UM / 2 / layers.tissue.mpp) & sure
    return thick


def _mostly_other(layers: Layers, sections: Raster) -> Mask:
    """In a piece that is mostly stomach or bowel, what passes for epithelium is its muscle."""
    epithelium, other = (
        np.bincount(sections.values[each], minlength=sections.values.max() + 1)
        for each in (_sure_and_thick(layers, layers.mask(EPITHELIUM)), layers.mask(OTHER))
    )
    marked: Mask = (epithelium < other)[sections.values]
    return marked
