"""Trains an eosinophil model step by step. The caller says where each step runs."""

from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np

from mucosa.libs.bundle import TrainedOn, write_bundle
from mucosa.libs.cells.labels import LabelledSlide
from mucosa.libs.cells.slide_scan import SEGMENTER
from mucosa.libs.cells.training.detection import DetectionTask
from mucosa.libs.cells.training.recipe import CellRecipe, Plan
from mucosa.libs.cells.training.segmentation import SegmentationTask
from mucosa.libs.eos.anatomy import EPITHELIUM, ESOPHAGUS, OTHER
from mucosa.libs.eos.detection import Detections
from mucosa.libs.eos.evaluation import Pair, count_labelled, match_detections
from mucosa.libs.eos.model import DETECTOR, EosCard, EosModel, Thresholds
from mucosa.libs.eos.settings import MATCH_UM, TrainSettings
from mucosa.libs.io.files import Location
from mucosa.libs.nets.config import NetConfig
from mucosa.libs.nets.pytorch.runtime import starting_net
from mucosa.libs.nets.pytorch.task import Fit
from mucosa.libs.nets.spec import StoredNet

# It detects cells on slides with the bundle in a folder.
Detect = Callable[[Sequence[LabelledSlide], Location], list[Detections]]

CALIBRATION_SQUARE_UM = 100
MIN_CALIBRATION_CELLS = 20
THRESHOLDS_TRIED = np.arange(0.1, 0.8, 0.01)
# A few dozen cells cannot tell apart thresholds whose F1 is this close.
F1_TOLERANCE = 0.02
# The doubtful threshold is at least this share of the sure one. Below that, healthy epithelium has
# enough peaks to be borderline.
MIN_DOUBTFUL_SHARE = 0.6


def train_model(
    slides: Sequence[LabelledSlide],
    settings: TrainSettings,
    earlier: EosModel | None,
    scratch: Location,
    fit: Fit,
    detect: Detect,
) -> tuple[EosCard, dict[str, StoredNet]]:
    """Trains an eosinophil model, and returns its card and its nets.

    `earlier` is a model to continue from. `scratch` is a folder that every worker can read.
    """
    marked = [slide for slide in slides if len(slide.cells) or not slide.marked.is_empty]
    recipe = CellRecipe(
        marked,
        ESOPHAGUS,
        settings,
        earlier,
        fit,
        fewest_calibration_cells=MIN_CALIBRATION_CELLS,
        calibration_square_um=CALIBRATION_SQUARE_UM,
    )
    inherited = recipe.earlier_nets
    detector = starting_net(settings.detector, ESOPHAGUS.targets, 4, inherited.get(DETECTOR))
    detecting = DetectionTask(detector, settings.detector, recipe.training, settings.cell_radius_um)
    segmenting, notes = _plan_segmenter(slides, settings.segmenter, earlier)
    recipe.train({DETECTOR: detecting, SEGMENTER: segmenting})
    nets = recipe.nets

    patients = [slide.entry.patient for slide in slides]
    ancestor = earlier.card.trained_on if earlier else None
    appearances = [slide.appearance for slide in slides]
    trained_on = TrainedOn.of(settings.description, patients, ancestor, appearances, notes=notes)
    thresholds = Thresholds(apart_um=settings.cell_radius_um)
    if recipe.can_calibrate:
        lowest = thresholds.model_copy(update={"doubtful": float(THRESHOLDS_TRIED[0])})
        write_bundle(
            scratch / "calibrating", EosCard(thresholds=lowest, trained_on=trained_on), nets
        )
        detections = detect(marked, scratch / "calibrating")
        thresholds = _calibrate(thresholds, list(zip(recipe.calibration, detections, strict=True)))
    return EosCard(thresholds=thresholds, trained_on=trained_on), nets


def _plan_segmenter(
    slides: Sequence[LabelledSlide], config: NetConfig, earlier: EosModel | None
) -> tuple[Plan, list[str]]:
    """Returns the segmenter's task, or a segmenter to keep, and what reports must say of it."""
    layers = tuple(
        name for name in ESOPHAGUS.layers if any(name in slide.layers for slide in slides)
    )
    if EPITHELIUM in layers and len(layers) > 1:
        net = starting_net(config, layers, 8, earlier.stored_nets()[SEGMENTER] if earlier else None)
        note = f"It was shown no '{OTHER}', and may take stomach or bowel for epithelium."
        return SegmentationTask(net, config, slides), [] if OTHER in layers else [note]
    donor = earlier or EosModel.load()
    return donor.stored_nets()[SEGMENTER], [
        "The annotations do not mark epithelium and another layer, so the layer segmenter of "
        f"a model of {donor.card.trained_on.description} was kept."
    ]


def _calibrate(defaults: Thresholds, pairs: Sequence[Pair]) -> Thresholds:
    """Returns the thresholds that match the labels best.

    Sure cells are to match the sure labels, and all cells the uncertain labels too.
    """
    if count_labelled(pairs) < MIN_CALIBRATION_CELLS / 2:
        return defaults
    sure = _best_threshold(pairs)
    with_uncertain = [
        (
            replace(
                slide, cells=np.vstack([slide.cells, slide.uncertain]), uncertain=np.empty((0, 2))
            ),
            detections,
        )
        for slide, detections in pairs
    ]
    doubtful = min(sure, max(_best_threshold(with_uncertain), round(MIN_DOUBTFUL_SHARE * sure, 3)))
    return defaults.model_copy(update={"sure": sure, "doubtful": doubtful, "calibrated": True})


def _best_threshold(pairs: Sequence[Pair]) -> float:
    """Returns the median of the thresholds whose F1 is about the best."""
    scores = np.concatenate([detections.cells["score"] for _, detections in pairs])
    matched = [
        match_detections(slide, detections.points_um, MATCH_UM) for slide, detections in pairs
    ]
    is_true, is_false = map(np.concatenate, zip(*matched, strict=True))
    true_positives = (scores[is_true, None] >= THRESHOLDS_TRIED).sum(0)
    false_positives = (scores[is_false, None] >= THRESHOLDS_TRIED).sum(0)
    f1 = 2 * true_positives / (true_positives + false_positives + count_labelled(pairs))
    return round(float(np.median(THRESHOLDS_TRIED[f1 >= f1.max() - F1_TOLERANCE])), 3)
