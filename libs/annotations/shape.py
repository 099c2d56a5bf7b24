"""One annotation."""

from dataclasses import dataclass

from shapely.geometry.base import BaseGeometry


@dataclass(frozen=True)
class Shape:
    label: str
    geometry: BaseGeometry  # level-0 pixels
    name: str = ""
    score: float | None = None
