"""Makes large slides by repeating real ones, without holding them in memory."""

import functools
import io
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import cv2
import imagecodecs
import numpy as np
import simplejpeg
import tifffile
from PIL import Image

from mucosa.libs.arrays import Array, Rgb
from mucosa.libs.io.files import atomic_path
from mucosa.libs.slides import Box, open_slide

PANEL_UM = 3072
# Each downsampling factor has a grid of encoded tiles.
Levels = dict[int, Array]


def _like_aperio(tile: Rgb) -> bytes:
    """Encodes a tile with the coding and the size of Aperio's JPEG 2000 tiles at quality 70."""
    options = {"no_jp2": True, "irreversible": True, "mct": 1, "quality_layers": [15]}
    file = io.BytesIO()
    Image.fromarray(tile).save(file, "JPEG2000", **options)
    return file.getvalue()


ENCODERS: dict[str, Callable[[Rgb], bytes]] = {
    "jpeg": lambda tile: simplejpeg.encode_jpeg(tile, 80, colorsubsampling="420"),
    "jpeg2000": _like_aperio,
    "zlib": lambda tile: imagecodecs.deflate_encode(tile, 1),
}


@dataclass(frozen=True)
class Storage:
    """Describes how a slide is stored in its file."""

    tile_px: int = 256
    codec: str = "jpeg"
    mpp: float = 0.5
    shrinks: tuple[int, ...] = (1, 4, 8)
    # This many rings of glass panels surround the tissue.
    glass: int = 0

    @property
    def step_px(self) -> int:
        """Returns the least length at level 0 that is a whole number of tiles at every level."""
        return self.tile_px * max(self.shrinks)

    def encoded(self, pixels: Rgb) -> Levels:
        """Returns the encoded tiles of each level of these pixels."""
        side = self.tile_px

        def tiles(level: Rgb) -> Array:
            grid = np.empty((len(level) // side, level.shape[1] // side), object)
            for row, column in np.ndindex(grid.shape):
                tile = level[row * side :, column * side :][:side, :side]
                grid[row, column] = ENCODERS[self.codec](tile.copy())
            return grid

        return {
            shrink: tiles(
                cv2.resize(pixels, None, fx=1 / shrink, fy=1 / shrink, interpolation=cv2.INTER_AREA)
            )
            for shrink in self.shrinks
        }

    def write(self, path: Path, grid_at: Callable[[int], Array]) -> None:
        """Writes a pyramidal TIFF, whose encoded tiles `grid_at` gives for each shrink."""
        with atomic_path(path) as scratch, tifffile.TiffWriter(scratch, bigtiff=True) as tiff:
            for shrink in self.shrinks:
                grid = grid_at(shrink)
                tiff.write(
                    iter(grid.ravel().tolist()),
                    shape=(*np.multiply(grid.shape, self.tile_px), 3),
                    dtype="uint8",
                    tile=(self.tile_px,) * 2,
                    compression=self.codec,
                    resolution=(1e4 / self.mpp / shrink,) * 2,
                    resolutionunit="CENTIMETER",
                    subfiletype=int(shrink > 1),
                    metadata=None,
                )


STORAGES = {
    "bowel": Storage(),
    "tiles-240": Storage(tile_px=240),
    "tiles-1024": Storage(tile_px=1024, shrinks=(1, 2)),
    "no-pyramid": Storage(shrinks=(1,)),
    "40x": Storage(tile_px=512, mpp=0.25),
    "mostly-glass": Storage(glass=3),
    "jpeg2000": Storage(codec="jpeg2000"),
    "deflate": Storage(tile_px=512, codec="zlib", shrinks=(1, 2, 4)),
}
CASE = Storage(mpp=0.25)


def write_tiled_slide(
    path: Path, sources: Sequence[Path], across: int, down: int, storage: Storage
) -> None:
    """Writes a slide of panels of about 3 mm, taken from each source in turn.

    Every other panel is mirrored, so that neighbours differ.
    """
    side = int(PANEL_UM / storage.mpp) // storage.step_px * storage.step_px

    @functools.cache
    def panel(index: int) -> Levels:
        if index < 0:
            grain = np.random.default_rng(0).integers(241, 246, (side, side, 1), np.uint8)
            return storage.encoded(grain.repeat(3, 2))
        slide = open_slide(sources[index % len(sources)])
        pixels = slide.read(Box(0, 0, side, side), storage.mpp)
        return storage.encoded(pixels[:, ::-1] if index % 2 else pixels)

    numbers = np.arange(across * down).reshape(down, across) % (2 * len(sources))
    numbers = np.pad(numbers, storage.glass, constant_values=-1)
    storage.write(
        path, lambda shrink: np.block([[panel(n)[shrink] for n in row] for row in numbers])
    )


def write_case(
    folder: Path, sources: Sequence[Path], count: int, size: tuple[int, int]
) -> Iterator[Path]:
    """Writes slides upsampled to 0.25 µm/px, and yields their paths.

    Each has its own flip and offset, and wraps around at the edges of its source.
    """
    views = [(source, flip) for source in sources for flip in ((1, 1), (1, -1), (-1, 1), (-1, -1))]
    rng = np.random.default_rng(0)
    for first, (source, (down, across)) in enumerate(views):
        paths = [folder / f"{number:03d}.tif" for number in range(first, count, len(views))]
        if not all(path.exists() for path in paths):
            slide = open_slide(source)
            width, height = (side - side % CASE.step_px for side in slide.bounds(0.25)[2:])
            levels = CASE.encoded(slide.read(Box(0, 0, width, height), 0.25)[::down, ::across])
            for path in paths:
                corner = (
                    rng.integers((height // CASE.step_px, width // CASE.step_px)) * CASE.step_px
                )
                CASE.write(path, functools.partial(_wrapped, levels, corner, size))
        yield from paths


def _wrapped(levels: Levels, corner: Array, size: tuple[int, int], shrink: int) -> Array:
    rows, columns = (
        np.arange(start, start + side, CASE.tile_px * shrink) // (CASE.tile_px * shrink)
        for start, side in zip(corner, size[::-1], strict=True)
    )
    return levels[shrink].take(rows, 0, mode="wrap").take(columns, 1, mode="wrap")
