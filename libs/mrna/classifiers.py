"""Fitted classifiers as plain arrays, which load without pickle and run without scikit-learn."""

from dataclasses import dataclass

import numpy as np

from mucosa.libs.arrays import Array, softmax
from mucosa.libs.mrna.cohort import join


def weigh(weights: Array, logs: Array, extras: Array) -> Array:
    """(pairs, sites, targets) on (samples, sites, targets). No sum depends on another sample."""
    return join(np.stack([(logs * each).sum(-1) for each in weights], axis=1), extras)


@dataclass(frozen=True)
class Forest:
    """The nodes of all trees in one table. A leaf is its own child."""

    factor_weights: Array
    roots: Array
    children: Array  # (nodes, 2)
    features: Array
    thresholds: Array
    shares: Array  # (nodes, classes)

    def probabilities(self, logs: Array, extras: Array) -> Array:
        # scikit-learn's trees are grown on single precision.
        factors = weigh(self.factor_weights, logs, extras).astype(np.float32)
        nodes = np.tile(self.roots, (len(factors), 1))
        for _ in self.features:
            goes_right = (
                np.take_along_axis(factors, self.features[nodes], 1) > self.thresholds[nodes]
            )
            nodes, before = self.children[nodes, goes_right.astype(int)], nodes
            if np.array_equal(nodes, before):
                break
        mean: Array = self.shares[nodes].mean(1)
        return mean


@dataclass(frozen=True)
class Linear:
    weights: Array  # (classes, inputs)
    intercepts: Array

    def probabilities(self, logs: Array, extras: Array) -> Array:
        inputs = join(logs, extras)
        logits = np.stack([(inputs * each).sum(1) for each in self.weights], 1) + self.intercepts
        return softmax(logits)
