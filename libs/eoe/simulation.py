"""Draws synthetic photographs with a planted feature.

They show that the pipeline runs from end to end, and nothing more.
"""

from pathlib import Path
from typing import Literal

import cv2
import numpy as np
import pandas as pd
from PIL import Image

from mucosa.libs.arrays import Rgb
from mucosa.libs.io.files import atomic_path, write_atomic
from mucosa.libs.io.tables import csv_text

Feature = Literal["local", "global"]
SIZES = (1120, 896), (1008, 784)
GLASS = (244, 244, 244)
EPITHELIUM = (226, 170, 206)
NUCLEUS = (90, 50, 130)
GRANULES = (225, 45, 75)


def draw_biopsy(size: tuple[int, int], feature: Feature | None, rng: np.random.Generator) -> Rgb:
    """Draws an oval of epithelium, with red cells in one nest (local), all over, or nowhere."""
    width, height = size
    centre = np.array(size) // 2
    grain = rng.integers(-10, 10, (height, width, 1), dtype=np.int16)
    pixels = (grain + np.array(EPITHELIUM, np.int16)).astype(np.uint8)
    for spot in rng.integers(size, size=(width * height // 900, 2)).tolist():
        cv2.ellipse(pixels, spot, (6, 4), rng.uniform(0, 180), 0, 360, NUCLEUS, cv2.FILLED)
    if feature:
        nest = centre + rng.uniform(-0.5, 0.5, 2) * centre + rng.uniform(-50, 50, (40, 2))
        spots = nest if feature == "local" else rng.uniform(0, size, (width * height // 2000, 2))
        for spot in spots.astype(int).tolist():
            cv2.circle(pixels, spot, 8, GRANULES, cv2.FILLED)
    tissue = np.zeros(pixels.shape[:2], np.uint8)
    cv2.ellipse(tissue, centre.tolist(), (centre - 20).tolist(), 0, 0, 360, 1, cv2.FILLED)
    pixels[tissue == 0] = GLASS
    return pixels


def write_cohort(folder: Path, feature: Feature, patients: int, seed: int) -> Path:
    """Writes one image for each patient, every second one positive, and returns the manifest."""
    rows = []
    for index in range(patients):
        name = f"patient-{index + 1}"
        positive = index % 2 == 1
        path = folder / f"{name}.jpg"
        # An image written again would count as changed, and be trained on again.
        if not path.exists():
            rng = np.random.default_rng([seed, index])
            pixels = draw_biopsy(SIZES[index // 2 % 2], feature if positive else None, rng)
            with atomic_path(path) as scratch:
                Image.fromarray(pixels).save(scratch, "JPEG", quality=92)
        rows.append((path.name, name, "EoE" if positive else "non-EoE", 40 if positive else 0))
    manifest = pd.DataFrame(rows, columns=["path", "patient", "label", "peak_count"])
    write_atomic(folder / "manifest.csv", csv_text(manifest))
    return folder / "manifest.csv"
