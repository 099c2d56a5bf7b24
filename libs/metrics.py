"""Computes metrics with their confidence intervals, and matches detections to labels."""

import math

import numpy as np
from pydantic import BaseModel

from mucosa.libs.arrays import Array, Mask, Points

RESAMPLES = 1000
# With more distinct scores than this, an AUC treats neighbouring ones as ties.
MAX_RANKS = 2048


class Proportion(BaseModel, frozen=True):
    """Holds a count out of a total. `low` and `high` bound its 95% interval, Wilson's or wider."""

    count: int
    total: int
    low: float
    high: float

    @classmethod
    def of(cls, count: int, total: int) -> "Proportion":
        """Returns the proportion with Wilson's interval, which is 0 to 1 if the total is 0."""
        from scipy.stats import binomtest  # It is slow to import, and a search does without it.

        low, high = binomtest(count, total).proportion_ci(method="wilson") if total else (0, 1)
        return cls(count=count, total=total, low=round(low, 5), high=round(high, 5))

    @property
    def share(self) -> float:
        """Returns the count divided by the total, or NaN if the total is 0."""
        return self.count / self.total if self.total else math.nan

    def __str__(self) -> str:
        if not self.total:
            return "none to count"
        digits = 2 if self.total > 1000 else 1 if self.total > 100 else 0
        share, low, high = (f"{100 * x:.{digits}f}" for x in (self.share, self.low, self.high))
        return f"{share}% ({self.count:,} of {self.total:,}; {low}–{high})"


class Estimate(BaseModel, frozen=True):
    """Holds a value and its 95% bootstrap interval."""

    value: float
    low: float
    high: float

    @classmethod
    def of(cls, value: float, resampled: Array) -> "Estimate | None":
        """Returns the value with the percentile interval of its resamples.

        Returns None if the value is NaN, as an AUC is with only one class.
        """
        if math.isnan(value):
            return None
        low, high = np.nanquantile(resampled, (0.025, 0.975)).round(4)
        return cls(value=round(value, 4), low=low, high=high)

    def __str__(self) -> str:
        return f"{self.value:.3f} ({self.low:.2f}–{self.high:.2f})"


class BinaryMetrics(BaseModel, frozen=True):
    """Holds the metrics of a two-class classifier, each with its interval."""

    tpr: Proportion
    tnr: Proportion
    accuracy: Proportion
    predicted_prevalence: Proportion
    precision: Proportion
    f1: Estimate | None
    auc: Estimate | None


def bootstrap_samples(patients: Array, times: int, rng: np.random.Generator) -> tuple[Array, Array]:
    """Resamples the patients `times` times, with replacement.

    Returns each sample's patient as an index, and a matrix with a row for each draw, which says how
    often each patient is in it. An extra first row is the cohort itself.
    """
    names, patient_index = np.unique(patients, return_inverse=True)
    draws = rng.multinomial(len(names), [1 / len(names)] * len(names), times)
    return patient_index, np.vstack([np.ones(len(names)), draws])


def binary_metrics(truth: Mask, called: Mask, scores: Array, patients: Array) -> BinaryMetrics:
    """Returns the metrics of the calls and scores against the truth.

    Intervals come from resampling patients. A proportion's is never narrower than Wilson's.
    """
    patient_index, draws = bootstrap_samples(patients, RESAMPLES, np.random.default_rng(0))

    def tally(chosen: Mask) -> Array:
        """Returns the number of chosen samples in each draw."""
        return draws @ np.bincount(patient_index[chosen], minlength=draws.shape[1])

    def ratio(counts: Array, totals: Array) -> Array:
        return counts / np.where(totals, totals, np.nan)

    def proportion(hits: Mask, among: Mask) -> Proportion:
        wilson = Proportion.of(int((hits & among).sum()), int(among.sum()))
        resampled = Estimate.of(wilson.share, ratio(tally(hits & among), tally(among)))
        if resampled is None:
            return wilson
        wider = {"low": min(wilson.low, resampled.low), "high": max(wilson.high, resampled.high)}
        return wilson.model_copy(update=wider)

    all_samples = np.ones(len(truth), bool)
    f1 = ratio(2 * tally(truth & called), tally(truth) + tally(called))
    _, ranks = np.unique(scores, return_inverse=True)
    ranks = ranks * MAX_RANKS // max(MAX_RANKS, ranks.max() + 1)
    by_rank = np.zeros((2, draws.shape[1], ranks.max() + 1))
    np.add.at(by_rank, (truth.astype(int), patient_index, ranks), 1)
    negatives, positives = draws @ by_rank
    wins = (positives * (negatives.cumsum(1) - negatives / 2)).sum(1)
    auc = ratio(wins, positives.sum(1) * negatives.sum(1))
    return BinaryMetrics(
        tpr=proportion(called, truth),
        tnr=proportion(~called, ~truth),
        accuracy=proportion(called == truth, all_samples),
        predicted_prevalence=proportion(called, all_samples),
        precision=proportion(truth, called),
        f1=Estimate.of(f1[0], f1[1:]),
        auc=Estimate.of(auc[0], auc[1:]),
    )


def match(found: Points, labelled: Points, radius: float) -> Array:
    """Returns the index of the label that each detection matches, or -1 for none.

    `found` must be sorted best first. Each takes the nearest label within `radius` that is still
    free.
    """
    from scipy.spatial import KDTree

    matches = np.full(len(found), -1)
    taken: set[int] = set()
    for index, near in enumerate(KDTree(labelled).query_ball_point(found, radius)):
        if free := [label for label in near if label not in taken]:
            matches[index] = free[np.linalg.norm(labelled[free] - found[index], axis=1).argmin()]
            taken.add(int(matches[index]))
    return matches
