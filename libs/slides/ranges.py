"""Reads parts of a remote file, with neighbours in one request and the requests concurrent."""

import errno
import threading
from collections.abc import Iterable
from typing import IO

from cachetools import LRUCache
from upath import UPath

Span = tuple[int, int]  # start, length
CACHE_BYTES = 192 << 20
MAX_REQUEST_BYTES = 8 << 20
# Writers pad between tiles. Any wider gap is another tile, which nobody asked for.
WIDEST_GAP_BYTES = 512
HEADER_BLOCK_BYTES = 32 << 10

# The cache holds tiles as they are stored, at a twentieth of their decoded size.
_cache: LRUCache[tuple[object, Span], bytes] = LRUCache(CACHE_BYTES, getsizeof=len)
_cache_lock = threading.Lock()


def group_spans(spans: Iterable[Span]) -> list[list[Span]]:
    """Sorts the spans into runs of neighbours, each of which one request can fetch."""
    runs: list[list[Span]] = []
    run_start = run_end = 0
    for start, length in sorted(spans):
        is_near = runs and 0 <= start - run_end <= WIDEST_GAP_BYTES
        if is_near and start + length - run_start <= MAX_REQUEST_BYTES:
            runs[-1].append((start, length))
        else:
            runs.append([(start, length)])
            run_start = start
        run_end = start + length
    return runs


class RangeReader:
    """Reads byte ranges of one remote file, through a cache that the whole process shares."""

    def __init__(self, path: UPath) -> None:
        self._path = path

    def open_for_headers(self) -> IO[bytes]:
        """Opens the file to be read in small blocks.

        By default, the first small read would download 50 MB.
        """
        options = {"block_size": HEADER_BLOCK_BYTES, "cache_type": "blockcache"}
        file: IO[bytes] = self._path.fs.open(self._path.path, "rb", **options)
        return file

    def fetch(self, spans: Iterable[Span]) -> None:
        """Downloads spans into the cache, as many as fit beside those of other readers."""
        wanted = []
        room = CACHE_BYTES // 4
        with _cache_lock:
            for span in sorted(set(spans)):
                start, length = span
                if start and length and (self, span) not in _cache:
                    room -= length
                    if room >= 0:
                        wanted.append(span)
        found = self._download(wanted)
        with _cache_lock:
            _cache.update({(self, span): content for span, content in found.items()})

    def read(self, start: int, length: int) -> bytes:
        """Returns the bytes of one span, from the cache or else from the server."""
        span = start, length
        with _cache_lock:
            content = _cache.get((self, span))
        return content or self._download([span])[span]

    def _download(self, spans: list[Span]) -> dict[Span, bytes]:
        runs = group_spans(spans)
        if not runs:
            return {}
        starts = [start for start, _ in (run[0] for run in runs)]
        ends = [start + length for start, length in (run[-1] for run in runs)]
        responses = self._path.fs.cat_ranges([self._path.path] * len(runs), starts, ends)
        found: dict[Span, bytes] = {}
        for run, first, end, response in zip(runs, starts, ends, responses, strict=True):
            if isinstance(response, BaseException):
                raise response
            if len(response) != end - first:
                raise OSError(errno.EIO, "the server did not send the range that was asked for")
            for start, length in run:
                found[start, length] = response[start - first : start - first + length]
        return found
