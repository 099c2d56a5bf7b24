"""Fits the context model on tissue that the nets did not train on."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
from scipy.optimize import minimize

from mucosa.libs.arrays import Array
from mucosa.libs.hca.context import ContextModel
from mucosa.libs.hca.evaluation.matches import SlideMatches

MIN_CELLS = 10
# These are the standard deviations of a Gaussian prior around the default model. That of the
# weights is narrow, since a few dozen cells cannot say much.
WEIGHT_STD = 0.5
INTERCEPT_STD = 5.0
# One fitted factor scales all the weights. Without it, the fit would raise only the nets' weights,
# and a candidate's layer would count for too little on a new patient.
LOG_SCALE_STD = 1.0


def calibrate(held_out: Sequence[SlideMatches]) -> ContextModel:
    """Returns the context model fitted to these slides, or the prior if few cells were found."""
    prior = ContextModel()
    evidence = pd.concat([matches.findings.candidates for matches in held_out], ignore_index=True)
    labels = pd.concat([matches.candidates for matches in held_out], ignore_index=True)
    if labels["true"].sum() < MIN_CELLS:
        return prior
    is_known = labels["true"] | labels["background"]
    inputs = evidence.loc[is_known, list(prior.weights)].assign(intercept=1.0).to_numpy(float)
    signs = np.where(labels["true"][is_known], 1, -1)
    # The parameters are the weights, the intercept, and the logarithm of the factor.
    means = np.array([*prior.weights.values(), prior.intercept, 0])
    stds = np.array([WEIGHT_STD] * len(prior.weights) + [INTERCEPT_STD, LOG_SCALE_STD])

    def scaled(parameters: Array) -> Array:
        weights: Array = parameters[:-1] * np.exp(parameters[-1])
        return weights

    def loss(parameters: Array) -> float:
        log_loss = np.logaddexp(0, -signs * (inputs @ scaled(parameters))).sum()
        return float(log_loss + (((parameters - means) / stds) ** 2).sum() / 2)

    *weights, intercept = scaled(minimize(loss, means).x).round(4).tolist()
    return ContextModel(
        weights=dict(zip(prior.weights, weights, strict=True)), intercept=intercept, calibrated=True
    )
