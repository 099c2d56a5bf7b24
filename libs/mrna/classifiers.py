"""Holds fitted classifiers as plain arrays, which load without pickle or scikit-learn."""

from dataclasses import dataclass

import numpy as np

from mucosa.libs.arrays import Array, softmax
from mucosa.libs.mrna.cohort import join_features


def weighted_factors(weights: Array, logs: Array, extras: Array) -> Array:
    """Returns rows of one weighted sum per pair of classes and site, followed by the extras.

    `weights` is (pairs, sites, targets) and `logs` is (samples, sites, targets). No sample's sums
    depend on another sample.
    """
    factors = np.stack([(logs * pair_weights).sum(-1) for pair_weights in weights], axis=1)
    return join_features(factors, extras)


@dataclass(frozen=True)
class Forest:
    """Holds a random forest, with the nodes of all its trees in one table.

    A leaf is its own child.
    """

    factor_weights: Array
    roots: Array
    children: Array  # (nodes, 2): left and right
    features: Array
    thresholds: Array
    shares: Array  # (nodes, classes)

    def probabilities(self, logs: Array, extras: Array) -> Array:
        """Returns the class shares of each sample's leaves, averaged over the trees."""
        # scikit-learn's trees are grown on single precision.
        factors = weighted_factors(self.factor_weights, logs, extras).astype(np.float32)
        nodes = np.tile(self.roots, (len(factors), 1))
        # No path from a root to a leaf is longer than the number of nodes.
        for _ in self.features:
            goes_right = (
                np.take_along_axis(factors, self.features[nodes], 1) > self.thresholds[nodes]
            )
            next_nodes = self.children[nodes, goes_right.astype(int)]
            if np.array_equal(next_nodes, nodes):
                break
            nodes = next_nodes
        mean: Array = self.shares[nodes].mean(1)
        return mean


@dataclass(frozen=True)
class Linear:
    """Holds a logistic regression on the log counts and the extras."""

    weights: Array  # (classes, inputs)
    intercepts: Array

    def probabilities(self, logs: Array, extras: Array) -> Array:
        """Returns each sample's probability of each class."""
        inputs = join_features(logs, extras)
        sums = np.stack([(inputs * class_weights).sum(1) for class_weights in self.weights], 1)
        return softmax(sums + self.intercepts)
