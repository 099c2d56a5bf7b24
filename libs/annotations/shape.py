"""Defines `Shape`, one annotation, and repairs geometry that was drawn by hand."""

from dataclasses import dataclass

import shapely
from shapely.geometry.base import BaseGeometry

# A line whose ends are nearer than this share of its length was meant as an outline.
MAX_GAP_SHARE = 0.1


@dataclass(frozen=True)
class Shape:
    """Holds one annotation's class label and geometry, with an optional name and score."""

    label: str
    geometry: BaseGeometry  # level-0 pixels
    name: str = ""
    score: float | None = None


def repaired(geometry: BaseGeometry) -> BaseGeometry:
    """Closes a line that nearly meets itself, and untangles an outline that crosses itself."""
    if isinstance(geometry, shapely.LineString) and len(geometry.coords) > 3:
        start, end = shapely.get_point(geometry, [0, -1])
        if start.distance(end) <= MAX_GAP_SHARE * geometry.length:
            geometry = shapely.Polygon(geometry.coords)
    # This method goes by how the line winds, so no cut or hand-drawn loop makes a hole.
    valid = shapely.make_valid(geometry, method="structure", keep_collapsed=False)
    return geometry.centroid if valid.is_empty else valid
