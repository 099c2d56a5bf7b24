"""Holds what training fits: a scorer for each set of biopsy sites, and the cards about them."""

from dataclasses import dataclass
from typing import Literal

import numpy as np
from pydantic import BaseModel, Field

from mucosa.libs.arrays import Array
from mucosa.libs.bundle import BaseCard
from mucosa.libs.metrics import BinaryMetrics
from mucosa.libs.mrna.classifiers import Forest, Linear
from mucosa.libs.mrna.cohort import FeatureLayout
from mucosa.libs.mrna.cutoff import Cutoff
from mucosa.libs.mrna.normalise import Reference
from mucosa.libs.mrna.profile import USUAL_SPREAD, Profile
from mucosa.libs.mrna.settings import Recipe

MAX_DRIVERS = 5


class MarkerModel(BaseModel, frozen=True):
    """Holds the limit above which a marker gene is high, and the cut-off of the marker's score."""

    gene: str
    # This is the other classes' mean + 2 SEM, in normalised counts averaged over the sites.
    high_above: float
    high: int  # patients
    low: int  # patients
    cutoff: Cutoff


class ScorerCard(BaseModel, frozen=True):
    """Holds the part of a scorer that is stored in `model.json`."""

    sites: tuple[str, ...]
    patients: dict[str, int]  # by class
    reference: Reference
    cutoff: Cutoff
    marker: MarkerModel | None


@dataclass(frozen=True)
class LinearScore:
    """Computes a weighted sum of log counts, measured from `origin`.

    Both arrays are (sites, targets).
    """

    weights: Array
    origin: Array

    def terms(self, logs: Array) -> Array:
        """Returns what each target at each site adds to the sum."""
        terms: Array = (logs - self.origin) * self.weights
        return terms

    def __call__(self, logs: Array) -> Array:
        """Returns the sum over all sites and targets."""
        total: Array = self.terms(logs).sum(-1).sum(-1)
        return total


@dataclass(frozen=True)
class Scorer:
    """Holds everything that is fitted for one set of biopsy sites."""

    layout: FeatureLayout
    card: ScorerCard
    classifier: Forest | Linear
    # This is 0 midway between the other classes and the positive one, and rises towards the latter.
    evidence: LinearScore
    marker: LinearScore | None
    # A bundle of format 1 has no profile.
    profile: Profile | None

    def distances(self, counts: Array) -> Array:
        """Returns how far each lane lies from the cohort. `counts` are (samples, sites, probes)."""
        profile = self.profile or Profile(self.evidence.origin, np.array(USUAL_SPREAD))
        return profile.distances(self.card.reference.log_targets(counts, self.layout.panel))

    def log_counts(self, rows: Array) -> Array:
        """Returns the targets' normalised log counts, as (samples, sites, targets)."""
        counts, _ = self.layout.split(rows)
        return self.card.reference.log_targets(counts, self.layout.panel)

    def scores(self, rows: Array) -> Array:
        """Returns each sample's score from 0 to 100 for each class, in sorted order of class."""
        _, extras = self.layout.split(rows)
        return (100 * self.classifier.probabilities(self.log_counts(rows), extras)).round(2)

    def drivers(self, logs: Array, *, positive: bool) -> list[str]:
        """Names the transcripts of a sample that speak most for, or against, the positive class."""
        terms = self.evidence.terms(logs) * (1 if positive else -1)
        strongest = np.argsort(-terms, axis=None, kind="stable")[:MAX_DRIVERS]
        return [
            f"{self.layout.panel.targets[target]} "
            f"{'high' if logs[site, target] > self.evidence.origin[site, target] else 'low'}"
            + (f" ({self.layout.sites[site]})" if self.layout.sites[site] else "")
            for site, target in zip(*np.unravel_index(strongest, terms.shape), strict=True)
            if terms[site, target] > 0
        ]


class ScoreCard(BaseCard, frozen=True):
    """Holds the contents of an mRNA model's `model.json`."""

    task: Literal["mrna"] = "mrna"
    classes: tuple[str, ...]
    positive: str
    recipe: Recipe
    layout: FeatureLayout
    # This comes from all the training lanes, failed ones too. New lanes are checked against it.
    reference: Reference
    # The first scorer has every site.
    scorers: list[ScorerCard]
    held_out: dict[str, BinaryMetrics] = Field({})
    checksum: str = ""


@dataclass(frozen=True)
class FittedModel:
    """Holds a model's card and scorers, which are all that scoring needs.

    `ScoreModel` extends it and imports the scoring functions, so those take this class.
    """

    card: ScoreCard
    scorers: list[Scorer]


def marker_level(logs: Array, layout: FeatureLayout, gene: str) -> Array:
    """Returns a gene's normalised count, averaged over the sites."""
    level: Array = (2 ** logs[..., layout.panel.targets.index(gene)] - 1).mean(-1)
    return level
