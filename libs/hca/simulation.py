"""Draws simulated slides of the bowel wall.

They prove that the parts fit together, and say nothing of accuracy.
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
from mucosa.libs.hca.anatomy import GANGLION, MUCOSA, MUSCULARIS, SEROSA, SUBMUCOSA
from mucosa.libs.io.files import write_atomic
from mucosa.libs.io.tables import csv_text
from mucosa.libs.slides.synthetic import NUCLEUS, Band, draw_bands
from mucosa.libs.slides.write import write_slide

MPP = 1.0
WIDTH_PX, HEIGHT_PX = 3328, 2304
MARGIN_PX = 128
WALL = {
    MUCOSA: Band(128, 640, (190, 135, 195), 5000, (3, 3)),
    SUBMUCOSA: Band(640, 1440, (238, 205, 225), 500, (4, 2)),
    MUSCULARIS: Band(1440, 1980, (222, 135, 180), 1500, (8, 1)),
    SEROSA: Band(1980, 2176, (240, 190, 200), 250, (2, 2)),
}


def draw_wall(cells_px: Points, rng: np.random.Generator) -> Rgb:
    """Returns a picture of a strip of wall, with a ganglion cell at each of these points."""
    pixels = draw_bands((WIDTH_PX, HEIGHT_PX), MARGIN_PX, WALL.values(), rng)
    for centre in np.round(cells_px).astype(int).tolist():
        cv2.ellipse(
            pixels, centre, (15, 11), rng.uniform(0, 180), 0, 360, (165, 95, 170), cv2.FILLED
        )
        cv2.circle(pixels, centre, 6, (228, 208, 236), cv2.FILLED)
        cv2.circle(pixels, centre, 2, NUCLEUS, cv2.FILLED)
    return pixels


def write_wall(path: Path, cell_count: int, seed: int) -> None:
    """Writes a slide with ganglion cells at random places, and its annotations beside it."""
    rng = np.random.default_rng(seed)
    low = MARGIN_PX + 40, WALL[SUBMUCOSA].top + 30
    high = WIDTH_PX - MARGIN_PX - 40, WALL[MUSCULARIS].bottom - 30
    cells_px = rng.integers(low, high, (2 * cell_count, 2)).astype(float)
    cells_px = cells_px[distinct(cells_px, 40)][:cell_count]
    write_slide(path, draw_wall(cells_px, rng), MPP)
    shapes = [
        Shape(AREA_OF_INTEREST, shapely.box(0, 0, WIDTH_PX, HEIGHT_PX)),
        *(Shape(GANGLION, shapely.Point(cell)) for cell in cells_px),
        *(
            Shape(name, shapely.box(MARGIN_PX, band.top, WIDTH_PX - MARGIN_PX, band.bottom))
            for name, band in WALL.items()
        ),
    ]
    write_atomic(path.with_suffix(".geojson"), geojson_text(shapes))


def write_cohort(folder: Path, seed: int) -> Path:
    """Writes four patients' slides and their manifest, and returns the manifest's path.

    Two are for training. Of the two for testing, one has few cells and one has none.
    """
    patients = {"train-1": 40, "train-2": 40, "few-cells": 4, "no-cells": 0}
    rows = []
    for index, (patient, cell_count) in enumerate(patients.items()):
        # A slide written again would count as changed, and be trained on again.
        if not (folder / f"{patient}.geojson").exists():
            write_wall(folder / f"{patient}.tif", cell_count, seed * len(patients) + index)
        split = "train" if patient.startswith("train") else "test"
        rows.append((f"{patient}.tif", patient, f"{patient}.geojson", split))
    manifest = pd.DataFrame(rows, columns=["path", "patient", "annotations", "split"])
    write_atomic(folder / "manifest.csv", csv_text(manifest))
    return folder / "manifest.csv"
