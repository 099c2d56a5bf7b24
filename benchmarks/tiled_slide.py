"""Makes large slides by repeating real ones, without holding them in memory."""

import functools
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

import cv2
import numpy as np
import simplejpeg
import tifffile

from mucosa.libs.arrays import Array, Rgb
from mucosa.libs.slides import Box, open_slide

TILE_PX, PANEL_PX, SHRINKS = 256, 6144, (1, 4, 8)
# A step that is whole tiles at every level.
STEP_PX = TILE_PX * max(SHRINKS)
# For each shrink, a grid of JPEG tiles.
Levels = dict[int, Array]


def encoded(pixels: Rgb) -> Levels:
    def tiles(level: Rgb) -> Array:
        grid = np.empty((len(level) // TILE_PX, level.shape[1] // TILE_PX), object)
        for row, column in np.ndindex(grid.shape):
            tile = level[row * TILE_PX :, column * TILE_PX :][:TILE_PX, :TILE_PX].copy()
            grid[row, column] = simplejpeg.encode_jpeg(tile, 80, colorsubsampling="420")
        return grid

    return {
        shrink: tiles(
            cv2.resize(pixels, None, fx=1 / shrink, fy=1 / shrink, interpolation=cv2.INTER_AREA)
        )
        for shrink in SHRINKS
    }


def write_levels(path: Path, grid_at: Callable[[int], Array], mpp: float) -> None:
    with tifffile.TiffWriter(path, bigtiff=True) as tiff:
        for shrink in SHRINKS:
            grid = grid_at(shrink)
            tiff.write(
                iter(grid.ravel().tolist()),
                shape=(*np.multiply(grid.shape, TILE_PX), 3),
                dtype="uint8",
                tile=(TILE_PX, TILE_PX),
                compression="jpeg",
                resolution=(1e4 / mpp / shrink,) * 2,
                resolutionunit="CENTIMETER",
                subfiletype=int(shrink > 1),
                metadata=None,
            )


def write_tiled_slide(path: Path, sources: Sequence[Path], across: int, down: int) -> None:
    """Panels of 3 mm from each source in turn, mirrored so that neighbours differ."""

    @functools.cache
    def panel(index: int) -> Levels:
        pixels = open_slide(sources[index % len(sources)]).read(Box(0, 0, PANEL_PX, PANEL_PX))
        return encoded(pixels[:, ::-1] if index % 2 else pixels)

    numbers = np.arange(across * down).reshape(down, across) % (2 * len(sources))
    write_levels(
        path, lambda shrink: np.block([[panel(n)[shrink] for n in row] for row in numbers]), 0.5
    )


def write_case(
    folder: Path, sources: Sequence[Path], count: int, size: tuple[int, int]
) -> Iterator[Path]:
    """Slides at 0.25 µm/px, upsampled. Each has its own flip and offset, and wraps around."""
    views = [(source, flip) for source in sources for flip in ((1, 1), (1, -1), (-1, 1), (-1, -1))]
    rng = np.random.default_rng(0)
    for first, (source, (down, across)) in enumerate(views):
        paths = [folder / f"{number:03d}.tif" for number in range(first, count, len(views))]
        if not all(path.exists() for path in paths):
            slide = open_slide(source)
            width, height = (side - side % STEP_PX for side in slide.bounds(0.25)[2:])
            levels = encoded(slide.read(Box(0, 0, width, height), 0.25)[::down, ::across])
            for path in paths:
                corner = rng.integers((height // STEP_PX, width // STEP_PX)) * STEP_PX
                write_levels(path, functools.partial(_wrapped, levels, corner, size), 0.25)
        yield from paths


def _wrapped(levels: Levels, corner: Array, size: tuple[int, int], shrink: int) -> Array:
    rows, columns = (
        np.arange(start, start + side, TILE_PX * shrink) // (TILE_PX * shrink)
        for start, side in zip(corner, size[::-1], strict=True)
    )
    return levels[shrink].take(rows, 0, mode="wrap").take(columns, 1, mode="wrap")
