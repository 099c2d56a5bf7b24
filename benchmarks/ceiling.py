"""What a piece of work would take if it were only its tiles' decoding and its nets."""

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
    started = time.perf_counter()
    work()
    return time.perf_counter() - started


@dataclass
class Ceiling:
    """Each tile once at each size that was needed, and each net's inputs, all in memory."""

    _tiles: dict[object, Callable[[], object]] = field(default_factory=dict)
    _passes: list[Callable[[], object]] = field(default_factory=list)

    @contextlib.contextmanager
    def noting(self) -> Iterator[None]:
        def decode(level: TiffTiles, data: bytes, index: int, shrink: int) -> Any:
            self._tiles[level, index, shrink] = again = partial(samples, level, data, index, shrink)
            return again()

        def run(net: OnnxNet, pixels: Any) -> Any:
            self._passes.append(again := partial(call, net, pixels))
            return again()

        samples, call = TiffTiles._samples, OnnxNet.__call__
        with (
            mock.patch.object(TiffTiles, "_samples", decode),
            mock.patch.object(OnnxNet, "__call__", run),
        ):
            yield

    def measure(self) -> tuple[float, float]:
        """The seconds that decoding, and the nets, take on every core."""

        def replay(calls: list[Callable[[], object]]) -> float:
            shares = [calls[first::16] for first in range(16)]
            return seconds(lambda: thread_map(lambda own: [each() is None for each in own], shares))

        return replay(list(self._tiles.values())), replay(self._passes)


def beside_its_ceiling(work: Callable[[], object]) -> tuple[float, str]:
    """`work` runs twice, and must keep nothing from the first time."""
    with (ceiling := Ceiling()).noting():
        work()
    decoding, nets = ceiling.measure()
    del ceiling
    took = seconds(work)
    parts = f"decoding {decoding:.2f} s" + f", nets {nets:.2f} s" * (nets > 0.01)
    return took, f"{took:.2f} s, {(decoding + nets) / took:.0%} of the ceiling ({parts})"
