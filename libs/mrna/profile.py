"""What the training cohort's lanes looked like. A lane that is far from that gets no call."""

from dataclasses import dataclass

import numpy as np

from mucosa.libs.arrays import Array

# Nine in ten lanes of a real cohort lie within a distance of about 1.
FARTHEST = 1.6
# In log2 units. It stands in for the cohort's own spread where a bundle does not store that.
USUAL_SPREAD = 1.6
LEAST_SPREAD = 0.3


@dataclass(frozen=True)
class Profile:
    """The mean and spread of each target's log count. Both are (sites, targets)."""

    mean: Array
    spread: Array

    @classmethod
    def of(cls, logs: Array) -> "Profile":
        """The median spread is added to each, so that no one steady transcript decides."""
        spread = logs.std(0)
        typical = np.median(spread, axis=-1, keepdims=True).clip(LEAST_SPREAD)
        return cls(logs.mean(0), np.hypot(spread, typical))

    def distances(self, logs: Array) -> Array:
        """Returns each lane's root mean square deviation, in units of the spread."""
        distances: Array = np.sqrt((((logs - self.mean) / self.spread) ** 2).mean(-1))
        return distances
