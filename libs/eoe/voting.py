"""Turns the probabilities of an image's patches into one call."""

import numpy as np
from pydantic import BaseModel

from mucosa.libs.arrays import Array
from mucosa.libs.eoe.scoring import PatchScores
from mucosa.libs.eoe.settings import Vote
from mucosa.libs.status import Status

# At most this many patches are clustered, since the memory needed grows with their square.
MAX_CLUSTERED = 500


class Prediction(BaseModel, frozen=True):
    """Holds the call on one image, or the reason why there is none."""

    path: str
    status: Status
    # All three are None without a call, so that no failure reads as a low score.
    label: str | None = None
    probability: float | None = None  # of the positive class; the mean of the patches
    vote_share: float | None = None
    patches: int
    reason: str

    @classmethod
    def of(
        cls, path: str, patch_scores: PatchScores, classes: tuple[str, str], vote: Vote
    ) -> "Prediction":
        """Returns the prediction that an image's patch scores support."""
        uncalled = cls(
            path=path,
            status=patch_scores.status,
            patches=len(patch_scores.outputs),
            reason=patch_scores.reason,
        )
        positive = call_image(patch_scores, vote)
        if positive is None:
            return uncalled
        negative_class, positive_class = classes
        called = {
            "label": positive_class if positive else negative_class,
            "probability": round(_aggregate(patch_scores.probabilities, "mean"), 6),
            "vote_share": round(_aggregate(patch_scores.probabilities, "vote"), 6),
        }
        return uncalled.model_copy(update=called)


def call_image(patch_scores: PatchScores, vote: Vote) -> bool | None:
    """Returns whether the image is positive, or None if it gets no call.

    An image that was not wholly judged is never negative, and an unfamiliar one is never called.
    """
    if not len(patch_scores.outputs) or patch_scores.coverage.unfamiliar:
        return None
    positive = _aggregate(patch_scores.probabilities, vote.aggregate) >= vote.threshold
    return positive if positive or patch_scores.status == Status.OK else None


def _aggregate(probabilities: Array, method: str) -> float:
    if method == "vote":
        return float(np.mean(probabilities >= 0.5))
    if method == "mean" or len(probabilities) < 3:
        return float(probabilities.mean())
    return _mean_of_larger_cluster(probabilities)


def _mean_of_larger_cluster(probabilities: Array) -> float:
    from scipy.cluster.hierarchy import fcluster, ward  # scipy is slow to import.

    values = np.sort(probabilities)[:: 1 + len(probabilities) // MAX_CLUSTERED]
    clusters = fcluster(ward(values[:, None]), 2, "maxclust")
    return float(values[clusters == np.bincount(clusters).argmax()].mean())
