"""Covers a mask with few boxes. On biopsy fragments, one grid needs up to a third more."""

from collections.abc import Iterator

import cv2
import numpy as np

from mucosa.libs.arrays import Mask
from mucosa.libs.slides.geometry import Box
from mucosa.libs.slides.raster import Raster


def cover(mask: Raster, side: int) -> list[Box]:
    """Returns boxes of at most `side` that together hold every pixel of the mask.

    Each connected piece is cut into rows or into columns, whichever takes fewer boxes.
    """
    _, pieces, stats, _ = cv2.connectedComponentsWithStats(mask.values.view(np.uint8))
    left, boxes = mask.values.copy(), list[Box]()
    whole = Box(0, 0, *left.shape[::-1])
    # The largest pieces come first, since their boxes also hold the crumbs beside them.
    for number in 1 + np.argsort(-stats[1:, cv2.CC_STAT_AREA], kind="stable"):
        bounds = Box(*stats[number, :4].tolist())
        piece = (pieces[bounds.within(whole)] == number) & left[bounds.within(whole)]
        columns = [Box(y, x, height, width) for x, y, width, height in _rows(piece.T, side)]
        for x, y, width, height in min(_rows(piece, side), columns, key=len):
            room = Box.around(bounds.x + x + width / 2, bounds.y + y + height / 2, side)
            taken = Raster(left, mask.mpp).crop(room).occupied()
            if taken.area:
                left[taken.within(whole)] = False
                boxes.append(taken._replace(x=mask.x + taken.x, y=mask.y + taken.y))
    return boxes


def _rows(mask: Mask, side: int) -> list[Box]:
    return [
        Box(x, y, width, height)
        for y, height in _spans(np.asarray(mask.any(1)), side)
        for x, width in _spans(np.asarray(mask[y : y + height].any(0)), side)
    ]


def _spans(line: Mask, side: int) -> Iterator[tuple[int, int]]:
    """Yields the start and length of the fewest spans of at most `side` that hold a line's mask."""
    left = np.flatnonzero(line)
    while len(left):
        held, left = np.split(left, [np.searchsorted(left, left[0] + side)])
        yield int(held[0]), int(held[-1] - held[0]) + 1
