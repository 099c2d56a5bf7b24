"""Reads a rectangle at any scale from a grid of tiles. Neighbouring reads join without a seam."""

import math

import cv2
import numpy as np

from mucosa.libs.arrays import Rgb
from mucosa.libs.slides.geometry import Box
from mucosa.libs.slides.tiles import Damage, TileGrid

# This bounds memory when a coarse picture is made from a file without a pyramid.
MAX_SOURCE_SIDE_PX = 4096


def resample(grid: TileGrid, box: Box, downsample: float) -> tuple[Rgb, list[Damage]]:
    """Returns the pixels of `box` at a scale, and the damaged tiles in it.

    `box` is in pixels that are each `downsample` level-0 pixels wide.
    """
    ratio = round(downsample / grid.downsample, 9)
    side = max(1, int(MAX_SOURCE_SIDE_PX / ratio))
    if max(box.width, box.height) <= side:
        return _resample_part(grid, box, ratio)
    pixels = np.empty((box.height, box.width, 3), np.uint8)
    damage: list[Damage] = []
    for part in box.split(side):
        pixels[part.within(box)], found = _resample_part(grid, part, ratio)
        damage += found
    return pixels, list(dict.fromkeys(damage))


def _resample_part(grid: TileGrid, box: Box, ratio: float) -> tuple[Rgb, list[Damage]]:
    # Whole multiples are averaged; what is left, under 2, is interpolated.
    whole = max(1, math.floor(ratio + 0.05))
    rest = ratio / whole
    source = box if rest == 1 else box.scaled(rest).grown(2)
    pixels, damage = grid.assemble(source.scaled(whole))
    if whole > 1:
        pixels = cv2.resize(pixels, (source.width, source.height), interpolation=cv2.INTER_AREA)
    if rest == 1:
        return pixels, damage
    if rest > 1.2:
        pixels = cv2.GaussianBlur(pixels, (3, 3), 0.45 * math.sqrt(rest**2 - 1))
    to_source = np.array(
        [
            [rest, 0, (box.x + 0.5) * rest - 0.5 - source.x],
            [0, rest, (box.y + 0.5) * rest - 0.5 - source.y],
        ]
    )
    flags = cv2.WARP_INVERSE_MAP | cv2.INTER_LINEAR
    return cv2.warpAffine(pixels, to_source, (box.width, box.height), flags=flags), damage
