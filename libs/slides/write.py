"""Writes a picture as a slide that any viewer opens."""

from pathlib import Path

import cv2
import tifffile

from mucosa.libs.arrays import Rgb
from mucosa.libs.io.files import atomic_path

TILE_PX = 256


def write_slide(path: Path, pixels: Rgb, mpp: float) -> None:
    """Writes a TIFF of three tiled JPEG levels, each a quarter as wide as the one before."""
    with atomic_path(path) as scratch, tifffile.TiffWriter(scratch) as tiff:
        for level in range(3):
            tiff.write(
                pixels,
                tile=(TILE_PX, TILE_PX),
                compression="jpeg",
                compressionargs={"level": 85},
                resolution=(1e4 / mpp / 4**level,) * 2,
                resolutionunit="CENTIMETER",
                subfiletype=int(level > 0),
                metadata=None,
            )
            pixels = cv2.resize(pixels, None, fx=0.25, fy=0.25, interpolation=cv2.INTER_AREA)
