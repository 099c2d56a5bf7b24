"""Draws bands of synthetic tissue on glass, for simulated slides."""

from collections.abc import Iterable
from typing import NamedTuple

import cv2
import numpy as np

from mucosa.libs.arrays import Rgb

GLASS = (244, 244, 244)
NUCLEUS = (85, 45, 125)


class Band(NamedTuple):
    """Describes one horizontal layer of tissue: its rows, its colour and its nuclei."""

    top: int
    bottom: int
    colour: tuple[int, int, int]
    nuclei_per_megapixel: int
    half_axes: tuple[int, int]  # of each nucleus, in pixels


def draw_bands(
    size: tuple[int, int], margin: int, bands: Iterable[Band], rng: np.random.Generator
) -> Rgb:
    """Returns a picture of the bands, with `margin` pixels of glass to their left and right."""
    width, height = size
    pixels = np.full((height, width, 3), GLASS, np.uint8)
    left, right = margin, width - margin
    for top, bottom, colour, density, axes in bands:
        grain = rng.integers(-12, 12, (bottom - top, right - left, 1), dtype=np.int16)
        pixels[top:bottom, left:right] = grain + np.array(colour, np.int16)
        count = round(density * (bottom - top) * (right - left) / 1e6)
        for centre in rng.integers((left, top), (right, bottom), (count, 2)).tolist():
            cv2.ellipse(pixels, centre, axes, rng.normal(0, 12), 0, 360, NUCLEUS, cv2.FILLED)
    return pixels
