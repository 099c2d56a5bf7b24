"""Defines what every format's reader returns: levels, each a grid of tiles that decode singly."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass

from mucosa.libs.arrays import Rgb

MAX_TILE_PX = 170_000_000


class DamageError(Exception):
    """Signals that a tile's pixels cannot be trusted."""


@dataclass(frozen=True)
class Level:
    """Describes one resolution of a slide, and holds the function that decodes its tiles."""

    width: int
    height: int
    downsample: float
    tile_width: int
    tile_height: int
    # Takes (column, row, shrink). Returns the pixels, or None for glass that the scanner left out.
    decode: Callable[[int, int, int], Rgb | None]
    # JPEG and JPEG 2000 decode faster at 1/2, 1/4 or 1/8 of their size.
    shrinks: tuple[int, ...] = (1,)
    # For a remote file, this downloads the tiles at these (column, row) in few requests.
    fetch: Callable[[Iterable[tuple[int, int]]], None] | None = None


@dataclass(frozen=True)
class Pyramid:
    """Holds a slide's levels, finest first, and what its file states about them."""

    format: str
    levels: list[Level]
    stated_mpp: tuple[float, float] | None = None
    icc_profile: bytes | None = None
    # This is the top-left corner of the scanned area, from which QuPath counts its coordinates.
    origin: tuple[int, int] = (0, 0)
