"""The circle that holds the most points, wherever its centre lies."""

import math

import cv2
import numpy as np
from scipy.spatial import KDTree

from mucosa.libs.arrays import Array, Points

# A point this far outside the circle is on it. That also ends the search.
ON_THE_LINE_UM = 1e-4
FINEST_GRID = 1400
QUARTERS = np.array([(-1, -1), (-1, 1), (1, -1), (1, 1)])


def densest_circle(points: Points, radius: float) -> tuple[int, Array]:
    """Its count and its centre, by branch and bound over squares of centres."""
    if not len(points):
        return 0, np.zeros(2)
    tree = KDTree(points, balanced_tree=False)

    def count(centres: Points, beyond: float) -> Array:
        return np.asarray(tree.query_ball_point(centres, radius + beyond, return_length=True))

    # A first bound for every square comes from one convolution.
    corner, extent = points.min(0), np.ptp(points, axis=0).max()
    side = max(extent / min(FINEST_GRID, 8 * math.sqrt(len(points))), radius / 128)
    squares = ((points - corner) // side).astype(int)
    bounds = disc_sums(squares, squares.max(0) + 1, (radius + ON_THE_LINE_UM) / side + math.sqrt(2))
    y, x = np.unravel_index(bounds.argmax(), bounds.shape)
    first = corner + (np.array([[x, y]]) + 0.5) * side
    best, centre = int(count(first, ON_THE_LINE_UM)[0]), first[0]
    rows, columns = np.nonzero(bounds > best)
    centres, limits = (
        corner + (np.column_stack([columns, rows]) + 0.5) * side,
        bounds[rows, columns],
    )

    while len(centres):
        # The most promising squares are enough to raise the bar, until few are left.
        tried = centres[
            np.argsort(-limits, kind="stable")[: 256 if side > ON_THE_LINE_UM else None]
        ]
        counts = count(tried, ON_THE_LINE_UM)
        if counts.max() > best:
            best, centre = int(counts.max()), tried[counts.argmax()]
        centres = centres[limits > best]
        limits = count(centres, side / math.sqrt(2))
        centres, limits = centres[limits > best], limits[limits > best]
        side /= 2
        centres = (centres[:, None] + QUARTERS * side / 2).reshape(-1, 2)
        limits = limits.repeat(len(QUARTERS))
    return best, centre


def within(points: Points, centre: Array, radius: float) -> Array:
    inside: Array = np.linalg.norm(points - centre, axis=1) <= radius + ON_THE_LINE_UM
    return inside


def disc_sums(squares: Array, size: Array, radius: float) -> Array:
    """For each square of a grid, how many of `squares` (x, y) lie within `radius` of it."""
    counts = np.zeros(size[::-1])
    np.add.at(counts, (squares[:, 1], squares[:, 0]), 1)
    offsets = np.arange(-int(radius), int(radius) + 1)
    disc = np.hypot(offsets, offsets[:, None]) <= radius
    sums = cv2.filter2D(counts, -1, disc.astype(float), borderType=cv2.BORDER_CONSTANT)
    return np.rint(sums).astype(int)
