"""Makes the cell in a training crop smaller and darker, as immature and crushed cells are.

Look-alikes get the same treatment as targets, so that it is no clue to either.
"""

from dataclasses import dataclass
from typing import Self

import cv2
import numpy as np

from mucosa.libs.arrays import Array, Points, Rgb

# The effect fades over this distance from the cell, which is about the radius of a small ganglion.
REACH_UM = 14, 30
MOST_SHRINKAGE, MOST_DARKENING = 0.6, 0.6
CHROMATIN_UM = 1.5


@dataclass(frozen=True)
class Shrinkage:
    """Positions are in pixels from the middle of the crop."""

    centre: Points
    reach_px: float
    # How much more tissue is squeezed into a pixel at the centre, along each axis.
    squeeze: Array
    darkening: float
    # How far a pale nucleus is filled in with the colour of its rim.
    condensation: float
    chromatin_px: int

    @classmethod
    def draw(cls, centre: Points, mpp: float, rng: np.random.Generator) -> Self:
        return cls(
            centre=centre,
            reach_px=rng.uniform(*REACH_UM) / mpp,
            squeeze=rng.uniform(0, MOST_SHRINKAGE, 2),
            darkening=rng.uniform(0, MOST_DARKENING),
            condensation=rng.random(),
            chromatin_px=1 + 2 * round(CHROMATIN_UM / mpp / 1.5),
        )

    def source_of(self, points: Points) -> Points:
        """Returns where each point of the changed crop lay before."""
        source: Points = points + (points - self.centre) * self.squeeze * self._weight(points)
        return source

    def apply(self, pixels: Rgb) -> Rgb:
        half = (len(pixels) - 1) / 2
        points = np.dstack(np.meshgrid(*[np.arange(len(pixels)) - half] * 2))
        x, y = cv2.split((self.source_of(points) + half).astype(np.float32))
        light = cv2.remap(pixels, x, y, cv2.INTER_LINEAR, None, cv2.BORDER_REFLECT)
        condensed = cv2.morphologyEx(light, cv2.MORPH_OPEN, np.ones((self.chromatin_px,) * 2))
        weight = self._weight(points).astype(np.float32) ** 2
        light = light - self.condensation * weight * (light - condensed)
        darker: Rgb = (255 * (light / 255) ** (1 + self.darkening * weight)).astype(np.uint8)
        return darker

    def _weight(self, points: Points) -> Array:
        x, y = np.moveaxis((points - self.centre) / self.reach_px, -1, 0)
        weight: Array = np.exp(-(x * x + y * y) / 2)[..., np.newaxis]
        return weight
