"""Finds tissue that decodes well but cannot be searched: too blurred, or blacked out."""

import math

import cv2
import numpy as np

from mucosa.libs.arrays import Array, Mask, Rgb
from mucosa.libs.slides.geometry import Box
from mucosa.libs.slides.raster import Raster

SQUARE_PX = 64
# These are the lowest ratios of detail at 1, 2 and 4 pixels to detail four times coarser. Ratios do
# not depend on the stain. One scale would not do: under heavy blur the finest detail is the
# camera's noise.
MIN_SHARPNESS = (0.2, 0.24, 0.24)
# Paler squares, such as the inside of a fat cell, have no detail to judge focus by.
MIN_JUDGED_DARKNESS = 10
# With less detail than this at 2 pixels, there is nothing but noise to take a ratio of.
MIN_DETAIL = 2.5
# Loose stroma is paler than this, and has little detail even when it is sharp.
SOLID_DARKNESS = 25
BLACK_SQUARE_PX = 16


def square_px(mpp: float) -> int:
    """Returns the side of the squares in which focus is judged, in pixels of `mpp` microns."""
    return SQUARE_PX << min(3, max(0, round(-math.log2(mpp))))


def blurred_squares(pixels: Rgb, box: Box, mpp: float, darkness_map: Raster) -> list[Box]:
    """Returns the squares of `box` whose tissue is out of focus.

    `pixels` are those of `box`, whose sides are multiples of `square_px(mpp)`.
    """
    shrink = SQUARE_PX / square_px(mpp)
    if shrink < 1:
        pixels = cv2.resize(pixels, None, fx=shrink, fy=shrink, interpolation=cv2.INTER_AREA)
    darkness = _square_darkness(box, mpp, darkness_map, square_px(mpp))
    return _boxes(blur_mask(pixels, darkness), box)


def blur_mask(pixels: Rgb, darkness: Array) -> Mask:
    """Marks the squares of a picture at about 1 µm/px that hold tissue but lack fine detail.

    `darkness` has one value for each square, from 0 (glass) to 255.
    """
    green = cv2.extractChannel(pixels, 1)
    detail = []
    for _ in range(len(MIN_SHARPNESS) + 2):
        curvature = np.abs(cv2.Laplacian(green, cv2.CV_32F))
        detail.append(cv2.resize(curvature, darkness.shape[::-1], interpolation=cv2.INTER_AREA))
        green = cv2.resize(green, None, fx=0.5, fy=0.5, interpolation=cv2.INTER_AREA)
    soft = [detail[level] < ratio * detail[level + 2] for level, ratio in enumerate(MIN_SHARPNESS)]
    flat = (detail[1] < MIN_DETAIL) & (darkness >= SOLID_DARKNESS)
    blurred: Mask = (np.any(soft, axis=0) | flat) & (darkness >= MIN_JUDGED_DARKNESS)
    return blurred


def black_squares(pixels: Rgb, box: Box, mpp: float, darkness_map: Raster) -> list[Box]:
    """Returns the squares of `box` that lie in tissue and are pure black.

    That is how a zeroed tile reads when the file is not compressed.
    """
    step = BLACK_SQUARE_PX // 4
    samples = pixels[::step, ::step].reshape(box.height // BLACK_SQUARE_PX, 4, -1, 4 * 3)
    in_tissue = _square_darkness(box, mpp, darkness_map, BLACK_SQUARE_PX) >= MIN_JUDGED_DARKNESS
    return _boxes(~samples.any(axis=(1, 3)) & in_tissue, box)


def _square_darkness(box: Box, mpp: float, darkness_map: Raster, side_px: int) -> Array:
    size = box.width // side_px, box.height // side_px
    return cv2.resize(darkness_map.under(box, mpp), size, interpolation=cv2.INTER_AREA)


def _boxes(squares: Mask, box: Box) -> list[Box]:
    side = box.height // len(squares)
    return [
        Box(box.x + column * side, box.y + row * side, side, side)
        for row, column in np.argwhere(squares).tolist()
    ]
