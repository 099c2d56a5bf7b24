"""Gives one slide's pixels the stain of another."""

from pathlib import Path

import cv2
import numpy as np

from mucosa.libs.arrays import Array, Rgb
from mucosa.libs.slides import open_slide

DENSITY = np.log(255 / np.arange(256).clip(2)).astype(np.float32)


def stain_of(path: Path, mpp: float | None = None) -> tuple[Array, Array]:
    """Macenko's two stain vectors, and how much of each a dark pixel holds."""
    slide = open_slide(path, mpp)
    density = DENSITY[slide.read(slide.bounds(2), 2)[::4, ::4]].reshape(-1, 3)
    density = density[(density.min(1) > 0.15) & (density[:, 1] > 1.05 * density[:, 2])]
    plane = np.linalg.eigh(density.T @ density)[1][:, :0:-1]
    plane *= np.sign(plane[0])
    angles = np.percentile(np.arctan2(*(density @ plane).T[::-1]), [1, 99])
    stains = np.column_stack([np.cos(angles), np.sin(angles)]) @ plane.T
    stains = stains[np.argsort(-stains[:, 0])]
    return stains, np.percentile(density @ np.linalg.pinv(stains), 99, axis=0)


def recoloured(pixels: Rgb, own: tuple[Array, Array], other: tuple[Array, Array]) -> Rgb:
    change = np.linalg.pinv(own[0]) @ np.diag(other[1] / own[1]) @ other[0]
    density = cv2.transform(cv2.LUT(pixels, DENSITY), -change.T)
    return cv2.convertScaleAbs(cv2.exp(density), alpha=255)
