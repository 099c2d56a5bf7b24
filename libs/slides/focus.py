"""Finds tissue too blurred to be searched."""

import cv2
import numpy as np

from mucosa.libs.arrays import Rgb
from mucosa.libs.slides.geometry import Box
from mucosa.libs.slides.raster import Raster

SQUARE_PX = 64
# Detail at 1, 2 and 4 pixels against detail four times coarser. Ratios do not depend on the stain.
# One scale would not do: under heavy blur the finest detail is the camera's noise.
LEAST_SHARPNESS = (0.2, 0.24, 0.24)
# Paler squares, such as the inside of a fat cell, have nothing to be sharp.
PALEST_JUDGED_SHADE = 25
# Coarse detail under this, where the overview shows tissue, is no picture of tissue at all.
FLAT = 1.0


def blurred_squares(pixels: Rgb, box: Box, mpp: float, shade: Raster) -> list[Box]:
    """`pixels` are those of `box`, whose sides are multiples of `SQUARE_PX`."""
    squares = box.width // SQUARE_PX, box.height // SQUARE_PX
    green, detail = cv2.extractChannel(pixels, 1), []
    for _ in range(len(LEAST_SHARPNESS) + 2):
        curvature = np.abs(cv2.Laplacian(green, cv2.CV_32F))
        detail.append(cv2.resize(curvature, squares, interpolation=cv2.INTER_AREA))
        green = cv2.resize(green, None, fx=0.5, fy=0.5, interpolation=cv2.INTER_AREA)
    soft = [detail[i] < least * detail[i + 2] for i, least in enumerate(LEAST_SHARPNESS)]
    expected = shade.under(box, mpp)
    judged = cv2.resize(expected, squares, interpolation=cv2.INTER_AREA)
    blurred = (judged >= PALEST_JUDGED_SHADE) & (np.any(soft, axis=0) | (detail[2] < FLAT))
    return [
        Box(box.x + column * SQUARE_PX, box.y + row * SQUARE_PX, SQUARE_PX, SQUARE_PX)
        for row, column in np.argwhere(blurred).tolist()
    ]
