"""Clusters the features of training patches, so that a classifier can flag unfamiliar images."""

from collections.abc import Sequence

import numpy as np
import torch
from sklearn.cluster import KMeans
from sklearn.model_selection import GroupKFold

from mucosa.libs.arrays import Array
from mucosa.libs.nets.pytorch.classifier import distance_to, unit_features

PROTOTYPES = 32
FOLDS = 3
# This many images, and this many patches of each, are enough to place the prototypes.
MAX_IMAGES = 150
MAX_PATCHES_PER_IMAGE = 40


def fit_prototypes(images: Sequence[Array], patients: Sequence[str]) -> tuple[Array, list[float]]:
    """Returns the prototypes of the images' features, and how far each image lies from them.

    An image is measured against prototypes of other patients alone, as a new one will be.
    """
    distances = [0.0] * len(images)
    folds = min(FOLDS, len(set(patients)))
    if folds > 1:
        for train, test in GroupKFold(folds).split(patients, groups=patients):
            prototypes = _cluster([images[index] for index in train])
            for index in test:
                distances[index] = image_distance(prototypes, images[index])
    return _cluster(images), distances


def image_distance(prototypes: Array, features: Array) -> float:
    """Returns the median distance of an image's patches from their nearest prototypes."""
    distances = distance_to(torch.from_numpy(prototypes), torch.from_numpy(features).float())
    return float(np.median(distances.numpy()))


def _cluster(images: Sequence[Array]) -> Array:
    sample = np.vstack([image[:: 1 + len(image) // MAX_PATCHES_PER_IMAGE] for image in images])
    points = np.unique(unit_features(torch.from_numpy(sample).float()).numpy(), axis=0)
    centres = KMeans(min(PROTOTYPES, len(points)), random_state=0).fit(points).cluster_centers_
    centres /= np.linalg.norm(centres, axis=1, keepdims=True).clip(1e-9)
    # With few patches some are repeated, so that every bundle has the same graph.
    return np.resize(centres, (PROTOTYPES, centres.shape[1]))
