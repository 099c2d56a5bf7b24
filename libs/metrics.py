"""Counts with their confidence intervals, and matching detections to labels."""

import numpy as np
from pydantic import BaseModel

from mucosa.libs.arrays import Array, Points


class Proportion(BaseModel, frozen=True):
    """`low` and `high` bound Wilson's 95% interval."""

    count: int
    total: int
    low: float
    high: float

    @classmethod
    def of(cls, count: int, total: int) -> "Proportion":
        from scipy.stats import binomtest  # slow to import, and a search does without it

        low, high = binomtest(count, total).proportion_ci(method="wilson") if total else (0, 1)
        return cls(count=count, total=total, low=round(low, 5), high=round(high, 5))

    def __str__(self) -> str:
        if not self.total:
            return "none to count"
        digits = 2 if self.total > 1000 else 0
        share, low, high = (
            f"{100 * x:.{digits}f}" for x in (self.count / self.total, self.low, self.high)
        )
        return f"{share}% ({self.count:,} of {self.total:,}; {low}–{high})"


def match(found: Points, labelled: Points, radius: float) -> Array:
    """For each of `found`, given best first, the nearest label still free in reach, or -1."""
    from scipy.spatial import KDTree

    matches = np.full(len(found), -1)
    taken: set[int] = set()
    for index, near in enumerate(KDTree(labelled).query_ball_point(found, radius)):
        if free := [label for label in near if label not in taken]:
            matches[index] = free[np.linalg.norm(labelled[free] - found[index], axis=1).argmin()]
            taken.add(int(matches[index]))
    return matches
