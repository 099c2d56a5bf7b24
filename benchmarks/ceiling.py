"""Measures a piece of work against its ceiling: the time of its decoding and its nets alone."""

import contextlib
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from functools import partial
from typing import Any
from unittest import mock

from mucosa.libs.nets.runtime import OnnxNet
from mucosa.libs.parallel import thread_map
from mucosa.libs.slides.formats.tiff_tiles import TiffTiles


def seconds(work: Callable[[], object]) -> float:
    """Runs `work`, and returns how long it took."""
    started = time.perf_counter()
    work()
    return time.perf_counter() - started


@dataclass
class Ceiling:
    """Records the decoding and the passes of nets that a piece of work needs, to replay them.

    It holds each tile once at each size that was needed, and each net's inputs, all in memory.
    """

    _tiles: dict[object, Callable[[], object]] = field(default_factory=dict)
    _passes: list[Callable[[], object]] = field(default_factory=list)

    @contextlib.contextmanager
    def recording(self) -> Iterator[None]:
        """Records every tile that is decoded, and every call of a net, during the block."""
        original_decode = TiffTiles._samples
        original_run = OnnxNet.__call__

        def decode(level: TiffTiles, data: bytes, index: int, shrink: int) -> Any:
            call = partial(original_decode, level, data, index, shrink)
            self._tiles[level, index, shrink] = call
            return call()

        def run(net: OnnxNet, pixels: Any) -> Any:
            call = partial(original_run, net, pixels)
            self._passes.append(call)
            return call()

        with (
            mock.patch.object(TiffTiles, "_samples", decode),
            mock.patch.object(OnnxNet, "__call__", run),
        ):
            yield

    def measure(self) -> tuple[float, float]:
        """Returns the seconds that the decoding, and the nets, take when spread over all cores."""

        def run_all(calls: list[Callable[[], object]]) -> None:
            for call in calls:
                call()

        def replay(calls: list[Callable[[], object]]) -> float:
            shares = [calls[first::16] for first in range(16)]
            return seconds(lambda: thread_map(run_all, shares))

        return replay(list(self._tiles.values())), replay(self._passes)


def beside_its_ceiling(work: Callable[[], object]) -> tuple[float, str]:
    """Returns the seconds that `work` takes, and a line that compares them with its ceiling.

    `work` runs twice, and must keep nothing from the first time.
    """
    ceiling = Ceiling()
    with ceiling.recording():
        work()
    decoding, nets = ceiling.measure()
    del ceiling
    took = seconds(work)
    parts = f"decoding {decoding:.2f} s"
    if nets > 0.01:
        parts += f", nets {nets:.2f} s"
    return took, f"{took:.2f} s, {(decoding + nets) / took:.0%} of the ceiling ({parts})"
