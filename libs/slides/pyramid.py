"""What every file format comes down to: levels, each a grid of tiles that decode one by one."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass

from mucosa.libs.arrays import Rgb

LARGEST_TILE_PX = 170_000_000


class DamageError(Exception):
    """A tile's pixels cannot be trusted."""


@dataclass(frozen=True)
class Level:
    width: int
    height: int
    downsample: float
    tile_width: int
    tile_height: int
    # (column, row, shrink) -> pixels, or None for glass that the scanner left out.
    decode: Callable[[int, int, int], Rgb | None]
    # JPEG and JPEG 2000 decode faster at 1/2, 1/4 or 1/8 of their size.
    shrinks: tuple[int, ...] = (1,)
    # Where each read is a round trip: gets the tiles at these (column, row) in few of them.
    fetch: Callable[[Iterable[tuple[int, int]]], None] | None = None


@dataclass(frozen=True)
class Pyramid:
    format: str
    levels: list[Level]
    stated_mpp: tuple[float, float] | None = None
    icc_profile: bytes | None = None
    # Top-left corner of the scanned area, from which QuPath counts its coordinates.
    origin: tuple[int, int] = (0, 0)
