"""Scales each lane by its positive controls and its housekeepers. Probes are the last axis."""

from typing import Self

import numpy as np
from pydantic import BaseModel

from mucosa.libs.arrays import Array
from mucosa.libs.errors import InputError
from mucosa.libs.mrna.panel import Panel
from mucosa.libs.mrna.settings import Normalisation


class Reference(BaseModel, frozen=True):
    """A cohort's means. Without them, one new lane would get factors of 1."""

    positive_level: float
    housekeeper_level: float
    floored: bool

    @classmethod
    def of(cls, counts: Array, panel: Panel, settings: Normalisation) -> Self:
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
        """The positive controls' and the housekeepers'."""
        first = self.positive_level / geometric_mean(panel.of_positives(counts))
        return first, self.housekeeper_level / geometric_mean(panel.of_housekeepers(counts)) / first

    def normalise(self, counts: Array, panel: Panel) -> Array:
        """A value for each of the panel's genes."""
        raw = counts[..., : len(panel.genes)]
        scaled: Array = raw * np.multiply(*self.factors(counts, panel))[..., None]
        if not self.floored:
            return scaled
        floor = panel.of_negatives(counts).mean(-1, keepdims=True)
        floored: Array = np.where(raw < floor, floor, np.maximum(scaled, floor))
        return floored

    def log_targets(self, counts: Array, panel: Panel) -> Array:
        logs: Array = np.log2(self.normalise(counts, panel)[..., : len(panel.targets)] + 1)
        return logs


def geometric_mean(counts: Array) -> Array:
    """A zero counts as one. Of no probes, it is 1."""
    mean: Array = np.exp(np.log(counts.clip(1)).sum(-1) / max(1, counts.shape[-1]))
    return mean
