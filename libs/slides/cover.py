"""Covers a mask with few boxes.

On biopsy fragments, a regular grid needs up to a third more boxes.
"""

from collections.abc import Iterator

import cv2
import numpy as np

from mucosa.libs.arrays import Mask
from mucosa.libs.slides.geometry import Box
from mucosa.libs.slides.raster import Raster


def cover(mask: Raster, side: int) -> list[Box]:
    """Returns boxes of at most `side` pixels a side that together cover the whole mask.

    Each connected piece is cut into rows or into columns, whichever takes fewer boxes.
    """
    _, labels, stats, _ = cv2.connectedComponentsWithStats(mask.values.view(np.uint8))
    uncovered = mask.values.copy()
    whole = Box(0, 0, *uncovered.shape[::-1])
    boxes: list[Box] = []
    # The largest pieces come first, since their boxes also cover the small pieces beside them.
    for label in 1 + np.argsort(-stats[1:, cv2.CC_STAT_AREA], kind="stable"):
        bounds = Box(*stats[label, :4].tolist())  # left, top, width, height
        piece = (labels[bounds.within(whole)] == label) & uncovered[bounds.within(whole)]
        by_rows = _cover_by_rows(piece, side)
        by_columns = [
            Box(y, x, height, width) for x, y, width, height in _cover_by_rows(piece.T, side)
        ]
        for x, y, width, height in min(by_rows, by_columns, key=len):
            window = Box.around(bounds.x + x + width / 2, bounds.y + y + height / 2, side)
            box = Raster(uncovered, mask.mpp).crop(window).bounding_box()
            if box.area:
                uncovered[box.within(whole)] = False
                boxes.append(box._replace(x=mask.x + box.x, y=mask.y + box.y))
    return boxes


def _cover_by_rows(mask: Mask, side: int) -> list[Box]:
    return [
        Box(x, y, width, height)
        for y, height in _spans(np.asarray(mask.any(1)), side)
        for x, width in _spans(np.asarray(mask[y : y + height].any(0)), side)
    ]


def _spans(line: Mask, side: int) -> Iterator[tuple[int, int]]:
    """Yields the start and length of the fewest spans of at most `side` that cover a 1-D mask."""
    uncovered = np.flatnonzero(line)
    while len(uncovered):
        span, uncovered = np.split(uncovered, [np.searchsorted(uncovered, uncovered[0] + side)])
        yield int(span[0]), int(span[-1] - span[0]) + 1
