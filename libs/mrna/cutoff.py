"""Chooses a cut-off on a ROC curve, with a bootstrap interval for that choice."""

import numpy as np
from pydantic import BaseModel

from mucosa.libs.arrays import Array, Mask
from mucosa.libs.metrics import bootstrap_samples

RESAMPLES = 200
# A score from 0 to 100 that lies this near the cut-off is a borderline finding.
NEAR_POINTS = 10


class Cutoff(BaseModel, frozen=True):
    """Holds a score's cut-off and its 95% interval."""

    value: float
    # A score between these limits could get the other call from another cohort's cut-off.
    low: float
    high: float

    def moved_to(self, value: float) -> "Cutoff":
        """Returns a cut-off at this value, with the interval widened to include it."""
        return Cutoff(value=value, low=min(self.low, value), high=max(self.high, value))

    def is_near(self, score: float) -> bool:
        """Returns whether a score is near enough to the cut-off to be borderline."""
        return abs(score - self.value) <= NEAR_POINTS

    def __str__(self) -> str:
        return f"{self.value:.1f} ({self.low:.1f}–{self.high:.1f})"


def best_cutoff(scores: Array, truth: Mask, patients: Array, rng: np.random.Generator) -> Cutoff:
    """Returns the cut-off that has the best sensitivity plus specificity.

    It lies in the middle of a gap between two scores. Of equally good gaps, the lowest is taken.
    """
    levels, ranks = np.unique(scores, return_inverse=True)
    patient_indices, draws = bootstrap_samples(patients, RESAMPLES, rng)
    gaps = []
    for weights in draws[:, patient_indices]:
        negatives = np.bincount(ranks, np.where(truth, 0, weights), len(levels))
        positives = np.bincount(ranks, np.where(truth, weights, 0), len(levels))
        if negatives.any() and positives.any():
            youden = negatives.cumsum() / negatives.sum() - positives.cumsum() / positives.sum()
            below = int(youden.round(12).argmax())
            # The gap ends at the next score that is in this resample, if there is one.
            above = np.flatnonzero((negatives + positives)[below + 1 :])[:1] + below + 1
            gaps.append((levels[below], levels[above[0] if len(above) else below]))
    lows, highs = np.array(gaps).T
    interval = {"low": np.quantile(lows, 0.025), "high": np.quantile(highs, 0.975)}
    # The first resample is the cohort itself.
    return Cutoff(value=0, **interval).moved_to(float(np.mean(gaps[0])))
