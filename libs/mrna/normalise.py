"""Scales each lane by its positive controls and its housekeepers.

The last axis of every array of counts is the probes.
"""

from typing import Self

import numpy as np
from pydantic import BaseModel

from mucosa.libs.arrays import Array
from mucosa.libs.errors import InputError
from mucosa.libs.mrna.panel import Panel
from mucosa.libs.mrna.settings import Normalisation


class Reference(BaseModel, frozen=True):
    """Holds the levels that lanes are scaled to, which are usually a cohort's means.

    Without them, a single new lane would get factors of 1.
    """

    positive_level: float
    housekeeper_level: float
    floored: bool

    @classmethod
    def of(cls, counts: Array, panel: Panel, settings: Normalisation) -> Self:
        """Computes the reference levels from a cohort's raw counts."""
        floored = settings.background == "threshold"
        if floored and not panel.negatives:
            raise InputError("background=threshold needs negative controls, and there are none")
        positives = geometric_mean(panel.of_positives(counts))
        housekeepers = geometric_mean(panel.of_housekeepers(counts)) * positives.mean() / positives
        return cls(
            positive_level=positives.mean(),
            housekeeper_level=settings.reference_level or housekeepers.mean(),
            floored=floored,
        )

    def factors(self, counts: Array, panel: Panel) -> tuple[Array, Array]:
        """Returns each lane's positive-control factor and its housekeeping factor."""
        positive_factor = self.positive_level / geometric_mean(panel.of_positives(counts))
        total_factor = self.housekeeper_level / geometric_mean(panel.of_housekeepers(counts))
        return positive_factor, total_factor / positive_factor

    def normalise(self, counts: Array, panel: Panel) -> Array:
        """Returns the normalised count of each of the panel's genes."""
        raw = counts[..., : len(panel.genes)]
        scaled: Array = raw * np.multiply(*self.factors(counts, panel))[..., None]
        if not self.floored:
            return scaled
        floor = panel.of_negatives(counts).mean(-1, keepdims=True)
        floored: Array = np.where(raw < floor, floor, np.maximum(scaled, floor))
        return floored

    def log_targets(self, counts: Array, panel: Panel) -> Array:
        """Returns log2(normalised count + 1) of each of the panel's targets."""
        logs: Array = np.log2(self.normalise(counts, panel)[..., : len(panel.targets)] + 1)
        return logs


def geometric_mean(counts: Array) -> Array:
    """Returns the geometric mean over the probes, or 1 if there are none.

    A zero counts as one.
    """
    mean: Array = np.exp(np.log(counts.clip(1)).sum(-1) / max(1, counts.shape[-1]))
    return mean
