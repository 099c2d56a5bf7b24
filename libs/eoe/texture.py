"""Defines the paper's baselines: three linear classifiers on 20 co-occurrence features."""

from dataclasses import dataclass, field

import cv2
import numpy as np
from scipy.special import entr
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import LinearSVC

from mucosa.libs.arrays import Array, Rgb
from mucosa.libs.domain_shift import Limits
from mucosa.libs.eoe.patches import Patches
from mucosa.libs.eoe.settings import Strategy

LEVELS = 32
BASELINES = {
    "linear discriminant analysis": lambda: LinearDiscriminantAnalysis(),
    "logistic regression": lambda: LogisticRegression(max_iter=1000),
    "linear SVM": lambda: LinearSVC(random_state=0),
}


@dataclass(frozen=True)
class TextureScorer:
    """Gives one row of texture features for a whole image, as a `PatchScorer`."""

    identity: str = "texture"
    strategy: Strategy = Strategy(name="whole_1000", input_px=1000)  # noqa: RUF009 (frozen)
    batch_px: int = 1
    limits: Limits = field(default_factory=dict)

    def __call__(self, patches: Patches) -> Array:
        """Returns the 20 texture features of each patch."""
        return np.array([texture_features(co_occurrence(pixels)) for pixels in patches.pictures()])


def co_occurrence(picture: Rgb) -> Array:
    """Returns how often each two grey levels are neighbours, in any of the eight directions."""
    grey = cv2.cvtColor(picture, cv2.COLOR_RGB2GRAY).astype(np.int32) * LEVELS // 256
    pairs = [
        (grey[:, :-1], grey[:, 1:]),
        (grey[:-1], grey[1:]),
        (grey[:-1, :-1], grey[1:, 1:]),
        (grey[:-1, 1:], grey[1:, :-1]),
    ]
    counts = np.sum(
        [np.bincount((a * LEVELS + b).ravel(), minlength=LEVELS**2) for a, b in pairs], axis=0
    ).reshape(LEVELS, LEVELS)
    joint: Array = (counts + counts.T) / (2 * counts.sum())
    return joint


def texture_features(joint: Array) -> Array:
    """Returns 20 features of a grey-level co-occurrence matrix.

    They are those of Haralick (1973), Soh and Tsatsoulis (1999) and Clausi (2002).
    """
    i: Array = np.arange(LEVELS).repeat(LEVELS).reshape(joint.shape)
    j: Array = i.T
    apart = np.abs(i - j)

    def mean(values: Array) -> float:
        return float((values * joint).sum())

    def entropy_of(values: Array) -> float:
        return float(entr(np.bincount(values.ravel(), joint.ravel())).sum())

    centre = mean(i)
    variance = mean(i**2) - mean(i) ** 2
    entropy = float(entr(joint).sum())
    level_entropy = entropy_of(i)
    information = max(0.0, 2 * level_entropy - entropy)
    features = {
        "autocorrelation": mean(i * j),
        "contrast": mean(apart**2),
        "correlation": (mean(i * j) - centre**2) / max(variance, 1e-9),
        "cluster prominence": mean((i + j - 2 * centre) ** 4),
        "cluster shade": mean((i + j - 2 * centre) ** 3),
        "dissimilarity": mean(apart),
        "energy": mean(joint),
        "entropy": entropy,
        "inverse difference": mean(1 / (1 + apart)),
        "inverse difference moment": mean(1 / (1 + apart**2)),
        "maximum probability": joint.max(),
        "variance": variance,
        "sum average": 2 * centre,
        "sum variance": mean((i + j - 2 * centre) ** 2),
        "sum entropy": entropy_of(i + j),
        "difference variance": mean(apart**2) - mean(apart) ** 2,
        "difference entropy": entropy_of(apart),
        "information measure 1": -information / max(level_entropy, 1e-9),
        "information measure 2": np.sqrt(1 - np.exp(-2 * information)),
        "normalised inverse difference": mean(1 / (1 + apart / LEVELS)),
    }
    return np.array(list(features.values()))


def baseline_scores(name: str, features: Array, targets: Array, test_features: Array) -> Array:
    """Fits the named baseline, and returns its test scores, which mean positive from 0 up."""
    fitted = make_pipeline(StandardScaler(), BASELINES[name]()).fit(features, targets)
    return np.asarray(fitted.decision_function(test_features))
