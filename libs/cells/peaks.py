"""From a net's map of logits to points, each cell once."""

import cv2
import numpy as np

from mucosa.libs.arrays import Array, Mask, Points, logit, sigmoid
from mucosa.libs.nets.spec import DenseSpec
from mucosa.libs.slides import Box

WINDOW_PX = 512
AROUND = np.array([(row, column) for row in (-1, 0, 1) for column in (-1, 0, 1)])


def find_peaks(logits: Array, box: Box, spec: DenseSpec, floor: float) -> Array:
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


def near_pairs(points: Points, radius: float) -> tuple[Array, Array]:
    """The indices of each two points that are nearer than `radius`, the lower one first.

    SciPy's tree would take longer to import than a small slide does to search.
    """
    x, y = (points - points.min(0, initial=np.inf)).T
    # Bands as high as the radius, laid end to end. A neighbour is in this one or the next.
    band = x.max(initial=0) + 3 * radius
    order = np.argsort(along := y // radius * band + x)
    along = along[order]
    starts = np.append(np.arange(len(along)) + 1, np.searchsorted(along, along + band - radius))
    ends = np.searchsorted(along, np.append(along, along + band) + radius, "right")
    counts = ends - starts
    ones = np.tile(order, 2).repeat(counts)
    others = order[np.arange(counts.sum()) + (ends - counts.cumsum()).repeat(counts)]
    near = np.hypot(x[ones] - x[others], y[ones] - y[others]) < radius
    return np.minimum(ones, others)[near], np.maximum(ones, others)[near]


def distinct(points: Points, apart: float) -> Mask:
    """Of points given best first, those not within `apart` of a better one that was kept."""
    kept = np.ones(len(points), bool)
    for better, worse in sorted(
        zip(*(each.tolist() for each in near_pairs(points, apart)), strict=True)
    ):
        if kept[better]:
            kept[worse] = False
    return kept
