"""Finds the circle that holds the most points, wherever its centre lies."""

import math

import cv2
import numpy as np

from mucosa.libs.arrays import Array, Points

# A point this far outside the circle counts as on it. This tolerance also ends the search.
ON_THE_LINE_UM = 1e-4
FINEST_GRID = 1400
QUARTERS = np.array([(-1, -1), (-1, 1), (1, -1), (1, 1)])


def densest_circle(points_um: Points, radius_um: float) -> tuple[int, Array]:
    """Returns the count and the centre of the circle of this radius that holds the most points.

    The search is a branch and bound over squares of possible centres.
    """
    from scipy.spatial import KDTree  # It is slow to import, and a ganglion search does without.

    if not len(points_um):
        return 0, np.zeros(2)
    tree = KDTree(points_um, balanced_tree=False)

    def count(centres_um: Points, margin_um: float) -> Array:
        counts = tree.query_ball_point(centres_um, radius_um + margin_um, return_length=True)
        return np.asarray(counts)

    # A first upper bound for every square comes from one convolution.
    corner_um = points_um.min(0)
    extent_um = np.ptp(points_um, axis=0).max()
    side_um = max(extent_um / min(FINEST_GRID, 8 * math.sqrt(len(points_um))), radius_um / 128)
    squares = ((points_um - corner_um) // side_um).astype(int)
    reach = (radius_um + ON_THE_LINE_UM) / side_um + math.sqrt(2)
    grid_bounds = disc_sums(squares, squares.max(0) + 1, reach)
    row, column = np.unravel_index(grid_bounds.argmax(), grid_bounds.shape)
    best_centre_um = corner_um + (np.array([column, row]) + 0.5) * side_um
    best_count = int(count(best_centre_um, ON_THE_LINE_UM))
    rows, columns = np.nonzero(grid_bounds > best_count)
    centres_um = corner_um + (np.column_stack([columns, rows]) + 0.5) * side_um
    bounds = grid_bounds[rows, columns]

    while len(centres_um):
        # The most promising squares are enough to raise the best count, until the squares are tiny.
        how_many = 256 if side_um > ON_THE_LINE_UM else None
        tried_um = centres_um[np.argsort(-bounds, kind="stable")[:how_many]]
        counts = count(tried_um, ON_THE_LINE_UM)
        if counts.max() > best_count:
            best_count = int(counts.max())
            best_centre_um = tried_um[counts.argmax()]
        # Each square that may still hold a better centre gets a tighter bound, and is quartered.
        centres_um = centres_um[bounds > best_count]
        bounds = count(centres_um, side_um / math.sqrt(2))
        promising = bounds > best_count
        side_um /= 2
        centres_um = (centres_um[promising, None] + QUARTERS * side_um / 2).reshape(-1, 2)
        bounds = bounds[promising].repeat(len(QUARTERS))
    return best_count, best_centre_um


def within(points_um: Points, centre_um: Array, radius_um: float) -> Array:
    """Marks the points inside a circle or on it, as `densest_circle` counts them."""
    inside: Array = np.linalg.norm(points_um - centre_um, axis=1) <= radius_um + ON_THE_LINE_UM
    return inside


def disc_sums(squares: Array, size: Array, radius: float) -> Array:
    """Returns, for each square of a grid, how many of `squares` lie within `radius` of it.

    `squares` are (x, y) indices, `size` is (width, height), and `radius` is in squares.
    """
    counts = np.zeros(size[::-1])
    columns, rows = squares.T
    np.add.at(counts, (rows, columns), 1)
    offsets = np.arange(-int(radius), int(radius) + 1)
    disc = np.hypot(offsets, offsets[:, None]) <= radius
    sums = cv2.filter2D(counts, -1, disc.astype(float), borderType=cv2.BORDER_CONSTANT)
    return np.rint(sums).astype(int)
