"""Sums up the features of a classifier's training patches, so that it knows a foreign picture."""

from collections.abc import Sequence

import numpy as np
import torch
from sklearn.cluster import KMeans
from sklearn.model_selection import GroupKFold

from mucosa.libs.arrays import Array
from mucosa.libs.nets.pytorch.classifier import distance_to, unit_features

PROTOTYPES, FOLDS = 32, 3
# So many images, and so many patches of each, are enough to place the prototypes.
MOST_IMAGES, MOST_PATCHES = 150, 40


def fit_prototypes(images: Sequence[Array], patients: Sequence[str]) -> tuple[Array, list[float]]:
    """Returns the prototypes of the images' features, and how far each image lies from them.

    An image is measured against prototypes of other patients alone, as a new one will be.
    """
    distances = [0.0] * len(images)
    if (folds := min(FOLDS, len(set(patients)))) > 1:
        for others, own in GroupKFold(folds).split(patients, groups=patients):
            prototypes = _cluster([images[index] for index in others])
            for index in own:
                distances[index] = image_distance(prototypes, images[index])
    return _cluster(images), distances


def image_distance(prototypes: Array, features: Array) -> float:
    """Returns the median distance of an image's patches from their nearest prototypes."""
    patches = distance_to(torch.from_numpy(prototypes), torch.from_numpy(features).float())
    return float(np.median(patches.numpy()))


def _cluster(images: Sequence[Array]) -> Array:
    sample = np.vstack([each[:: 1 + len(each) // MOST_PATCHES] for each in images])
    points = np.unique(unit_features(torch.from_numpy(sample).float()).numpy(), axis=0)
    centres = KMeans(min(PROTOTYPES, len(points)), random_state=0).fit(points).cluster_centers_
    centres /= np.linalg.norm(centres, axis=1, keepdims=True).clip(1e-9)
    # With few patches some are repeated, so that every bundle has the same graph.
    return np.resize(centres, (PROTOTYPES, centres.shape[1]))
