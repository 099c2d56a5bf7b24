"""Level 5: the final score, from the nets' opinions and from where a candidate lies."""

import numpy as np
import pandas as pd
from pydantic import BaseModel

from mucosa.libs.arrays import Array
from mucosa.libs.logits import sigmoid

NEIGHBOURHOOD_UM = 100


class ContextModel(BaseModel, frozen=True):
    """A logistic model. The defaults are the prior that a fit starts from."""

    weights: dict[str, float] = {"look": 1, "unverified": -2, "neighbours": 1, "in_mucosa": -3}
    intercept: float = 0.0
    calibrated: bool = False

    def scores(self, evidence: pd.DataFrame) -> Array:
        weights = np.array(list(self.weights.values()))
        return sigmoid(evidence[list(self.weights)].to_numpy(float) @ weights + self.intercept)


def neighbour_support(points_um: Array, looks: Array) -> Array:
    """Ganglion cells come in groups: the strength of the best other candidate nearby."""
    support = np.zeros(len(points_um))
    order = np.argsort(points_um[:, 0])
    sorted_x, strengths = points_um[order, 0], sigmoid(looks)
    for index in np.flatnonzero(strengths > 0.1):
        first, last = np.searchsorted(
            sorted_x, points_um[index, 0] + np.array([-1, 1]) * NEIGHBOURHOOD_UM
        )
        near = order[first:last]
        apart = np.linalg.norm(points_um[near] - points_um[index], axis=1)
        near = near[(apart <= NEIGHBOURHOOD_UM) & (near != index)]
        support[near] = np.maximum(support[near], strengths[index])
    return support
