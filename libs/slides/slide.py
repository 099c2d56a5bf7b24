"""One reader for whole slides and plain photographs."""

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

# A level this much too coarse is enlarged, rather than decoding 4 to 16 times the pixels.
LEVEL_TOLERANCE = 1.05
# About a 10× objective. Any coarser, and a nucleus is a few pixels.
COARSEST_CELL_MPP = 1.1


@dataclass(frozen=True)
class SlideFile:
    """All that it takes to open a slide; small enough to send to a worker."""

    path: Location
    fallback_mpp: float | None = None
    override_mpp: float | None = None
    # Tells a changed file from the one that a long-lived worker still has open.
    fingerprint: str = ""
    # The white balance that every read gets.
    gains: Gains = NO_GAINS

    def open(self, threads: int = 1) -> "Slide":
        """The same slide again if this process opened it lately."""
        return _recently_opened(self, threads) if self.fingerprint else Slide(self, threads)

    def has_changed(self) -> bool:
        return not self.path.exists() or slide_fingerprint(self.path) != self.fingerprint

    def unchanged(self, result: Result) -> Result:
        """Returns what was read from the file, unless the file has changed in the meantime."""
        if self.has_changed():
            raise InputError(f"{self.path.name} changed while it was read; run this again")
        return result


class Slide:
    """Reads regions at any scale. Safe to share between threads."""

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
        """Microns per level-0 pixel. Raises `InputError` where that is not known."""
        file = self.file
        return resolve_mpp(self.name, self.pyramid.stated_mpp, file.fallback_mpp, file.override_mpp)

    def require_cell_detail(self) -> None:
        if self.mpp > COARSEST_CELL_MPP:
            raise InputError(
                f"{self.name} is too coarse to search: {self.mpp:.3g} µm/px, where "
                f"{COARSEST_CELL_MPP} or finer is needed; if that size is wrong, give the true one "
                "in an mpp column"
            )

    def bounds(self, mpp: float | None = None) -> Box:
        """The whole slide, in pixels of `mpp` microns (by default, its own)."""
        return Box(0, 0, self.width, self.height).scaled(self.mpp / mpp if mpp else 1)

    def read(self, box: Box, mpp: float | None = None) -> Rgb:
        """The sRGB pixels of `box`, which is in pixels of `mpp` microns. Damage is an error."""
        pixels, damage = self.read_with_damage(box, mpp)
        if damage:
            raise InputError(describe_damage(self.name, damage))
        return pixels

    def read_with_damage(self, box: Box, mpp: float | None = None) -> tuple[Rgb, list[Damage]]:
        """Like `read`, but damaged tiles come back white, and listed."""
        return self.read_downsampled(box, mpp / self.mpp if mpp else 1.0)

    def read_downsampled(self, box: Box, downsample: float) -> tuple[Rgb, list[Damage]]:
        """Like `read_with_damage`, for a `box` whose pixels are each `downsample` of the file's wide."""
        # A finer level can stand in for a damaged one.
        for grid in self._fine_enough(downsample):
            pixels, damage = resample(grid, box, downsample)
            if not damage:
                break
        pixels = self._to_srgb(pixels) if self._to_srgb else pixels
        return balanced(pixels, self.file.gains), damage

    def prefetch(self, boxes: Iterable[Box], mpp: float) -> None:
        """Says what will be read next, so that a remote file's tiles come in few requests."""
        grid = next(self._fine_enough(mpp / self.mpp))
        grid.fetch(box.scaled(mpp / self.mpp / grid.downsample) for box in boxes)

    def _fine_enough(self, downsample: float) -> Iterator[TileGrid]:
        """The coarsest view of each level that will do, from the coarsest level on."""
        limit = max(1.0, downsample * LEVEL_TOLERANCE)
        for grids in reversed(self._grids):
            yield from [grid for grid in grids if grid.downsample <= limit][-1:]


_recently_opened = functools.lru_cache(maxsize=192)(Slide)


def open_slide(path: str | os.PathLike[str], mpp: float | None = None) -> Slide:
    """Opens a path or URL. `mpp` serves where the file's own pixel size is missing or absurd."""
    # It stands for this one opening, whose tiles the parts of a search then share.
    file = SlideFile(to_path(path), fallback_mpp=mpp, fingerprint=uuid.uuid4().hex)
    return Slide(file, threads=usable_cores())


def describe_damage(name: str, damage: list[Damage]) -> str:
    first = min(damage, key=lambda each: each.box)
    count = len({each.box for each in damage})
    tiles = "a damaged tile" if count == 1 else f"{count} damaged tiles, the first"
    return (
        f"{name} has {tiles} at x={first.box.x}, y={first.box.y} ({first.cause}); "
        "copy or scan it again"
    )
