"""Rectangles of pixels."""

import math
from collections.abc import Iterator
from typing import NamedTuple

from mucosa.libs.arrays import Mask, Points


class Box(NamedTuple):
    """Pixel (x, y) covers [x, x + 1) × [y, y + 1), so coordinates scale by plain multiplication."""

    x: int
    y: int
    width: int
    height: int

    @classmethod
    def covering(cls, left: float, top: float, right: float, bottom: float) -> "Box":
        x, y = math.floor(left), math.floor(top)
        return cls(x, y, max(0, math.ceil(right) - x), max(0, math.ceil(bottom) - y))

    @classmethod
    def around(cls, x: float, y: float, side: int) -> "Box":
        return cls(round(x - side / 2), round(y - side / 2), side, side)

    @property
    def right(self) -> int:
        return self.x + self.width

    @property
    def bottom(self) -> int:
        return self.y + self.height

    @property
    def area(self) -> int:
        return self.width * self.height

    def grown(self, margin: int) -> "Box":
        return Box(
            self.x - margin, self.y - margin, self.width + 2 * margin, self.height + 2 * margin
        )

    def scaled(self, factor: float) -> "Box":
        """The smallest box that covers this one when all coordinates are multiplied."""
        return Box.covering(*(edge * factor for edge in (self.x, self.y, self.right, self.bottom)))

    def aligned(self, step: int) -> "Box":
        """The smallest box that covers this one and has its edges on multiples of `step`."""
        x, y = self.x - self.x % step, self.y - self.y % step
        return Box(x, y, -((x - self.right) // step) * step, -((y - self.bottom) // step) * step)

    def overlap(self, other: "Box") -> "Box":
        # Called for every tile that is read, so it avoids the properties.
        (x, y, width, height), (other_x, other_y, other_width, other_height) = self, other
        left, top = max(x, other_x), max(y, other_y)
        right, bottom = (
            min(x + width, other_x + other_width),
            min(y + height, other_y + other_height),
        )
        return Box(left, top, max(0, right - left), max(0, bottom - top))

    def within(self, outer: "Box") -> tuple[slice, slice]:
        """Indexes this box in an array that holds `outer`."""
        x, y = self.x - outer.x, self.y - outer.y
        return slice(y, y + self.height), slice(x, x + self.width)

    def holds(self, points: Points) -> Mask:
        x, y = points.T
        inside: Mask = (self.x <= x) & (x < self.right) & (self.y <= y) & (y < self.bottom)
        return inside

    def grid(self, width: int, height: int) -> Iterator["Box"]:
        """The cells that this box touches, row by row, of a grid that starts at the origin."""
        if self.area:
            for y in range(self.y - self.y % height, self.bottom, height):
                for x in range(self.x - self.x % width, self.right, width):
                    yield Box(x, y, width, height)

    def split(self, side: int) -> Iterator["Box"]:
        """This box, cut along the lines of that grid."""
        return (cell.overlap(self) for cell in self.grid(side, side))
