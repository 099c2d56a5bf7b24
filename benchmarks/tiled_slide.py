"""Makes a large slide by repeating real ones, without holding it in memory."""

import functools
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np
import simplejpeg
import tifffile

from mucosa.libs.arrays import Rgb
from mucosa.libs.slides import Box, open_slide

MPP, TILE_PX, PANEL_PX = 0.5, 256, 6144


def write_tiled_slide(path: Path, sources: Sequence[Path], across: int, down: int) -> None:
    """Panels of 3 mm from each source in turn, mirrored so that neighbours differ."""
    slides = [open_slide(source) for source in sources]

    @functools.cache
    def panel(index: int, shrink: int) -> list[list[bytes]]:
        side = PANEL_PX // shrink
        pixels: Rgb = slides[index % len(slides)].read(Box(0, 0, side, side), MPP * shrink)
        pixels = pixels[:, ::-1] if index % 2 else pixels
        return [
            [
                simplejpeg.encode_jpeg(np.ascontiguousarray(tile), 80, colorsubsampling="420")
                for tile in np.hsplit(row, side // TILE_PX)
            ]
            for row in np.vsplit(pixels, side // TILE_PX)
        ]

    def tiles(shrink: int) -> Iterator[bytes]:
        for row, line, column in np.ndindex(down, PANEL_PX // shrink // TILE_PX, across):
            yield from panel((row * across + column) % (2 * len(slides)), shrink)[line]

    with tifffile.TiffWriter(path, bigtiff=True) as tiff:
        for shrink in (1, 4, 8):
            tiff.write(
                tiles(shrink),
                shape=(down * PANEL_PX // shrink, across * PANEL_PX // shrink, 3),
                dtype="uint8",
                tile=(TILE_PX, TILE_PX),
                compression="jpeg",
                resolution=(1e4 / MPP / shrink,) * 2,
                resolutionunit="CENTIMETER",
                subfiletype=int(shrink > 1),
                metadata=None,
            )
