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
# Nobody comes back for the inside of so large a read, so it would only crowd the cache.
BULK_TILES, BULK_PX = 32, 3_000_000
# Only an overview takes this many, and all other work on the slide waits for it.
OVERVIEW_TILES = 512

# One cache for the process, so that memory does not grow with the number of open slides.
# A photograph is a single tile, and must fit however large it is.
_cache: LRUCache[Hashable, Rgb] = LRUCache(
    CACHE_BYTES, getsizeof=lambda tile: min(tile.nbytes, CACHE_BYTES // 2)
)
_cache_lock = threading.Lock()
_decoders = functools.cache(ThreadPoolExecutor)


@dataclass(frozen=True)
class Damage:
    box: Box  # level-0 pixels
    cause: str


@dataclass(frozen=True)
class TileGrid:
    """A level, seen at 1/`shrink` of its size."""

    key: Hashable
    level: Level
    shrink: int
    threads: int

    @property
    def downsample(self) -> float:
        return self.level.downsample * self.shrink

    @functools.cached_property
    def bounds(self) -> Box:
        # Rounded down: a last part-pixel would be mixed with the padding of its tile.
        return Box(0, 0, self.level.width // self.shrink, self.level.height // self.shrink)

    def fetch(self, boxes: Iterable[Box]) -> None:
        if self.level.fetch:
            cells = {cell for box in boxes for cell in self._cells(box)}
            with _cache_lock:
                needed = [cell for cell in cells if (self.key, self.shrink, cell) not in _cache]
            self.level.fetch((cell.x // cell.width, cell.y // cell.height) for cell in needed)

    def assemble(self, box: Box) -> tuple[Rgb, list[Damage]]:
        """Pixels beyond the level, and those of damaged tiles, are white."""
        canvas, cells = np.empty((box.height, box.width, 3), np.uint8), self._cells(box)
        if box.overlap(self.bounds) != box:
            canvas.fill(255)
        is_bulk = len(cells) >= BULK_TILES and box.area >= BULK_PX
        self.fetch([box])

        def paste(share: list[Box]) -> list[Damage]:
            damage = []
            for cell in share:
                stored = cell.overlap(self.bounds)
                part, tile = stored.overlap(box), None
                try:
                    tile = self._tile(cell, stored, keep=not is_bulk or part != stored)
                except DamageError as error:
                    damage.append(Damage(stored.scaled(self.downsample), str(error)))
                canvas[part.within(box)] = 255 if tile is None else tile[part.within(cell)]
            return damage

        wanted = usable_cores() if len(cells) >= OVERVIEW_TILES else self.threads
        if (threads := min(wanted, len(cells) // 4)) < 2:
            return canvas, paste(cells)
        shares = _decoders(wanted).map(paste, [cells[i::threads] for i in range(threads)])
        return canvas, [damage for share in shares for damage in share]

    def _cells(self, box: Box) -> list[Box]:
        size = self.level.tile_width // self.shrink, self.level.tile_height // self.shrink
        return list(box.overlap(self.bounds).grid(*size))

    def _tile(self, cell: Box, stored: Box, *, keep: bool) -> Rgb | None:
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
