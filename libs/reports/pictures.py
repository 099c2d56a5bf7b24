"""Resizes, tints and encodes pictures for a report."""

import cv2
import numpy as np
import simplejpeg

from mucosa.libs.arrays import Array, Mask, Rgb

COLD_TO_HOT = np.array([(30, 100, 220), (235, 235, 120), (220, 20, 20)])


def jpeg(pixels: Rgb, quality: int = 85) -> bytes:
    """Encodes a picture as a JPEG."""
    encoded: bytes = simplejpeg.encode_jpeg(np.ascontiguousarray(pixels), quality)
    return encoded


def fit_within(pixels: Rgb, width: int, height: int) -> Rgb:
    """Resizes a picture to the largest size that fits in `width` × `height`, keeping its shape."""
    scale = min(width / pixels.shape[1], height / pixels.shape[0])
    size = [max(1, round(side * scale)) for side in pixels.shape[1::-1]]
    return cv2.resize(pixels, size, interpolation=cv2.INTER_AREA)


def tint(pixels: Rgb, mask: Mask, colour: tuple[int, int, int], strength: float) -> Rgb:
    """Returns a copy of the picture, blended with `colour` within `mask`.

    `mask` covers the same area as `pixels`, at any size. `strength` is from 0 to 1.
    """
    chosen = cv2.resize(mask.view(np.uint8), pixels.shape[1::-1], interpolation=cv2.INTER_NEAREST)
    tinted = cv2.transform(
        pixels, np.column_stack([np.eye(3) * (1 - strength), np.multiply(colour, strength)])
    )
    return cv2.copyTo(tinted, chosen, pixels.copy())


def overlay_heatmap(pixels: Rgb, values: Array, mask: Mask) -> Rgb:
    """Tints the picture within `mask` by `values` from 0 to 1. Both have the picture's size."""
    colours = np.dstack([np.interp(values, (0, 0.5, 1), channel) for channel in COLD_TO_HOT.T])
    return np.where(mask[..., None], 0.5 * colours + 0.5 * pixels, pixels).astype(np.uint8)
