"""Is the disease everywhere in a positive image, or in one place?"""

from collections.abc import Sequence
from typing import Literal

import numpy as np
from pydantic import BaseModel
from scipy.spatial import KDTree
from scipy.stats import mannwhitneyu

from mucosa.libs.arrays import Array
from mucosa.libs.eoe.scoring import ScoredImage

FEWEST_PATCHES_PER_IMAGE = 6
# A patch stands out if it scores above this share of the patches of negative images.
STANDS_OUT = 0.95


class Locality(BaseModel, frozen=True):
    reading: Literal["local", "global", "no signal"]
    # Of the patches of positive images: those that differ from a negative image's.
    affected_share: float
    standing_out: float
    # Of those that stand out: their neighbours that do too, and those at the tissue's edge.
    neighbours_standing_out: float | None
    at_edge: float | None
    all_at_edge: float


def locality(images: Sequence[ScoredImage]) -> Locality | None:
    """None without both classes, or with too few patches in an image to speak of places."""
    positives = [each for each in images if each.positive]
    negatives = [each for each in images if not each.positive]
    if not (positives and negatives):
        return None
    if np.median([len(each.probabilities) for each in positives]) < FEWEST_PATCHES_PER_IMAGE:
        return None
    healthy, suspect = (
        np.concatenate([each.probabilities for each in group]) for group in (negatives, positives)
    )
    # An unaffected patch falls below the healthy median half of the time; an affected one does not.
    median = np.median(healthy)
    affected = max(0.0, 1 - np.mean(suspect <= median) / np.mean(healthy <= median))
    best = mannwhitneyu(_best_patches(positives), _best_patches(negatives), alternative="greater")
    cutoff = float(np.quantile(healthy, STANDS_OUT))
    neighbours, at_edge = np.hstack([_surroundings(each, cutoff) for each in positives])
    stands_out = suspect > cutoff

    def among_those(values: Array) -> float | None:
        return round(float(values[stands_out].mean()), 3) if stands_out.any() else None

    return Locality(
        reading="no signal" if best.pvalue > 0.05 else "global" if affected >= 0.5 else "local",
        affected_share=round(affected, 3),
        standing_out=round(stands_out.mean(), 3),
        neighbours_standing_out=among_those(neighbours),
        at_edge=among_those(at_edge),
        all_at_edge=round(at_edge.mean(), 3),
    )


def _best_patches(images: Sequence[ScoredImage]) -> list[float]:
    """One figure per patient, since a patient's images are no independent evidence."""
    best: dict[str, list[float]] = {}
    for each in images:
        best.setdefault(each.entry.patient, []).append(each.probabilities.max())
    return [float(np.mean(each)) for each in best.values()]


def _surroundings(image: ScoredImage, cutoff: float) -> Array:
    """For each patch, the share of its neighbours that stand out, and whether it lacks some."""
    boxes, stands_out = image.reading.boxes, image.probabilities > cutoff
    corners = boxes[:, :2] / boxes[:, 2:]
    features = []
    for index, near in enumerate(KDTree(corners).query_ball_point(corners, 1.01, p=np.inf)):
        offsets = corners[near] - corners[index]
        # Patches that overlap this one share its pixels, and would agree for that alone.
        apart = np.array(near)[np.abs(offsets).max(1) > 0.99]
        enclosed = (offsets > 0).any(0).all() and (offsets < 0).any(0).all()
        features.append((stands_out[apart].mean() if len(apart) else 0.0, not enclosed))
    return np.array(features).T
