"""Draws synthetic esophageal biopsies.

They prove that the parts fit together, and nothing more.
"""

from pathlib import Path

import cv2
import numpy as np
import pandas as pd
import shapely

from mucosa.libs.annotations import Shape, geojson_text
from mucosa.libs.arrays import Points, Rgb
from mucosa.libs.cells.labels import AREA_OF_INTEREST
from mucosa.libs.cells.peaks import distinct
from mucosa.libs.eos.anatomy import EOSINOPHIL, EPITHELIUM, STROMA
from mucosa.libs.io.files import write_atomic
from mucosa.libs.io.tables import csv_text
from mucosa.libs.slides.synthetic import NUCLEUS, Band, draw_bands
from mucosa.libs.slides.write import write_slide

MPP = 0.5
SIZE_PX = (2304, 1792)
MARGIN_PX = 96
BANDS = {
    EPITHELIUM: Band(96, 1200, (215, 160, 205), 700, (9, 7)),
    STROMA: Band(1200, 1696, (240, 200, 215), 300, (14, 2)),
}


def draw_biopsy(cells_px: Points, rng: np.random.Generator) -> Rgb:
    """Returns a picture of epithelium above stroma, with an eosinophil at each point."""
    pixels = draw_bands(SIZE_PX, MARGIN_PX, BANDS.values(), rng)
    for x, y in np.round(cells_px).astype(int).tolist():
        cv2.circle(pixels, (x, y), 10, (230, 50, 80), cv2.FILLED)
        for lobe in (-4, 4):
            cv2.circle(pixels, (x + lobe, y), 3, NUCLEUS, cv2.FILLED)
    return pixels


def write_biopsy(path: Path, counts: dict[str, int], seed: int) -> None:
    """Writes a slide with so many cells in each layer, and its annotations beside it."""
    rng = np.random.default_rng(seed)
    left, right = MARGIN_PX, SIZE_PX[0] - MARGIN_PX
    shapes = [Shape(AREA_OF_INTEREST, shapely.box(0, 0, *SIZE_PX))]
    cells_px = []
    for name, band in BANDS.items():
        points_px = rng.uniform(
            (left + 80, band.top + 80), (right - 80, band.bottom - 80), (2 * counts[name], 2)
        )
        cells_px += list(points_px[distinct(points_px, 40)][: counts[name]].round())
        shapes.append(Shape(name, shapely.box(left, band.top, right, band.bottom)))
    write_slide(path, draw_biopsy(np.reshape(cells_px, (-1, 2)), rng), MPP)
    shapes += [Shape(EOSINOPHIL, shapely.Point(cell)) for cell in cells_px]
    write_atomic(path.with_suffix(".geojson"), geojson_text(shapes))


def write_cohort(folder: Path, seed: int) -> Path:
    """Writes three annotated slides and their manifest, and returns the path of the manifest.

    One patient is to train on. Of the two to test on, one has most cells in the stroma.
    """
    patients = {
        "train": {EPITHELIUM: 100, STROMA: 30},
        "active": {EPITHELIUM: 60, STROMA: 0},
        "quiet": {EPITHELIUM: 3, STROMA: 30},
    }
    rows = []
    for index, (name, counts) in enumerate(patients.items()):
        # A slide written again would count as changed, and be trained on again.
        if not (folder / f"{name}.geojson").exists():
            write_biopsy(folder / f"{name}.tif", counts, 3 * seed + index)
        rows.append((f"{name}.tif", name, f"{name}.geojson", "yes", "test" if index else "train"))
    manifest = pd.DataFrame(rows, columns=["path", "patient", "annotations", "complete", "split"])
    write_atomic(folder / "manifest.csv", csv_text(manifest))
    return folder / "manifest.csv"
