"""Defines what a ganglion model's `model.json` says, besides its nets."""

from typing import Literal

from pydantic import BaseModel, Field

from mucosa.libs import bundle
from mucosa.libs.hca.context import ContextModel
from mucosa.libs.metrics import Proportion


class Thresholds(BaseModel, frozen=True):
    """Holds the limits that decide what each level of the search lets through."""

    # Layers that hold no ganglion cells are dropped from this probability up, except for a margin.
    surely_layer: float = 0.9
    layer_margin_um: float = 100
    # Peaks from `proposal` up are candidates; the best from `verify` up are verified.
    proposal: float = 0.06
    verify: float = 0.1
    verified_per_slide: int = 200
    verified_per_mm2: float = 8
    # Near a verified cell from `confident` up, all from `second_look` up are verified too.
    confident: float = 0.4
    second_look: float = 0.15
    # A final score from here up stands in the way of "absent".
    likely: float = 0.5


class HcaTrainedOn(bundle.TrainedOn, frozen=True):
    """Counts the slides, the cells by type and the infants that a model was trained on."""

    slides: int
    cells: dict[str, int]
    infants: int


class SearchMetrics(BaseModel, frozen=True):
    """Holds the accuracy on a group of slides, in tissue where every cell is marked."""

    group: str
    area_mm2: float
    sensitivity: Proportion  # at the bundle's threshold, as is the specificity
    specificity: Proportion
    sensitivity_at_99_specificity: Proportion
    sensitivity_at_2_per_mm2: Proportion
    average_precision: float | None
    specimens_in_first_set: Proportion
    specimens_in_3_sets: Proportion
    specimens_in_12_sets: Proportion


class HcaCard(bundle.BaseCard, frozen=True):
    """Holds a ganglion model's thresholds, context model, training data and test results."""

    task: Literal["hca"] = "hca"
    thresholds: Thresholds = Thresholds()
    context: ContextModel = ContextModel()
    trained_on: HcaTrainedOn
    # These are measured on patients whom the scoring model had not seen.
    held_out: list[SearchMetrics] = Field([])
