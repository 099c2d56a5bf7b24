"""From a net's map of logits to points, each cell once."""

from collections import defaultdict

import cv2
import numpy as np

from mucosa.libs.arrays import Array, Mask, Points
from mucosa.libs.logits import logit, sigmoid
from mucosa.libs.nets.spec import NetSpec
from mucosa.libs.slides import Box

WINDOW_PX = 512
AROUND = np.array([(row, column) for row in (-1, 0, 1) for column in (-1, 0, 1)])


def find_peaks(logits: Array, box: Box, spec: NetSpec, floor: float) -> Array:
    """A row per local maximum above the probability `floor`: x_um, y_um, logit, class index."""
    best = np.ascontiguousarray(logits.max(-1))
    is_peak = (best >= logit(floor)) & (best == cv2.dilate(best, np.ones((3, 3), np.uint8)))
    cells = np.argwhere(is_peak[1:-1, 1:-1]) + 1
    # The centre of mass around a peak places it more finely than the net's stride.
    around = cells[:, None] + AROUND
    mass = sigmoid(best[around[..., 0], around[..., 1]].astype(float)) ** 2
    centres = (around * mass[..., None]).sum(1) / mass.sum(1, keepdims=True)
    points = ((centres[:, ::-1] + 0.5) * spec.stride_px + (box.x, box.y)) * spec.mpp
    at_peaks = logits[cells[:, 0], cells[:, 1]]
    return np.column_stack([points, at_peaks.max(-1), at_peaks.argmax(-1)])


def distinct(points: Points, apart: float) -> Mask:
    """Of points given best first, those not within `apart` of a better one that was kept."""
    kept = np.zeros(len(points), bool)
    squares: dict[tuple[float, float], list[complex]] = defaultdict(list)
    steps = AROUND.tolist()
    for index, (x, y) in enumerate(points.tolist()):
        column, row, point = x // apart, y // apart, complex(x, y)
        near = (other for i, j in steps for other in squares.get((column + i, row + j), ()))
        if all(abs(point - other) >= apart for other in near):
            kept[index] = True
            squares[column, row].append(point)
    return kept
