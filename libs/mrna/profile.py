"""Measures how far a lane lies from the training cohort. A lane that is too far gets no call."""

from dataclasses import dataclass

import numpy as np

from mucosa.libs.arrays import Array

# Nine in ten lanes of a real cohort lie within a distance of about 1.
MAX_DISTANCE = 1.6
# This spread, in log2 units, stands in for the cohort's own where a bundle does not store that.
USUAL_SPREAD = 1.6
MIN_SPREAD = 0.3


@dataclass(frozen=True)
class Profile:
    """Holds the mean and the spread of each target's log count, both as (sites, targets)."""

    mean: Array
    spread: Array

    @classmethod
    def of(cls, logs: Array) -> "Profile":
        """Computes the profile of a cohort's log counts.

        A target's spread combines its standard deviation with the median one of all targets, so
        that no single steady transcript decides the distance.
        """
        spread = logs.std(0)
        typical = np.median(spread, axis=-1, keepdims=True).clip(MIN_SPREAD)
        return cls(logs.mean(0), np.hypot(spread, typical))

    def distances(self, logs: Array) -> Array:
        """Returns each lane's root mean square deviation, in units of the spread."""
        distances: Array = np.sqrt((((logs - self.mean) / self.spread) ** 2).mean(-1))
        return distances
