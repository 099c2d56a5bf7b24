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

MAX_PATCHES = 100_000
# These are values of scikit-learn's C, the inverse strength of the penalty.
C_VALUES = (1e-4, 1e-3, 1e-2, 1e-1)
# This one serves where there are too few patients to choose by cross-validation.
DEFAULT_C = 1e-3
INNER_FOLDS = 4


@dataclass(frozen=True)
class Example:
    """Holds one training image's label and patient, and where its features are cached."""

    features_path: Location  # a saved `PatchScores`
    patient: str
    positive: bool


@dataclass(frozen=True)
class Head:
    """Turns the features of each patch into a probability, by a linear layer and a sigmoid."""

    weights: Array
    bias: float

    def __call__(self, features: PatchScores) -> PatchScores:
        """Returns the same patch scores, with probabilities in place of the features."""
        probabilities = sigmoid(features.outputs @ self.weights + self.bias)
        return replace(features, outputs=probabilities[:, None])


def fit_head(seed: int, random_labels: bool, examples: Sequence[Example]) -> Head:
    """Fits a logistic regression, whose penalty is cross-validated over the training patients."""
    rng = np.random.default_rng(seed)
    max_per_image = max(1, MAX_PATCHES // len(examples))
    samples = [
        rng.permutation(PatchScores.load(example.features_path).outputs)[:max_per_image]
        for example in examples
    ]
    counts = [len(sample) for sample in samples]
    patients = np.repeat([example.patient for example in examples], counts)
    targets = np.repeat([example.positive for example in examples], counts)
    if random_labels:
        targets = rng.random(len(targets)) < 0.5
    scaler = StandardScaler()
    features = scaler.fit_transform(np.vstack(samples))
    fitted = _regression(_best_c(features, targets, patients)).fit(features, targets)
    # The scaling is folded into the layer, which then takes the features as they are.
    weights = fitted.coef_[0] / scaler.scale_
    return Head(weights, float(fitted.intercept_[0] - weights @ scaler.mean_))


def _regression(c: float) -> LogisticRegression:
    return LogisticRegression(C=c, class_weight="balanced", max_iter=500)


def _best_c(features: Array, targets: Array, patients: Array) -> float:
    if len(set(patients)) < INNER_FOLDS:
        return DEFAULT_C
    folds = list(GroupKFold(INNER_FOLDS).split(features, targets, patients))
    if any(len(set(targets[train])) < 2 for train, _ in folds):
        return DEFAULT_C

    def loss(c: float) -> float:
        probabilities = np.empty(len(targets))
        for train, test in folds:
            fitted = _regression(c).fit(features[train], targets[train])
            probabilities[test] = fitted.predict_proba(features[test])[:, 1]
        return float(log_loss(targets, probabilities))

    return min(C_VALUES, key=loss)
