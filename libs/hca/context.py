"""Level 5: the final score, from the nets' opinions and from where a candidate lies."""

import numpy as np
import pandas as pd
from pydantic import BaseModel

from mucosa.libs.arrays import Array, sigmoid
from mucosa.libs.cells.peaks import near_pairs

NEIGHBOURHOOD_UM, WEAKEST_NEIGHBOUR = 100, 0.1


class ContextModel(BaseModel, frozen=True):
    """A logistic model. The defaults are the prior that a fit starts from."""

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
        weights = np.array(list(self.weights.values()))
        return sigmoid(evidence[list(self.weights)].to_numpy(float) @ weights + self.intercept)


def neighbour_support(points_um: Array, looks: Array) -> Array:
    """Ganglion cells come in groups: the strength of the best other candidate nearby."""
    support, strengths = np.zeros(len(points_um)), sigmoid(looks)
    strengths[strengths <= WEAKEST_NEIGHBOUR] = 0
    ones, others = near_pairs(points_um, NEIGHBOURHOOD_UM)
    np.maximum.at(support, np.append(ones, others), strengths[np.append(others, ones)])
    return support
