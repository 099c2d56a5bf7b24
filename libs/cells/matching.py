"""Matches detected points to a slide's labelled cells."""

from dataclasses import dataclass

from mucosa.libs.arrays import Array, Mask, Points
from mucosa.libs.cells.labels import LabelledSlide, covers, distances
from mucosa.libs.metrics import match


@dataclass(frozen=True)
class PointMatches:
    """Says of each point whether it is a true or a false positive. It may be neither."""

    # This is the index of the labelled cell that each point found, or -1.
    cell_indices: Array
    # These found no cell, in completely marked tissue and away from any uncertain label.
    is_false: Mask

    @property
    def is_true(self) -> Mask:
        """Marks the points that found a labelled cell."""
        return self.cell_indices >= 0


def match_points(slide: LabelledSlide, points_um: Points, radius_um: float) -> PointMatches:
    """Matches each point to the nearest labelled cell within `radius_um` that is still free.

    The points must be sorted best first.
    """
    cell_indices = match(points_um, slide.cells, radius_um)
    is_clear = distances(points_um, slide.uncertain) > radius_um
    is_judged = covers(slide.marked, points_um) & is_clear
    return PointMatches(cell_indices, is_false=(cell_indices < 0) & is_judged)
