"""Gives one slide's pixels the stain of another."""

from pathlib import Path

import cv2
import numpy as np

from mucosa.libs.arrays import Array, Rgb
from mucosa.libs.slides import open_slide

# This table has the optical density of each 8-bit value.
DENSITY = np.log(255 / np.arange(256).clip(2)).astype(np.float32)


def stain_of(path: Path, mpp: float | None = None) -> Rgb:
    """Returns a sample of the slide's stained pixels."""
    slide = open_slide(path, mpp)
    pixels = slide.read(slide.bounds(2), 2)[::4, ::4].reshape(-1, 3)
    density = DENSITY[pixels]
    return pixels[(density.min(1) > 0.15) & (density[:, 1] > 1.05 * density[:, 2])]


def by_stain_vectors(pixels: Rgb, own: Rgb, other: Rgb) -> Rgb:
    """Recolours pixels from the stain sample `own` to `other`, by Macenko's method.

    Blood in a slide pulls its eosin vector away, and spoils the likeness.
    """
    stains, amounts = _stain_vectors(own)
    other_stains, other_amounts = _stain_vectors(other)
    change = np.linalg.pinv(stains) @ np.diag(other_amounts / amounts) @ other_stains
    density = cv2.transform(cv2.LUT(pixels, DENSITY), -change.T)
    return cv2.convertScaleAbs(cv2.exp(density), alpha=255)


def by_colour_statistics(pixels: Rgb, own: Rgb, other: Rgb) -> Rgb:
    """Recolours pixels from the stain sample `own` to `other`, by Reinhard's method.

    Tissue gets the other's mean and standard deviation in CIELAB, and glass stays as it is.
    """
    source, target = (cv2.cvtColor(sample[None], cv2.COLOR_RGB2Lab)[0] for sample in (own, other))
    gain = target.std(0) / source.std(0)
    change = np.column_stack([np.diag(gain), target.mean(0) - gain * source.mean(0)])
    lab = cv2.transform(cv2.cvtColor(pixels, cv2.COLOR_RGB2Lab), change)
    stained = (DENSITY[pixels[..., 1]] * 5 - 0.3).clip(0, 1)
    return cv2.blendLinear(cv2.cvtColor(lab, cv2.COLOR_Lab2RGB), pixels, stained, 1 - stained)


def _stain_vectors(sample: Rgb) -> tuple[Array, Array]:
    """Returns the two stain vectors, and how much of each stain a dark pixel holds."""
    density = DENSITY[sample]
    plane = np.linalg.eigh(density.T @ density)[1][:, :0:-1]
    plane *= np.sign(plane[0])
    angles = np.percentile(np.arctan2(*(density @ plane).T[::-1]), [1, 99])
    stains = np.column_stack([np.cos(angles), np.sin(angles)]) @ plane.T
    stains = stains[np.argsort(-stains[:, 0])]
    return stains, np.percentile(density @ np.linalg.pinv(stains), 99, axis=0)


RECOLOURINGS = {"Reinhard": by_colour_statistics, "Macenko": by_stain_vectors}
