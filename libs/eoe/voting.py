"""From the probabilities of an image's patches to one call."""

import numpy as np
from pydantic import BaseModel

from mucosa.libs.arrays import Array
from mucosa.libs.eoe.scoring import PatchScores
from mucosa.libs.eoe.settings import Vote
from mucosa.libs.status import Status

# Clustering takes the square of this in memory.
MOST_CLUSTERED = 500


class Prediction(BaseModel, frozen=True):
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
        cls, path: str, reading: PatchScores, classes: tuple[str, str], vote: Vote
    ) -> "Prediction":
        uncalled = cls(
            path=path, status=reading.status, patches=len(reading.outputs), reason=reading.reason
        )
        if (positive := call(reading, vote)) is None:
            return uncalled
        mean, share = (round(evidence(reading.outputs[:, 0], how), 6) for how in ("mean", "vote"))
        called = {"label": classes[positive], "probability": mean, "vote_share": share}
        return uncalled.model_copy(update=called)


def call(reading: PatchScores, vote: Vote) -> bool | None:
    """Whether the image is positive. One that was not wholly read is never negative."""
    if not len(reading.outputs) or reading.coverage.unfamiliar:
        return None
    positive = evidence(reading.outputs[:, 0], vote.aggregate) >= vote.threshold
    return positive if positive or reading.status == Status.OK else None


def evidence(probabilities: Array, aggregate: str) -> float:
    if aggregate == "vote":
        return float(np.mean(probabilities >= 0.5))
    if aggregate == "mean" or len(probabilities) < 3:
        return float(probabilities.mean())
    return _mean_of_larger_cluster(probabilities)


def _mean_of_larger_cluster(probabilities: Array) -> float:
    from scipy.cluster.hierarchy import fcluster, ward  # slow to import

    values = np.sort(probabilities)[:: 1 + len(probabilities) // MOST_CLUSTERED]
    clusters = fcluster(ward(values[:, None]), 2, "maxclust")
    return float(values[clusters == np.bincount(clusters).argmax()].mean())
