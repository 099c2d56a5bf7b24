"""Chooses a cut-off on a ROC, and says how sure that choice is."""

import numpy as np
from pydantic import BaseModel

from mucosa.libs.arrays import Array, Mask
from mucosa.libs.metrics import bootstrap_samples

RESAMPLES = 200
# A score from 0 to 100 that lies this near the cut-off is a borderline finding.
NEAR_POINTS = 10


class Cutoff(BaseModel, frozen=True):
    value: float
    # A score between these would get the other call from another cohort's cut-off.
    low: float
    high: float

    def moved_to(self, value: float) -> "Cutoff":
        return Cutoff(value=value, low=min(self.low, value), high=max(self.high, value))

    def is_near(self, score: float) -> bool:
        return abs(score - self.value) <= NEAR_POINTS

    def __str__(self) -> str:
        return f"{self.value:.1f} ({self.low:.1f}–{self.high:.1f})"


def best_cutoff(scores: Array, truth: Mask, patients: Array, rng: np.random.Generator) -> Cutoff:
    """The middle of the lowest gap that has the best sensitivity plus specificity."""
    levels, ranks = np.unique(scores, return_inverse=True)
    owners, draws = bootstrap_samples(patients, RESAMPLES, rng)
    gaps = []
    for weights in draws[:, owners]:
        negatives, positives = (
            np.bincount(ranks, weights * each, len(levels)) for each in (~truth, truth)
        )
        if negatives.any() and positives.any():
            gain = negatives.cumsum() / negatives.sum() - positives.cumsum() / positives.sum()
            below = int(gain.round(12).argmax())
            above = np.flatnonzero((negatives + positives)[below + 1 :])[:1] + below + 1
            gaps.append((levels[below], levels[above[0] if len(above) else below]))
    lows, highs = np.array(gaps).T
    interval = {"low": np.quantile(lows, 0.025), "high": np.quantile(highs, 0.975)}
    return Cutoff(value=0, **interval).moved_to(float(np.mean(gaps[0])))
