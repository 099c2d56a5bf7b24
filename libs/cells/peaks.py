"""Turns a net's map of logits into points, with one point for each cell."""

from collections.abc import Sequence
from dataclasses import dataclass

import cv2
import numpy as np

from mucosa.libs.arrays import Array, Mask, Points, logit, sigmoid
from mucosa.libs.nets.spec import DenseSpec
from mucosa.libs.slides import Box

NEIGHBOURHOOD = np.array([(row, column) for row in (-1, 0, 1) for column in (-1, 0, 1)])


@dataclass(frozen=True)
class Peaks:
    """Holds points of a slide, with a net's best logit at each and the index of its class."""

    points_um: Points
    logits: Array
    classes: Array

    def __len__(self) -> int:
        return len(self.logits)

    def __getitem__(self, chosen: Array) -> "Peaks":
        return Peaks(self.points_um[chosen], self.logits[chosen], self.classes[chosen])

    @classmethod
    def of(cls, points_um: Points, class_logits: Array) -> "Peaks":
        """Makes peaks from a row of logits for each point, with one column for each class."""
        return cls(points_um, class_logits.max(-1).astype(float), class_logits.argmax(-1))

    @classmethod
    def concatenate(cls, parts: Sequence["Peaks"]) -> "Peaks":
        """Joins any number of parts, in their order."""
        return cls(
            np.vstack([np.empty((0, 2)), *(part.points_um for part in parts)]),
            np.concatenate([np.empty(0), *(part.logits for part in parts)]),
            np.concatenate([np.empty(0, int), *(part.classes for part in parts)]),
        )


def find_peaks(logits: Array, box: Box, spec: DenseSpec, floor: float) -> Peaks:
    """Returns the local maxima of a box's logits whose probability reaches `floor`."""
    best = np.ascontiguousarray(logits.max(-1))
    is_peak = (best >= logit(floor)) & (best == cv2.dilate(best, np.ones((3, 3), np.uint8)))
    maxima = np.argwhere(is_peak[1:-1, 1:-1]) + 1
    # The centre of mass around a peak places it more finely than the net's stride.
    around = maxima[:, None] + NEIGHBOURHOOD
    mass = sigmoid(best[around[..., 0], around[..., 1]].astype(float)) ** 2
    centres = (around * mass[..., None]).sum(1) / mass.sum(1, keepdims=True)
    points_um = ((centres[:, ::-1] + 0.5) * spec.stride_px + (box.x, box.y)) * spec.mpp
    rows, columns = maxima.T
    return Peaks.of(points_um, logits[rows, columns])


def near_pairs(points: Points, radius: float) -> tuple[Array, Array]:
    """Returns the two indices of each pair of points nearer than `radius`, the lower one first.

    SciPy's k-d tree would take longer to import than a small slide does to search.
    """
    x, y = (points - points.min(0, initial=np.inf)).T
    # The plane is cut into bands as high as the radius, which are laid end to end on one line.
    band = x.max(initial=0) + 3 * radius
    along = y // radius * band + x
    order = np.argsort(along)
    along = along[order]
    # Each point has two runs of possible neighbours: after it in its own band, and in the next.
    starts = np.append(np.arange(len(along)) + 1, np.searchsorted(along, along + band - radius))
    ends = np.searchsorted(along, np.append(along, along + band) + radius, "right")
    counts = ends - starts
    first = np.tile(order, 2).repeat(counts)
    second = order[np.arange(counts.sum()) + (ends - counts.cumsum()).repeat(counts)]
    near = np.hypot(x[first] - x[second], y[first] - y[second]) < radius
    return np.minimum(first, second)[near], np.maximum(first, second)[near]


def distinct(points: Points, apart: float) -> Mask:
    """Marks the points that non-maximum suppression keeps. They must be sorted best first.

    A point is dropped if it is nearer than `apart` to a better one that was kept.
    """
    kept = np.ones(len(points), bool)
    lower, higher = near_pairs(points, apart)
    for better, worse in sorted(zip(lower.tolist(), higher.tolist(), strict=True)):
        if kept[better]:
            kept[worse] = False
    return kept
