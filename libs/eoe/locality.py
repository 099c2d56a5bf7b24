"""Measures whether the disease shows everywhere in a positive image, or in one place."""

from collections.abc import Sequence
from typing import Literal

import numpy as np
from pydantic import BaseModel
from scipy.spatial import KDTree
from scipy.stats import mannwhitneyu

from mucosa.libs.arrays import Array
from mucosa.libs.eoe.scoring import ScoredImage

MIN_PATCHES_PER_IMAGE = 6
# A patch stands out if it scores above this share of the patches of negative images.
STANDS_OUT_QUANTILE = 0.95


class Locality(BaseModel, frozen=True):
    """Describes how the high-scoring patches of positive images are distributed."""

    reading: Literal["local", "global", "no signal"]
    # This share of the positive images' patches is estimated to differ from negative images' ones.
    affected_share: float
    # This share of them stands out, by scoring higher than nearly all patches of negative images.
    standing_out: float
    # This share of the neighbours of a patch that stands out does so too.
    neighbours_standing_out: float | None
    # This share of the patches that stand out lies at the tissue's edge.
    at_edge: float | None
    # This share of all the positive images' patches lies there.
    all_at_edge: float


def measure_locality(images: Sequence[ScoredImage]) -> Locality | None:
    """Returns whether the signal in positive images is local or global.

    It returns None unless both classes occur, and the positive images have enough patches.
    """
    positives = [image for image in images if image.positive]
    negatives = [image for image in images if not image.positive]
    if not (positives and negatives):
        return None
    if np.median([len(image.probabilities) for image in positives]) < MIN_PATCHES_PER_IMAGE:
        return None
    healthy = np.concatenate([image.probabilities for image in negatives])
    suspect = np.concatenate([image.probabilities for image in positives])
    # An unaffected patch falls below the healthy median half of the time; an affected one does not.
    median = np.median(healthy)
    affected = max(0.0, 1 - np.mean(suspect <= median) / np.mean(healthy <= median))
    test = mannwhitneyu(_top_scores(positives), _top_scores(negatives), alternative="greater")
    cutoff = float(np.quantile(healthy, STANDS_OUT_QUANTILE))
    neighbours, at_edge = np.hstack([_surroundings(image, cutoff) for image in positives])
    stands_out = suspect > cutoff

    def mean_where_standing_out(values: Array) -> float | None:
        return round(float(values[stands_out].mean()), 3) if stands_out.any() else None

    return Locality(
        reading="no signal" if test.pvalue > 0.05 else "global" if affected >= 0.5 else "local",
        affected_share=round(affected, 3),
        standing_out=round(stands_out.mean(), 3),
        neighbours_standing_out=mean_where_standing_out(neighbours),
        at_edge=mean_where_standing_out(at_edge),
        all_at_edge=round(at_edge.mean(), 3),
    )


def _top_scores(images: Sequence[ScoredImage]) -> list[float]:
    """Returns, for each patient, the mean over their images of the highest patch probability.

    There is one value per patient, since a patient's images are not independent evidence.
    """
    by_patient: dict[str, list[float]] = {}
    for image in images:
        by_patient.setdefault(image.entry.patient, []).append(image.probabilities.max())
    return [float(np.mean(scores)) for scores in by_patient.values()]


def _surroundings(image: ScoredImage, cutoff: float) -> Array:
    """Returns each patch's share of neighbours that stand out, and whether it is at an edge."""
    stands_out = image.probabilities > cutoff
    corners_px, sides_px = np.hsplit(image.patch_scores.boxes, 2)
    corners = corners_px / sides_px  # in patches
    neighbour_shares = []
    at_edge = []
    for index, near in enumerate(KDTree(corners).query_ball_point(corners, 1.01, p=np.inf)):
        offsets = corners[near] - corners[index]
        # Patches that overlap this one share its pixels, and would agree for that alone.
        apart = np.array(near)[np.abs(offsets).max(1) > 0.99]
        enclosed = (offsets > 0).any(0).all() and (offsets < 0).any(0).all()
        neighbour_shares.append(stands_out[apart].mean() if len(apart) else 0.0)
        at_edge.append(not enclosed)
    return np.array([neighbour_shares, at_edge])
