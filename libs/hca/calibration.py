"""Fits the context model on tissue that the nets did not train on."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
from scipy.optimize import minimize

from mucosa.libs.arrays import Array
from mucosa.libs.hca.context import ContextModel
from mucosa.libs.hca.evaluation.matches import SlideMatches

FEWEST_CELLS = 10
# How far from the prior a weight is expected to lie. A few dozen cells cannot say more.
PRIOR_SPREAD, INTERCEPT_SPREAD = 0.5, 5.0
# One fitted factor scales all the weights. Without it, the fit would raise only the nets' weights,
# and a candidate's layer would count for too little on a new patient.
LOG_SCALE_SPREAD = 1.0


def calibrate(held_out: Sequence[SlideMatches]) -> ContextModel:
    prior = ContextModel()
    evidence = pd.concat([each.findings.candidates for each in held_out], ignore_index=True)
    verdicts = pd.concat([each.candidates for each in held_out], ignore_index=True)
    if verdicts["true"].sum() < FEWEST_CELLS:
        return prior
    judged = verdicts["true"] | verdicts["background"]
    inputs = evidence.loc[judged, list(prior.weights)].assign(intercept=1.0).to_numpy(float)
    signs = np.where(verdicts["true"][judged], 1, -1)
    start = np.array([*prior.weights.values(), prior.intercept, 0])
    spread = np.array([PRIOR_SPREAD] * len(prior.weights) + [INTERCEPT_SPREAD, LOG_SCALE_SPREAD])

    def scaled(parameters: Array) -> Array:
        weights: Array = parameters[:-1] * np.exp(parameters[-1])
        return weights

    def loss(parameters: Array) -> float:
        misfit = np.logaddexp(0, -signs * (inputs @ scaled(parameters))).sum()
        return float(misfit + (((parameters - start) / spread) ** 2).sum() / 2)

    *weights, intercept = scaled(minimize(loss, start).x).round(4).tolist()
    return ContextModel(
        weights=dict(zip(prior.weights, weights, strict=True)), intercept=intercept, calibrated=True
    )
