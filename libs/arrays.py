"""Names the arrays that pass between modules, and converts and checks a model's scores."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

# OpenCV's stubs forget dtypes, so these document rather than enforce them.
Array = NDArray[Any]
Rgb = NDArray[Any]  # uint8, (..., height, width, 3)
Mask = NDArray[Any]  # bool, (height, width)
Points = NDArray[Any]  # float, (n, 2): x, y


def logit(probability: float) -> float:
    """Returns the log-odds of a probability."""
    return float(np.log(probability / (1 - probability)))


def sigmoid(logits: Array) -> Array:
    """Returns the probability of each logit, without overflow for large ones."""
    probabilities: Array = 0.5 + 0.5 * np.tanh(logits / 2)
    return probabilities


def softmax(logits: Array) -> Array:
    """Returns the softmax over the last axis.

    SciPy's would take longer to import than a small slide does to search.
    """
    odds = np.exp(logits - logits.max(-1, keepdims=True))
    probabilities: Array = odds / odds.sum(-1, keepdims=True)
    return probabilities


def require_finite(outputs: Array) -> Array:
    """Returns a model's outputs, or raises `FloatingPointError` if any is NaN or infinite.

    NaN never reaches a threshold, so it would pass for a negative.
    """
    if not np.isfinite(outputs).all():
        raise FloatingPointError("the model gave scores that are not numbers")
    return outputs
