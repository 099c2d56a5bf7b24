"""An eosinophil model's bundle."""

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
    """A peak is a sure cell from `sure` up, and a doubtful one from `doubtful` up."""

    sure: float = 0.45
    doubtful: float = 0.27
    # Two peaks nearer than this are one cell.
    apart_um: float
    calibrated: bool = False


class DetectionMetrics(BaseModel, frozen=True):
    """Sure cells in completely marked tissue."""

    precision: Proportion
    recall: Proportion
    f1: float | None


class EosCard(BaseCard, frozen=True):
    task: Literal["eos"] = "eos"
    thresholds: Thresholds
    held_out: DetectionMetrics | None = None


class EosModel(Bundle[EosCard, DenseSpec]):
    card_kind, needed_nets = EosCard, (SEGMENTER, DETECTOR)
    starter = Path(__file__).with_name(STARTER)

    @property
    def identity(self) -> str:
        return content_digest(super().identity, self.card.thresholds)

    @property
    def cautions(self) -> list[str]:
        uncalibrated = "Its thresholds are defaults: there were too few cells to spare."
        return self.card.trained_on.notes + [uncalibrated] * (not self.card.thresholds.calibrated)
