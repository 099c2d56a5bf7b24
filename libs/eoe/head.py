"""Fits the last layer alone, on the cached features of a frozen trunk."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import log_loss
from sklearn.model_selection import GroupKFold
from sklearn.preprocessing import StandardScaler

from mucosa.libs.arrays import Array, sigmoid
from mucosa.libs.eoe.scoring import PatchScores
from mucosa.libs.io.files import Location

MOST_PATCHES = 100_000
# Inverse strengths of the penalty. The second serves where there are too few patients to choose.
PENALTIES = (1e-4, 1e-3, 1e-2, 1e-1)
INNER_FOLDS = 4


@dataclass(frozen=True)
class Example:
    features: Location  # a `PatchScores`
    patient: str
    positive: bool


@dataclass(frozen=True)
class Head:
    weights: Array
    bias: float

    def __call__(self, features: PatchScores) -> PatchScores:
        return replace(
            features, outputs=sigmoid(features.outputs @ self.weights + self.bias)[:, None]
        )


def fit_head(seed: int, random_labels: bool, examples: Sequence[Example]) -> Head:
    """A logistic regression, whose penalty is chosen across the training patients."""
    rng = np.random.default_rng(seed)
    each_at_most = max(1, MOST_PATCHES // len(examples))
    rows = [
        rng.permutation(PatchScores.load(each.features).outputs)[:each_at_most] for each in examples
    ]
    counts = [len(each) for each in rows]
    patients = np.repeat([each.patient for each in examples], counts)
    targets = np.repeat([each.positive for each in examples], counts)
    if random_labels:
        targets = rng.random(len(targets)) < 0.5
    scaler = StandardScaler()
    features = scaler.fit_transform(np.vstack(rows))
    fitted = _regression(_best_penalty(features, targets, patients)).fit(features, targets)
    weights = fitted.coef_[0] / scaler.scale_
    return Head(weights, float(fitted.intercept_[0] - weights @ scaler.mean_))


def _regression(penalty: float) -> LogisticRegression:
    return LogisticRegression(C=penalty, class_weight="balanced", max_iter=500)


def _best_penalty(features: Array, targets: Array, patients: Array) -> float:
    if len(set(patients)) < INNER_FOLDS:
        return PENALTIES[1]
    folds = list(GroupKFold(INNER_FOLDS).split(features, targets, patients))
    if any(len(set(targets[train])) < 2 for train, _ in folds):
        return PENALTIES[1]

    def loss(penalty: float) -> float:
        guesses = np.empty(len(targets))
        for train, test in folds:
            fitted = _regression(penalty).fit(features[train], targets[train])
            guesses[test] = fitted.predict_proba(features[test])[:, 1]
        return float(log_loss(targets, guesses))

    return min(PENALTIES, key=loss)
