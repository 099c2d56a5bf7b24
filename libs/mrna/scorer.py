"""Everything fitted for one set of biopsy sites."""

from dataclasses import dataclass

import numpy as np
from pydantic import BaseModel

from mucosa.libs.arrays import Array
from mucosa.libs.mrna.classifiers import Forest, Linear
from mucosa.libs.mrna.cohort import FeatureLayout
from mucosa.libs.mrna.cutoff import Cutoff
from mucosa.libs.mrna.normalise import Reference
from mucosa.libs.mrna.profile import USUAL_SPREAD, Profile

DRIVERS = 5


class MarkerModel(BaseModel, frozen=True):
    gene: str
    # In normalised counts, averaged over sites: the other classes' mean + 2 SEM.
    high_above: float
    high: int
    low: int
    cutoff: Cutoff


class ScorerCard(BaseModel, frozen=True):
    sites: tuple[str, ...]
    patients: dict[str, int]  # by class
    reference: Reference
    cutoff: Cutoff
    marker: MarkerModel | None


@dataclass(frozen=True)
class LinearScore:
    """A weighted sum of log counts, measured from `origin`. Both are (sites, targets)."""

    weights: Array
    origin: Array

    def terms(self, logs: Array) -> Array:
        terms: Array = (logs - self.origin) * self.weights
        return terms

    def __call__(self, logs: Array) -> Array:
        total: Array = self.terms(logs).sum(-1).sum(-1)
        return total


@dataclass(frozen=True)
class Scorer:
    layout: FeatureLayout
    fitted: ScorerCard
    decider: Forest | Linear
    # From midway between the other classes and the positive one, towards the positive one.
    evidence: LinearScore
    marker: LinearScore | None
    # None in a bundle of format 1.
    profile: Profile | None

    def distances(self, counts: Array) -> Array:
        """Returns how far each lane lies from the cohort. `counts` are (samples, sites, probes)."""
        profile = self.profile or Profile(self.evidence.origin, np.array(USUAL_SPREAD))
        return profile.distances(self.fitted.reference.log_targets(counts, self.layout.panel))

    def logs(self, rows: Array) -> Array:
        return self.fitted.reference.log_targets(self.layout.split(rows)[0], self.layout.panel)

    def scores(self, rows: Array) -> Array:
        """From 0 to 100, for each class in sorted order."""
        return (
            100 * self.decider.probabilities(self.logs(rows), self.layout.split(rows)[1])
        ).round(2)

    def drivers(self, logs: Array, *, positive: bool) -> list[str]:
        """The transcripts of one sample that speak most for, or against, the positive class."""
        terms = self.evidence.terms(logs) * (1 if positive else -1)
        strongest = np.argsort(-terms, axis=None, kind="stable")[:DRIVERS]
        return [
            f"{self.layout.panel.targets[target]} "
            f"{'high' if logs[site, target] > self.evidence.origin[site, target] else 'low'}"
            + (f" ({self.layout.sites[site]})" if self.layout.sites[site] else "")
            for site, target in zip(*np.unravel_index(strongest, terms.shape), strict=True)
            if terms[site, target] > 0
        ]


def marker_level(logs: Array, layout: FeatureLayout, gene: str) -> Array:
    level: Array = (2 ** logs[..., layout.panel.targets.index(gene)] - 1).mean(-1)
    return level
