"""Defines the bundle of an eosinophil model, and its card."""

from pathlib import Path
from typing import Literal

from pydantic import BaseModel

from mucosa.libs.bundle import STARTER, BaseCard, Bundle
from mucosa.libs.cells.slide_scan import SEGMENTER
from mucosa.libs.io.files import content_digest
from mucosa.libs.metrics import Proportion
from mucosa.libs.nets.spec import DenseSpec

DETECTOR = "detector"


class Thresholds(BaseModel, frozen=True):
    """Holds the scores from which a peak is a sure cell, and a doubtful one."""

    sure: float = 0.45
    doubtful: float = 0.27
    # Two peaks nearer than this are one cell.
    apart_um: float
    calibrated: bool = False


class DetectionMetrics(BaseModel, frozen=True):
    """Holds the metrics of the sure cells in completely marked tissue."""

    precision: Proportion
    recall: Proportion
    f1: float | None


class EosCard(BaseCard, frozen=True):
    """Holds an eosinophil model's thresholds, and its metrics on any held-out patients."""

    task: Literal["eos"] = "eos"
    thresholds: Thresholds
    held_out: DetectionMetrics | None = None


class EosModel(Bundle[EosCard, DenseSpec]):
    """Refers to a stored layer segmenter and eosinophil detector."""

    card_kind = EosCard
    needed_nets = (SEGMENTER, DETECTOR)
    starter = Path(__file__).with_name(STARTER)

    @property
    def identity(self) -> str:
        """Returns a digest of everything that decides a detection, including the thresholds."""
        return content_digest(super().identity, self.card.thresholds)

    @property
    def cautions(self) -> list[str]:
        """Returns the training's notes, and a warning if the thresholds are not calibrated."""
        cautions = list(self.card.trained_on.notes)
        if not self.card.thresholds.calibrated:
            cautions.append("Its thresholds are defaults: there were too few cells to spare.")
        return cautions
