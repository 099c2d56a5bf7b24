"""Provides the paper's steps as scikit-learn estimators, on the rows of a `FeatureLayout`."""

import itertools
from typing import Self

import numpy as np
from scipy.stats import mannwhitneyu
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.ensemble import RandomForestClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.preprocessing import StandardScaler

from mucosa.libs.arrays import Array
from mucosa.libs.mrna.classifiers import weighted_factors
from mucosa.libs.mrna.cohort import FeatureLayout, join_features
from mucosa.libs.mrna.normalise import Reference
from mucosa.libs.mrna.settings import Normalisation, Recipe


class LogNormaliser(TransformerMixin, BaseEstimator):  # type: ignore[misc]
    """Turns the raw counts of all probes into log2(normalised count + 1) of the targets."""

    def __init__(self, layout: FeatureLayout, settings: Normalisation) -> None:
        self.layout = layout
        self.settings = settings

    def fit(self, rows: Array, labels: Array | None = None) -> Self:
        """Learns the cohort's mean levels of positive controls and housekeepers."""
        counts, _ = self.layout.split(rows)
        self.reference_ = Reference.of(counts, self.layout.panel, self.settings)
        return self

    def transform(self, rows: Array) -> Array:
        """Returns rows of the targets' log counts, followed by the unchanged extras."""
        counts, extras = self.layout.split(rows)
        return join_features(self.reference_.log_targets(counts, self.layout.panel), extras)


class WeightedFactors(TransformerMixin, BaseEstimator):  # type: ignore[misc]
    """Turns log counts into one factor for each site and pair of classes."""

    def __init__(self, layout: FeatureLayout) -> None:
        self.layout = layout

    def fit(self, rows: Array, labels: Array) -> Self:
        """Weights each transcript by its significance times its log fold difference."""
        logs, _ = self.layout.split(rows)
        self.pairs_ = list(itertools.combinations(np.unique(labels).tolist(), 2))
        compared = [
            compare_classes(logs[labels == one], logs[labels == other])
            for one, other in self.pairs_
        ]
        # Both are (pairs, sites, targets).
        self.significance_, self.log_fold_ = map(np.array, zip(*compared, strict=True))
        self.weights_ = self.significance_ * self.log_fold_
        return self

    def transform(self, rows: Array) -> Array:
        """Returns rows of factors, followed by the unchanged extras."""
        return weighted_factors(self.weights_, *self.layout.split(rows))


def compare_classes(logs: Array, others: Array) -> tuple[Array, Array]:
    """Returns −log10 of the Mann-Whitney p, and log2 of the ratio of the geometric means."""
    with np.errstate(invalid="ignore", divide="ignore"):
        p = mannwhitneyu(logs, others, method="asymptotic").pvalue
    return -np.log10(np.nan_to_num(p, nan=1).clip(1e-300)), logs.mean(0) - others.mean(0)


def score_pipeline(layout: FeatureLayout, recipe: Recipe) -> Pipeline:
    """Returns an unfitted pipeline from raw counts to the classifier that the recipe names."""
    steps = (
        (WeightedFactors(layout), RandomForestClassifier(recipe.trees, random_state=recipe.seed))
        if recipe.classifier == "forest"
        else (StandardScaler(), LogisticRegression(max_iter=1000))
    )
    return make_pipeline(LogNormaliser(layout, recipe), *steps)
