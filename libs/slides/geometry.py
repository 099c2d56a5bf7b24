"""Defines `Box`, a rectangle of pixels."""

import math
from collections.abc import Iterator
from typing import NamedTuple

from mucosa.libs.arrays import Mask, Points


class Box(NamedTuple):
    """Describes a rectangle of pixels by its top-left corner and its size.

    Pixel (x, y) covers [x, x + 1) × [y, y + 1), so coordinates scale by plain multiplication.
    """

    x: int
    y: int
    width: int
    height: int

    @classmethod
    def covering(cls, left: float, top: float, right: float, bottom: float) -> "Box":
        """Returns the smallest box of whole pixels that reaches the given edges."""
        x, y = math.floor(left), math.floor(top)
        return cls(x, y, max(0, math.ceil(right) - x), max(0, math.ceil(bottom) - y))

    @classmethod
    def around(cls, x: float, y: float, side: int) -> "Box":
        """Returns the square of `side` pixels that is centred on (x, y)."""
        return cls(round(x - side / 2), round(y - side / 2), side, side)

    @property
    def right(self) -> int:
        """Returns the first column beyond the box."""
        return self.x + self.width

    @property
    def bottom(self) -> int:
        """Returns the first row below the box."""
        return self.y + self.height

    @property
    def area(self) -> int:
        """Returns the number of pixels in the box."""
        return self.width * self.height

    def grown(self, margin: int) -> "Box":
        """Returns this box with `margin` pixels added on every side, or removed if negative."""
        return Box(
            self.x - margin, self.y - margin, self.width + 2 * margin, self.height + 2 * margin
        )

    def scaled(self, factor: float) -> "Box":
        """Returns the smallest box that covers this one with its coordinates times `factor`."""
        return Box.covering(*(edge * factor for edge in (self.x, self.y, self.right, self.bottom)))

    def aligned(self, step: int) -> "Box":
        """Returns the smallest box that covers this one and has edges on multiples of `step`."""
        x, y = self.x - self.x % step, self.y - self.y % step
        return Box(x, y, -((x - self.right) // step) * step, -((y - self.bottom) // step) * step)

    def intersection(self, other: "Box") -> "Box":
        """Returns the intersection of the two boxes, which has no area if they do not meet."""
        # This runs for every tile that is read, so it avoids the slower properties.
        x, y, width, height = self
        other_x, other_y, other_width, other_height = other
        left, top = max(x, other_x), max(y, other_y)
        right = min(x + width, other_x + other_width)
        bottom = min(y + height, other_y + other_height)
        return Box(left, top, max(0, right - left), max(0, bottom - top))

    def within(self, outer: "Box") -> tuple[slice, slice]:
        """Returns the row and column slices of this box in an array that covers `outer`."""
        x, y = self.x - outer.x, self.y - outer.y
        return slice(y, y + self.height), slice(x, x + self.width)

    def contains(self, points: Points) -> Mask:
        """Returns whether each (x, y) point lies inside the box."""
        x, y = points.T
        inside: Mask = (self.x <= x) & (x < self.right) & (self.y <= y) & (y < self.bottom)
        return inside

    def grid(self, width: int, height: int) -> Iterator["Box"]:
        """Yields, row by row, the cells that this box touches in a grid that starts at (0, 0)."""
        if self.area:
            for y in range(self.y - self.y % height, self.bottom, height):
                for x in range(self.x - self.x % width, self.right, width):
                    yield Box(x, y, width, height)

    def split(self, side: int) -> Iterator["Box"]:
        """Yields the parts of this box when it is cut along a square grid that starts at (0, 0)."""
        return (cell.intersection(self) for cell in self.grid(side, side))
