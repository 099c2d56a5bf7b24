"""Runs a net over parts of a slide, reading the next batch while this one computes."""

import itertools
from collections.abc import Iterator, Sequence

import numpy as np

from mucosa.libs.arrays import Array, Rgb, require_numbers
from mucosa.libs.nets.spec import Net
from mucosa.libs.parallel import prefetch
from mucosa.libs.slides import Box, Slide
from mucosa.libs.slides.tiles import Damage


def predict(
    net: Net, slide: Slide, boxes: Sequence[Box], damage: list[Damage], quarter_turns: int = 0
) -> Iterator[tuple[Rgb, Array]]:
    """The pixels and logits of each box. `damage` gets the tiles that could not be read."""

    def read(batch: Sequence[Box]) -> Rgb:
        pictures, found = zip(
            *(slide.read_with_damage(box, net.spec.mpp) for box in batch), strict=True
        )
        damage.extend(each for listed in found for each in listed)
        return np.stack([np.rot90(each, quarter_turns) for each in pictures])

    slide.prefetch(boxes, net.spec.mpp)
    for pixels in prefetch(read, _batches(boxes, net.batch_px)):
        yield from zip(pixels, require_numbers(net(pixels)), strict=True)


def _batches(boxes: Sequence[Box], batch_px: int) -> Iterator[list[Box]]:
    """Runs of boxes of one size."""
    for (width, height), run in itertools.groupby(boxes, key=lambda box: box[2:]):
        while batch := list(itertools.islice(run, max(1, batch_px // (width * height)))):
            yield batch
