"""Gives each candidate its final score, from the nets' logits and its place (level 5)."""

import numpy as np
import pandas as pd
from pydantic import BaseModel

from mucosa.libs.arrays import Array, sigmoid
from mucosa.libs.cells.peaks import near_pairs

NEIGHBOURHOOD_UM = 100
# A neighbour gives no support unless its probability is above this.
WEAKEST_NEIGHBOUR = 0.1


class ContextModel(BaseModel, frozen=True):
    """Holds a logistic regression. Its defaults are the prior that a fit starts from."""

    # The keys are columns of the candidates' table. `look` is the mean of the two nets' logits.
    weights: dict[str, float] = {
        "look": 1,
        "verifier_lead": 0.25,
        "unverified": -2,
        "neighbours": 1,
        "in_mucosa": -3,
        "outside_plexuses": -2,
    }
    intercept: float = 0.0
    calibrated: bool = False

    def scores(self, evidence: pd.DataFrame) -> Array:
        """Returns a score from 0 to 1 for each row of evidence."""
        weights = np.array(list(self.weights.values()))
        return sigmoid(evidence[list(self.weights)].to_numpy(float) @ weights + self.intercept)


def neighbour_support(points_um: Array, logits: Array) -> Array:
    """Returns, for each point, the probability of the best other candidate near it.

    This is evidence because ganglion cells come in groups.
    """
    support = np.zeros(len(points_um))
    probabilities = sigmoid(logits)
    probabilities[probabilities <= WEAKEST_NEIGHBOUR] = 0
    ones, others = near_pairs(points_um, NEIGHBOURHOOD_UM)
    np.maximum.at(support, np.append(ones, others), probabilities[np.append(others, ones)])
    return support
