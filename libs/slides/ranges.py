"""Reads parts of a remote file: neighbours in one request, and the requests side by side."""

import errno
import threading
from collections.abc import Iterable
from typing import IO

from cachetools import LRUCache
from upath import UPath

Span = tuple[int, int]  # start, length
CACHE_BYTES, LARGEST_REQUEST_BYTES = 192 << 20, 8 << 20
# Writers pad between tiles. Any wider gap is another tile, which nobody asked for.
WIDEST_GAP_BYTES = 512
HEADER_BLOCK_BYTES = 32 << 10

# Tiles as they are stored, which is a twentieth of their size once decoded.
_cache: LRUCache[tuple[object, Span], bytes] = LRUCache(CACHE_BYTES, getsizeof=len)
_cache_lock = threading.Lock()


def merged(spans: Iterable[Span]) -> list[list[Span]]:
    """Runs of neighbouring spans."""
    runs: list[list[Span]] = []
    for start, length in sorted(spans):
        near = runs and 0 <= start - sum(runs[-1][-1]) <= WIDEST_GAP_BYTES
        if near and start + length - runs[-1][0][0] <= LARGEST_REQUEST_BYTES:
            runs[-1].append((start, length))
        else:
            runs.append([(start, length)])
    return runs


class Ranges:
    def __init__(self, path: UPath) -> None:
        self._path = path

    def open_for_headers(self) -> IO[bytes]:
        """By default, the first small read would download 50 MB."""
        options = {"block_size": HEADER_BLOCK_BYTES, "cache_type": "blockcache"}
        file: IO[bytes] = self._path.fs.open(self._path.path, "rb", **options)
        return file

    def fetch(self, spans: Iterable[Span]) -> None:
        """As many as the cache can hold beside those of other readers."""
        wanted, room = [], CACHE_BYTES // 4
        with _cache_lock:
            for span in sorted(set(spans)):
                if all(span) and (self, span) not in _cache and (room := room - span[1]) >= 0:
                    wanted.append(span)
        found = self._download(wanted)
        with _cache_lock:
            _cache.update({(self, span): content for span, content in found.items()})

    def read(self, start: int, length: int) -> bytes:
        with _cache_lock:
            content = _cache.get((self, span := (start, length)))
        return content or self._download([span])[span]

    def _download(self, spans: list[Span]) -> dict[Span, bytes]:
        if not (runs := merged(spans)):
            return {}
        starts, ends = [run[0][0] for run in runs], [sum(run[-1]) for run in runs]
        answers = self._path.fs.cat_ranges([self._path.path] * len(runs), starts, ends)
        found: dict[Span, bytes] = {}
        for run, first, end, answer in zip(runs, starts, ends, answers, strict=True):
            if isinstance(answer, BaseException):
                raise answer
            if len(answer) != end - first:
                raise OSError(errno.EIO, "the server did not send the range that was asked for")
            found |= {(start, n): answer[start - first : start - first + n] for start, n in run}
        return found
