"""Makes the cell in a training crop smaller and darker, as immature and crushed cells are.

Look-alikes are distorted just as targets are, so that a net cannot learn the class from it.
"""

from dataclasses import dataclass
from typing import Self

import cv2
import numpy as np

from mucosa.libs.arrays import Array, Points, Rgb

# The effect fades over this distance from the cell, which is about the radius of a small ganglion.
REACH_UM = 14, 30
MAX_SHRINKAGE = 0.6
MAX_DARKENING = 0.6
CHROMATIN_UM = 1.5


@dataclass(frozen=True)
class Shrinkage:
    """Holds one random distortion of a crop. Positions are in pixels from its middle."""

    centre_px: Points
    reach_px: float
    # This much more tissue is squeezed into a pixel at the centre, along each axis.
    squeeze: Array
    darkening: float
    # This weight, from 0 to 1, blends a pale nucleus with the colour of its rim.
    condensation: float
    chromatin_px: int

    @classmethod
    def draw(cls, centre_px: Points, mpp: float, rng: np.random.Generator) -> Self:
        """Returns a distortion of random reach and strength around `centre_px`."""
        return cls(
            centre_px=centre_px,
            reach_px=rng.uniform(*REACH_UM) / mpp,
            squeeze=rng.uniform(0, MAX_SHRINKAGE, 2),
            darkening=rng.uniform(0, MAX_DARKENING),
            condensation=rng.random(),
            chromatin_px=1 + 2 * round(CHROMATIN_UM / mpp / 1.5),
        )

    def source_of(self, points_px: Points) -> Points:
        """Returns where each point of the changed crop lay before."""
        source_px: Points = points_px + (points_px - self.centre_px) * self.squeeze * self._weight(
            points_px
        )
        return source_px

    def apply(self, pixels: Rgb) -> Rgb:
        """Returns the crop, shrunken and darkened around the centre."""
        half = (len(pixels) - 1) / 2
        points_px = np.dstack(np.meshgrid(*[np.arange(len(pixels)) - half] * 2))
        x, y = cv2.split((self.source_of(points_px) + half).astype(np.float32))
        light = cv2.remap(pixels, x, y, cv2.INTER_LINEAR, None, cv2.BORDER_REFLECT)
        condensed = cv2.morphologyEx(light, cv2.MORPH_OPEN, np.ones((self.chromatin_px,) * 2))
        weight = self._weight(points_px).astype(np.float32) ** 2
        light = light - self.condensation * weight * (light - condensed)
        darker: Rgb = (255 * (light / 255) ** (1 + self.darkening * weight)).astype(np.uint8)
        return darker

    def _weight(self, points_px: Points) -> Array:
        """Returns the strength of the effect at each point, which is 1 at the centre."""
        x, y = np.moveaxis((points_px - self.centre_px) / self.reach_px, -1, 0)
        weight: Array = np.exp(-(x * x + y * y) / 2)[..., np.newaxis]
        return weight
