"""Names for the arrays that pass between modules."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

# OpenCV's stubs forget dtypes, so these document rather than enforce them.
Array = NDArray[Any]
Rgb = NDArray[Any]  # uint8, (..., height, width, 3)
Mask = NDArray[Any]  # bool, (height, width)
Points = NDArray[Any]  # float, (n, 2): x, y


def logit(probability: float) -> float:
    return float(np.log(probability / (1 - probability)))


def sigmoid(logits: Array) -> Array:
    probabilities: Array = 0.5 + 0.5 * np.tanh(logits / 2)
    return probabilities


def softmax(logits: Array) -> Array:
    """Over the last axis. SciPy's would take longer to import than a small slide does to search."""
    odds = np.exp(logits - logits.max(-1, keepdims=True))
    shares: Array = odds / odds.sum(-1, keepdims=True)
    return shares


def require_numbers(outputs: Array) -> Array:
    """NaN is below every threshold, so it would pass for a negative."""
    if not np.isfinite(outputs).all():
        raise FloatingPointError("the model gave scores that are not numbers")
    return outputs
