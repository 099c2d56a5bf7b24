"""Runs a net over parts of a slide, reading the next batch while this one computes."""

import itertools
from collections.abc import Iterator, Sequence

import numpy as np

from mucosa.libs.arrays import Array, Rgb, require_finite
from mucosa.libs.nets.spec import Net
from mucosa.libs.parallel import prefetch
from mucosa.libs.slides import Box, Slide
from mucosa.libs.slides.tiles import Damage


def predict(
    net: Net, slide: Slide, boxes: Sequence[Box], damage: list[Damage], quarter_turns: int = 0
) -> Iterator[tuple[Rgb, Array]]:
    """Yields the pixels and the logits of each box, in order.

    The boxes are in the net's pixels. Tiles that could not be read are appended to `damage`.
    """

    def read(batch: Sequence[Box]) -> Rgb:
        pictures, damage_by_box = zip(
            *(slide.read_with_damage(box, net.spec.mpp) for box in batch), strict=True
        )
        damage.extend(itertools.chain.from_iterable(damage_by_box))
        return np.stack([np.rot90(picture, quarter_turns) for picture in pictures])

    slide.prefetch(boxes, net.spec.mpp)
    for pixels in prefetch(read, _batches(boxes, net.batch_px)):
        yield from zip(pixels, require_finite(net(pixels)), strict=True)


def _batches(boxes: Sequence[Box], batch_px: int) -> Iterator[list[Box]]:
    """Groups consecutive boxes of one size into batches of about `batch_px` pixels."""
    for (width, height), run in itertools.groupby(boxes, key=lambda box: (box.width, box.height)):
        batch_size = max(1, batch_px // (width * height))
        while batch := list(itertools.islice(run, batch_size)):
            yield batch
