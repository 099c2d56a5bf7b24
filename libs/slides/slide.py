"""Reads whole slides and plain photographs through one interface."""

import functools
import os
import uuid
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

from mucosa.libs.arrays import Rgb
from mucosa.libs.errors import InputError
from mucosa.libs.io.files import Location, to_path
from mucosa.libs.parallel import Result, usable_cores
from mucosa.libs.slides.colour import NO_GAINS, Gains, balanced, srgb_converter
from mucosa.libs.slides.formats import open_pyramid, slide_fingerprint
from mucosa.libs.slides.geometry import Box
from mucosa.libs.slides.resample import resample
from mucosa.libs.slides.scale import resolve_mpp
from mucosa.libs.slides.tiles import Damage, TileGrid

# A level that is too coarse by up to this factor is enlarged, since the next finer level has 4 to
# 16 times the pixels to decode.
LEVEL_TOLERANCE = 1.05
# This is about a 10× objective. At any coarser scale, a nucleus is only a few pixels.
COARSEST_CELL_MPP = 1.1


@dataclass(frozen=True)
class SlideFile:
    """Holds all that is needed to open a slide, and is small enough to send to a worker."""

    path: Location
    fallback_mpp: float | None = None
    override_mpp: float | None = None
    # The fingerprint tells a changed file from the one that a long-lived worker still has open.
    fingerprint: str = ""
    # This white balance is applied to every read.
    gains: Gains = NO_GAINS

    def open(self, threads: int = 1) -> "Slide":
        """Opens the slide.

        If the file has a fingerprint, a slide that this process opened recently is reused.
        """
        return _recently_opened(self, threads) if self.fingerprint else Slide(self, threads)

    def has_changed(self) -> bool:
        """Returns whether the file is gone or no longer matches its fingerprint."""
        return not self.path.exists() or slide_fingerprint(self.path) != self.fingerprint

    def require_unchanged(self, result: Result) -> Result:
        """Returns `result`, or raises `InputError` if the file changed while it was being read."""
        if self.has_changed():
            raise InputError(f"{self.path.name} changed while it was read; run this again")
        return result


class Slide:
    """Reads regions of a slide at any scale, and is safe to share between threads."""

    def __init__(self, file: SlideFile, threads: int = 1) -> None:
        self.file = file
        self.name = file.path.name
        self.pyramid = open_pyramid(file.path)
        self.width, self.height = self.pyramid.levels[0].width, self.pyramid.levels[0].height
        self._to_srgb = srgb_converter(self.pyramid.icc_profile)
        identity = (file.path, file.fingerprint) if file.fingerprint else object()
        self._grids = [
            [TileGrid((identity, index), level, shrink, threads) for shrink in level.shrinks]
            for index, level in enumerate(self.pyramid.levels)
        ]

    @functools.cached_property
    def mpp(self) -> float:
        """Returns the microns per level-0 pixel, or raises `InputError` if that is not known."""
        file = self.file
        return resolve_mpp(self.name, self.pyramid.stated_mpp, file.fallback_mpp, file.override_mpp)

    def require_cell_detail(self) -> None:
        """Raises `InputError` if the pixel size is unknown or too coarse to show cells."""
        if self.mpp > COARSEST_CELL_MPP:
            raise InputError(
                f"{self.name} is too coarse to search: {self.mpp:.3g} µm/px, where "
                f"{COARSEST_CELL_MPP} or finer is needed; if that size is wrong, give the true one "
                "in an mpp column"
            )

    def bounds(self, mpp: float | None = None) -> Box:
        """Returns the box of the whole slide, in pixels of `mpp` microns (by default, level 0)."""
        return Box(0, 0, self.width, self.height).scaled(self.mpp / mpp if mpp else 1)

    def read(self, box: Box, mpp: float | None = None) -> Rgb:
        """Returns the sRGB pixels of `box`, which is in pixels of `mpp` microns.

        Without `mpp`, the box is in level-0 pixels. A damaged tile raises `InputError`.
        """
        pixels, damage = self.read_with_damage(box, mpp)
        if damage:
            raise InputError(describe_damage(self.name, damage))
        return pixels

    def read_with_damage(self, box: Box, mpp: float | None = None) -> tuple[Rgb, list[Damage]]:
        """Reads like `read`, but fills damaged tiles with white and returns a list of them too."""
        return self.read_downsampled(box, mpp / self.mpp if mpp else 1.0)

    def read_downsampled(self, box: Box, downsample: float) -> tuple[Rgb, list[Damage]]:
        """Reads like `read_with_damage`, with pixels that are `downsample` level-0 pixels wide."""
        # A finer level can stand in for a damaged one.
        for grid in self._usable_grids(downsample):
            pixels, damage = resample(grid, box, downsample)
            if not damage:
                break
        pixels = self._to_srgb(pixels) if self._to_srgb else pixels
        return balanced(pixels, self.file.gains), damage

    def prefetch(self, boxes: Iterable[Box], mpp: float) -> None:
        """Fetches a remote file's tiles for the boxes that will be read next, in few requests."""
        grid = next(self._usable_grids(mpp / self.mpp))
        grid.fetch(box.scaled(mpp / self.mpp / grid.downsample) for box in boxes)

    def _usable_grids(self, downsample: float) -> Iterator[TileGrid]:
        """Yields each level's coarsest grid that is fine enough, from the coarsest level on."""
        limit = max(1.0, downsample * LEVEL_TOLERANCE)
        for grids in reversed(self._grids):
            fine_enough = [grid for grid in grids if grid.downsample <= limit]
            if fine_enough:
                yield fine_enough[-1]


_recently_opened = functools.lru_cache(maxsize=192)(Slide)


def open_slide(path: str | os.PathLike[str], mpp: float | None = None) -> Slide:
    """Opens the slide or photograph at a path or URL.

    `mpp` is used only if the file's own pixel size is missing or implausible.
    """
    # A unique fingerprint identifies this one opening, so the parts of a search share its tiles.
    file = SlideFile(to_path(path), fallback_mpp=mpp, fingerprint=uuid.uuid4().hex)
    return Slide(file, threads=usable_cores())


def describe_damage(name: str, damage: list[Damage]) -> str:
    """Returns a message that says how many tiles are damaged, and where and why the first is."""
    first = min(damage, key=lambda tile: tile.box)
    count = len({tile.box for tile in damage})
    tiles = "a damaged tile" if count == 1 else f"{count} damaged tiles, the first"
    return (
        f"{name} has {tiles} at x={first.box.x}, y={first.box.y} ({first.cause}); "
        "copy or scan it again"
    )
