"""Cartoon photographs with a planted feature. They prove that the parts fit, and nothing more."""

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
GLASS, EPITHELIUM, NUCLEUS, GRANULES = (
    (244, 244, 244),
    (226, 170, 206),
    (90, 50, 130),
    (225, 45, 75),
)


def draw_biopsy(size: tuple[int, int], feature: Feature | None, rng: np.random.Generator) -> Rgb:
    """The feature is red cells: in one nest, or all over."""
    centre = np.array(size) // 2
    grain = rng.integers(-10, 10, (size[1], size[0], 1), dtype=np.int16)
    pixels = (grain + np.array(EPITHELIUM, np.int16)).astype(np.uint8)
    for spot in rng.integers(size, size=(size[0] * size[1] // 900, 2)).tolist():
        cv2.ellipse(pixels, spot, (6, 4), rng.uniform(0, 180), 0, 360, NUCLEUS, cv2.FILLED)
    if feature:
        nest = centre + rng.uniform(-0.5, 0.5, 2) * centre + rng.uniform(-50, 50, (40, 2))
        spots = nest if feature == "local" else rng.uniform(0, size, (size[0] * size[1] // 2000, 2))
        for spot in spots.astype(int).tolist():
            cv2.circle(pixels, spot, 8, GRANULES, cv2.FILLED)
    tissue = np.zeros(pixels.shape[:2], np.uint8)
    cv2.ellipse(tissue, centre.tolist(), (centre - 20).tolist(), 0, 0, 360, 1, cv2.FILLED)
    pixels[tissue == 0] = GLASS
    return pixels


def write_cohort(folder: Path, feature: Feature, patients: int, seed: int) -> Path:
    rows = []
    for index in range(patients):
        name, positive = f"patient-{index + 1}", index % 2
        # An image written again would count as changed, and be trained on again.
        if not (path := folder / f"{name}.jpg").exists():
            rng = np.random.default_rng([seed, index])
            pixels = draw_biopsy(SIZES[index // 2 % 2], feature if positive else None, rng)
            with atomic_path(path) as scratch:
                Image.fromarray(pixels).save(scratch, "JPEG", quality=92)
        rows.append((path.name, name, "EoE" if positive else "non-EoE", 40 * positive))
    manifest = pd.DataFrame(rows, columns=["path", "patient", "label", "peak_count"])
    write_atomic(folder / "manifest.csv", csv_text(manifest))
    return folder / "manifest.csv"
