"""Assembles rectangles from a level's own tiles, decoding each once and on threads."""

import functools
import threading
from collections.abc import Hashable, Iterable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

import numpy as np
from cachetools import LRUCache

from mucosa.libs.arrays import Rgb
from mucosa.libs.parallel import usable_cores
from mucosa.libs.slides.geometry import Box
from mucosa.libs.slides.pyramid import DamageError, Level

CACHE_BYTES = 160 << 20
# The inner tiles of a read this large are not read again, so they would only crowd the cache.
BULK_TILES = 32
BULK_PX = 3_000_000
# Only an overview takes this many tiles. It gets every core, since all other work waits for it.
OVERVIEW_TILES = 512

# The process has one cache, so that memory does not grow with the number of open slides.
# A photograph is a single tile, and must fit however large it is.
_cache: LRUCache[Hashable, Rgb] = LRUCache(
    CACHE_BYTES, getsizeof=lambda tile: min(tile.nbytes, CACHE_BYTES // 2)
)
_cache_lock = threading.Lock()
_thread_pool = functools.cache(ThreadPoolExecutor)


@dataclass(frozen=True)
class Damage:
    """Holds the place of a tile that could not be read, and the cause."""

    box: Box  # level-0 pixels
    cause: str


@dataclass(frozen=True)
class TileGrid:
    """Reads one level of a pyramid at 1/`shrink` of its size. `key` names it in the tile cache."""

    key: Hashable
    level: Level
    shrink: int
    threads: int

    @property
    def downsample(self) -> float:
        """Returns the width of one of this grid's pixels, in level-0 pixels."""
        return self.level.downsample * self.shrink

    @functools.cached_property
    def bounds(self) -> Box:
        """Returns the whole level, in this grid's pixels.

        The size is rounded down, since a last partial pixel would be mixed with its tile's padding.
        """
        return Box(0, 0, self.level.width // self.shrink, self.level.height // self.shrink)

    def fetch(self, boxes: Iterable[Box]) -> None:
        """Downloads the uncached tiles under the boxes in few requests, if the level can do so."""
        if self.level.fetch:
            cells = {cell for box in boxes for cell in self._cells(box)}
            with _cache_lock:
                needed = [cell for cell in cells if (self.key, self.shrink, cell) not in _cache]
            self.level.fetch((cell.x // cell.width, cell.y // cell.height) for cell in needed)

    def assemble(self, box: Box) -> tuple[Rgb, list[Damage]]:
        """Returns the pixels of `box`, and the damaged tiles in it.

        Pixels beyond the level, and those of damaged tiles, are white.
        """
        canvas = np.empty((box.height, box.width, 3), np.uint8)
        cells = self._cells(box)
        if box.intersection(self.bounds) != box:
            canvas.fill(255)
        is_bulk = len(cells) >= BULK_TILES and box.area >= BULK_PX
        self.fetch([box])

        def paste(batch: list[Box]) -> list[Damage]:
            damage = []
            for cell in batch:
                stored = cell.intersection(self.bounds)
                part = stored.intersection(box)
                tile = None
                try:
                    tile = self._tile(cell, stored, keep=not is_bulk or part != stored)
                except DamageError as error:
                    damage.append(Damage(stored.scaled(self.downsample), str(error)))
                canvas[part.within(box)] = 255 if tile is None else tile[part.within(cell)]
            return damage

        pool_size = usable_cores() if len(cells) >= OVERVIEW_TILES else self.threads
        threads = min(pool_size, len(cells) // 4)
        if threads < 2:
            return canvas, paste(cells)
        results = _thread_pool(pool_size).map(paste, [cells[i::threads] for i in range(threads)])
        return canvas, [damage for result in results for damage in result]

    def _cells(self, box: Box) -> list[Box]:
        """Returns the box of each tile that `box` touches."""
        size = self.level.tile_width // self.shrink, self.level.tile_height // self.shrink
        return list(box.intersection(self.bounds).grid(*size))

    def _tile(self, cell: Box, stored: Box, *, keep: bool) -> Rgb | None:
        """Returns a tile's pixels, or None for omitted glass. `stored` is its part in the level."""
        key = self.key, self.shrink, cell
        with _cache_lock:
            tile = _cache.get(key)
        if tile is None:
            tile = self.level.decode(cell.x // cell.width, cell.y // cell.height, self.shrink)
            if tile is None:
                return None
            if tile.shape[0] < stored.height or tile.shape[1] < stored.width:
                raise DamageError("the tile is smaller than the file says")
            if keep:
                with _cache_lock:
                    _cache[key] = tile
        return tile
